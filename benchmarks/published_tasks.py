"""The adding and frequency tasks of Campos et al. (ICLR 2018), through the public API alone.

python benchmarks/published_tasks.py adding --cell=gru --steps=30000
python benchmarks/published_tasks.py frequency --samples=200
"""

import argparse
import time

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import skipemo

UNITS, BATCH, HELD_OUT_BATCHES, STEPS_PER_REPORT = 110, 256, 15, 500


class Adding:
    """Sum the two marked values among 50. Solved at a mean squared error of a hundredth of the sum's variance."""

    outputs, cost, measure = 1, 1e-5, "mse"

    def batch(self, key):
        value_key, first_key, second_key = jax.random.split(key, 3)
        values = jax.random.uniform(value_key, (BATCH, 50), minval=-0.5, maxval=0.5)
        places = jax.random.randint(first_key, (BATCH,), 0, 5), jax.random.randint(second_key, (BATCH,), 25, 50)
        markers = sum(jax.nn.one_hot(place, 50) for place in places)
        return jnp.stack([values, markers], axis=-1), (values * markers).sum(axis=1)

    def loss_and_score(self, outputs, sums):
        mse = ((outputs[:, 0] - sums) ** 2).mean()
        return mse / 2, mse

    def solved(self, mse):
        return mse <= 1 / 600


class Frequency:
    """Is the period of 100 ms of a sinusoid within 5 to 6 ms? If not, it is within 1 to 100 ms. Solved above 99%."""

    outputs, cost, measure = 2, 1e-4, "accuracy"

    def __init__(self, samples):
        self.times = jnp.arange(samples) * 100 / samples

    def batch(self, key):
        share, phase = jax.random.uniform(key, (2, BATCH, 1))
        inside, other = jnp.arange(BATCH) % 2, 1 + 98 * share
        period = jnp.where(inside[:, None], 5 + share, other + (other > 5))
        return jnp.sin(2 * jnp.pi * (self.times[None] / period + phase))[..., None], inside

    def loss_and_score(self, logits, inside):
        return optax.softmax_cross_entropy_with_integer_labels(logits, inside).mean(), (
            logits.argmax(1) == inside
        ).mean()

    def solved(self, accuracy):
        return accuracy > 0.99


class Model(nn.Module):
    rnn: skipemo.SkipRNN
    outputs: int

    @nn.compact
    def __call__(self, x):
        out = self.rnn(x)
        return nn.Dense(self.outputs)(out.outputs[:, -1]), out.updates.sum(axis=1).mean()


def train(task, options, seed):
    model = Model(skipemo.SkipRNN(UNITS, options.cell, engine=options.engine), task.outputs)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(options.learning_rate))
    init_key, train_key, held_out_key = jax.random.split(jax.random.key(seed), 3)

    def objective(variables, key):
        x, y = task.batch(key)
        outputs, updates = model.apply(variables, x)
        loss, score = task.loss_and_score(outputs, y)
        return loss + task.cost * updates, jnp.stack([score, updates])

    def step(state, key):
        variables, moments = state
        changes, moments = optimizer.update(jax.grad(objective, has_aux=True)(variables, key)[0], moments)
        return (optax.apply_updates(variables, changes), moments), None

    @jax.jit
    def advance(state, key):
        state, _ = jax.lax.scan(step, state, jax.random.split(key, STEPS_PER_REPORT))
        held_out = jax.random.split(held_out_key, HELD_OUT_BATCHES)
        return state, jax.lax.map(lambda key: objective(state[0], key)[1], held_out).mean(axis=0)

    example = task.batch(init_key)[0]
    variables, start = model.init(init_key, example), time.process_time()
    state = variables, optimizer.init(variables)
    for done in range(STEPS_PER_REPORT, options.steps + 1, STEPS_PER_REPORT):
        state, (score, updates) = advance(state, jax.random.fold_in(train_key, done))
        print(
            f"seed {seed}, step {done}: {task.measure} {score:.5f} ({'solved' if task.solved(score) else 'unsolved'}), "
            f"{updates:.1f} updates of {example.shape[1]}, {time.process_time() - start:.0f} CPU seconds",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=("adding", "frequency"))
    parser.add_argument("--cell", choices=("lstm", "gru"), default="lstm")
    parser.add_argument("--samples", type=int, default=100, help="of the frequency task")
    parser.add_argument("--learning_rate", type=float, default=1e-4, help="the published one by default")
    parser.add_argument("--steps", type=int, default=30_000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--engine", default="auto")
    options = parser.parse_args()
    for seed in options.seeds:
        train(Adding() if options.task == "adding" else Frequency(options.samples), options, seed)
