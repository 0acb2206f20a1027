"""Pure training: the loss, one step, one epoch."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32

from msda.config import TrainConfig
from msda.model import MSDA
from msda.reversal import adaptation_schedule


class Domains(NamedTuple):
    """Normalised clips of both corpora, or a batch of them. The target has no labels here."""

    source: Float[Array, "source 1+segments features"]
    labels: Int[Array, " source"]
    weights: Float[Array, " source"]  # of each clip's classification loss
    target: Float[Array, "target 1+segments features"]


class Member(NamedTuple):
    """One model in training."""

    params: Any
    batch_stats: Any
    optimizer: optax.OptState
    key: UInt32[Array, " 2"]
    step: Int[Array, ""]


def build_model(config: TrainConfig, classes: int) -> MSDA:
    return MSDA(classes, config.extractor, config.channels, config.local_units, config.dropout)


@dataclass(frozen=True)
class Trainer:
    config: TrainConfig
    classes: int
    steps_per_epoch: int

    @property
    def model(self) -> MSDA:
        return build_model(self.config, self.classes)

    @property
    def optimizer(self) -> optax.GradientTransformation:
        # The paper's "momentum" of 0.9 is read as Adadelta's rho.
        scaling = optax.scale_by_adadelta(rho=0.9) if self.config.optimizer == "adadelta" else optax.scale_by_adam()
        decay = optax.add_decayed_weights(self.config.weight_decay)
        return optax.chain(decay, scaling, optax.scale_by_learning_rate(self.config.learning_rate))

    def init(self, seed: Int[Array, ""], clips: Float[Array, "batch 1+segments features"]) -> Member:
        init_key, key = jax.random.split(jax.random.PRNGKey(seed))
        variables = self.model.init(init_key, clips)
        params = variables["params"]
        return Member(params, variables["batch_stats"], self.optimizer.init(params), key, jnp.int32(0))

    def objective(
        self, params: Any, batch_stats: Any, batch: Domains, scale: Array, key: PRNGKeyArray
    ) -> tuple[Array, tuple[Any, dict[str, Array]]]:
        """`L_c + L_global + L_local + L_hybrid`. The reversals inside the model supply the paper's `-lambda`."""
        sources = len(batch.source)
        clips = jnp.concatenate([batch.source, batch.target])
        outputs, changed = self.model.apply(
            {"params": params, "batch_stats": batch_stats},
            clips,
            scale,
            True,
            rngs={"dropout": key},
            mutable="batch_stats",
        )
        cross_entropy = optax.softmax_cross_entropy_with_integer_labels
        loss = (batch.weights * cross_entropy(outputs.emotion[:sources], batch.labels)).mean()
        info = {"emotion_loss": loss, "lambda": scale}
        domains = (jnp.arange(len(clips)) >= sources).astype(jnp.int32)
        for name, logits in outputs.domain.items():
            loss += cross_entropy(logits, domains).mean()
            info[f"{name}_accuracy"] = (logits.argmax(axis=-1) == domains).mean()
        return loss, (changed["batch_stats"], info | {"loss": loss})

    def step(self, member: Member, batch: Domains) -> tuple[Member, dict[str, Array]]:
        key, dropout_key = jax.random.split(member.key)
        scale = self.config.adaptation * adaptation_schedule(member.step / (self.config.epochs * self.steps_per_epoch))
        gradients, (batch_stats, info) = jax.grad(self.objective, has_aux=True)(
            member.params, member.batch_stats, batch, scale, dropout_key
        )
        updates, optimizer = self.optimizer.update(gradients, member.optimizer, member.params)
        return Member(optax.apply_updates(member.params, updates), batch_stats, optimizer, key, member.step + 1), info

    def epoch(self, member: Member, data: Domains) -> tuple[Member, dict[str, Array]]:
        """One pass over the source, beside as many target clips. Each order wraps round to fill the batches."""
        key, source_key, target_key = jax.random.split(member.key, 3)
        shape = self.steps_per_epoch, self.config.batch_size
        source_rows = jnp.resize(jax.random.permutation(source_key, len(data.source)), shape)
        target_rows = jnp.resize(jax.random.permutation(target_key, len(data.target)), shape)

        def step(member: Member, rows: tuple[Array, Array]) -> tuple[Member, dict[str, Array]]:
            source, target = rows
            return self.step(
                member, Domains(data.source[source], data.labels[source], data.weights[source], data.target[target])
            )

        member, infos = jax.lax.scan(step, member._replace(key=key), (source_rows, target_rows))
        return member, jax.tree.map(jnp.mean, infos)
