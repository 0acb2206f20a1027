import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from skipemo import SkipRNN, binarize
from skipemo.nn.gate import next_probability
from skipemo.training.trainer import budget_loss

ENGINES = ["scan", "unrolled", "sparse"]
KEY = jax.random.key(0)


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def assert_trees_close(a, b, atol=1e-5):
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=atol), a, b)


def test_binarize_rounds_half_down_and_passes_the_gradient():
    p = jnp.array([0, 0.5, 0.5001, 1])
    assert binarize(p).tolist() == [0, 0, 1, 1]
    assert jax.grad(lambda p: binarize(p) @ jnp.arange(4.0))(p).tolist() == [0, 1, 2, 3]


def test_the_min_gives_its_whole_gradient_to_d_at_the_tie():
    assert jax.grad(next_probability, (1, 2))(0.0, 0.5, 0.0) == (1, 0.25)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_recurrence_worked_by_hand(engine):
    # With z = 1/2 the GRU is h' = h / 2 + tanh(x) / 2, and the gate is d = sigmoid(-4 h).
    #   t  p     u  h                d
    #   1  1     1  .8 / 2 = .4      .168
    #   2  .168  0  .4
    #   3  .336  0  .4
    #   4  .504  1  .2 - .3 = -.1    .599
    #   5  .599  1  -.05 + .2 = .15  .354
    #   6  .354  0  .15              then p = .709
    params = {
        "input_kernel_0": np.array([[0.0, 0, 1]]),
        "input_bias_0": np.zeros(3),
        "state_kernel_0": np.zeros((1, 3)),
        "state_bias_0": np.zeros(3),
        "gate_kernel": np.array([[-4.0]]),
        "gate_bias": np.zeros(()),
        "initial_state": np.zeros((1, 1, 1)),
    }
    x = np.arctanh([0.8, 0.9, 0.9, -0.6, 0.4, 0.9]).reshape(1, 6, 1)
    out = SkipRNN(1, "gru", engine=engine).apply({"params": params}, x)
    assert out.updates.tolist() == [[1, 0, 0, 1, 1, 0]]
    np.testing.assert_allclose(out.outputs.ravel(), [0.4, 0.4, 0.4, -0.1, 0.15, 0.15], atol=1e-6)
    np.testing.assert_allclose(out.carry.probability, [2 / (1 + np.exp(0.6))], atol=1e-6)


@pytest.mark.parametrize("engine", ["scan", "sparse"])
@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_plain_cells_equal_flaxs(cell, engine):
    x, flax_rnn = noise(2, 15, 3), nn.RNN(nn.LSTMCell(5) if cell == "lstm" else nn.GRUCell(5))
    variables = jax.tree.map(lambda a: a + 0.1, flax_rnn.init(KEY, x))
    theirs, gates = variables["params"]["cell"], "ifgo" if cell == "lstm" else "rzn"

    def joined(side, name):
        return jnp.concatenate([theirs[side + gate].get(name, jnp.zeros(5)) for gate in gates], axis=-1)

    params = {
        "input_kernel_0": joined("i", "kernel"),
        "state_kernel_0": joined("h", "kernel"),
        "input_bias_0": joined("h" if cell == "lstm" else "i", "bias"),
        "state_bias_0": joined("h", "bias"),
        "initial_state": jnp.zeros((1, 2 if cell == "lstm" else 1, 5)),
    }
    out = SkipRNN(5, cell, engine=engine, skip=False).apply({"params": params}, x)
    np.testing.assert_allclose(out.outputs, flax_rnn.apply(variables, x), atol=1e-6)
    assert out.updates.all()


def test_the_lstms_gate_reads_the_top_layers_cell_state():
    rnn, x = SkipRNN(4, layers=2), noise(1, 1, 3)
    variables = rnn.init(KEY, x)
    carry, params = rnn.apply(variables, x).carry, variables["params"]
    c, _ = carry.state[1]
    assert carry.probability[0] == pytest.approx(1 / (1 + np.exp(-np.dot(c[0], params["gate_kernel"][:, 0]) - 1)))


@pytest.fixture(
    params=[("lstm", "sparse", 1), ("gru", "sparse", 2), ("lstm", "scan", 2), (nn.MGUCell(6), "auto", 1)], ids=str
)
def run(request):
    cell, engine, layers = request.param
    rnn = SkipRNN(6, cell, gate_bias=-0.8, engine=engine, layers=layers)
    variables = rnn.init(KEY, noise(1, 1, 4))
    return jax.jit(lambda *arguments: rnn.apply(variables, *arguments))


def test_a_skipped_frames_input_changes_no_output(run):
    x = noise(3, 40, 4)
    out = run(x)
    assert 0.2 < out.updates.mean() < 0.8
    assert_trees_close(run(np.where(np.array(out.updates)[..., None], x, 99 * x)), out, atol=0)


def test_padding_changes_nothing(run):
    x, lengths = noise(3, 40, 4), np.array([40, 13, 0])
    x[1, 13:] = x[2] = np.nan
    out, alone = run(x, lengths), run(x[1:2, :13])
    assert_trees_close((out.outputs[1:2, :13], out.updates[1:2, :13]), alone[:2])
    assert_trees_close(jax.tree.map(lambda a: a[1:2], out.carry), alone.carry)
    assert not any(part[1, 13:].any() or part[2].any() for part in out[:2])


def test_chunks_with_the_carry_equal_one_pass(run):
    x, lengths, carry, chunks = noise(3, 40, 4), np.array([40, 13, 31]), None, []
    for start in range(0, 40, 5):
        *chunk, carry = run(x[:, start : start + 5], lengths - start, carry)
        chunks.append(chunk)
    outputs, updates = (np.concatenate(part, axis=1) for part in zip(*chunks, strict=True))
    assert_trees_close((outputs, updates, carry), tuple(run(x, lengths)))


@pytest.mark.parametrize("engine", ["scan", "sparse"])
@pytest.mark.parametrize("cell", ["lstm", "gru", nn.SimpleCell(8)], ids=["lstm", "gru", "flax"])
def test_the_budget_alone_lowers_the_update_rate(cell, engine):
    rnn, x = SkipRNN(8, cell, engine=engine if isinstance(cell, str) else "auto"), noise(2, 50, 3)
    variables, optimizer = rnn.init(KEY, x), optax.adam(0.03)

    def step(state, _):
        def loss(variables):
            updates = rnn.apply(variables, x).updates
            return budget_loss(updates, jnp.array([50, 50]), 0.01), updates.mean()

        gradients, rate = jax.grad(loss, has_aux=True)(state[0])
        change, optimizer_state = optimizer.update(gradients, state[1])
        return (optax.apply_updates(state[0], change), optimizer_state), rate

    rates = jax.lax.scan(step, (variables, optimizer.init(variables)), length=60)[1]
    assert rates[0] > 0.8
    assert rates[-1] < 0.4


@pytest.mark.parametrize(
    ("options", "shape", "message"),
    [
        ({}, (5, 3), r"\[batch, time, features\]"),
        ({"cell": "rnn"}, (1, 5, 3), "lstm or gru"),
        ({"engine": "fast"}, (1, 5, 3), "scan, unrolled, sparse"),
        ({"cell": nn.GRUCell(3), "engine": "sparse"}, (1, 5, 3), "scan engine"),
        ({"hidden": 0}, (1, 5, 3), "hidden must be a whole number from 1, not 0"),
        ({"layers": 1.5}, (1, 5, 3), "layers must be"),
        ({"gate_bias": np.nan}, (1, 5, 3), "gate_bias must be a finite"),
        ({"skip": "false"}, (1, 5, 3), "skip must be True or False"),
        ({"cell": nn.GRUCell}, (1, 5, 3), "an instance of"),
        ({"cell": object()}, (1, 5, 3), "an NNX cell needs its Linen twin"),
        ({"unroll": 2, "engine": "sparse"}, (1, 5, 3), "unroll is for the scan engine"),
    ],
)
def test_misuse_is_explained(options, shape, message):
    with pytest.raises(ValueError, match=message):
        SkipRNN(**options).init(KEY, np.ones(shape))


def test_an_nnx_cell_is_refused():
    with pytest.raises(ValueError, match=r"NNX cell needs its Linen twin.*flax\.nnx"):
        SkipRNN(cell=nnx.GRUCell(3, 4, rngs=nnx.Rngs(0)))


def test_init_with_output_gives_the_real_outputs_and_init_runs_no_engine(monkeypatch):
    rnn, x = SkipRNN(4, gate_bias=-0.8), noise(2, 9, 3)
    out, variables = rnn.init_with_output(KEY, x)
    assert_trees_close(out, rnn.apply(variables, x))
    monkeypatch.setattr("skipemo.nn.rnn.ENGINES", dict.fromkeys(ENGINES, pytest.fail))
    assert_trees_close(rnn.init(KEY, x), variables, atol=0)
