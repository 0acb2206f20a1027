"""Pure training: the loss, one step, one epoch."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32

from msda.config import TrainConfig
from msda.model import MSDA
from msda.reversal import adaptation_schedule


class Domain(NamedTuple):
    """Normalised clips of one corpus, or a batch of them. A target's labels are guesses, or have no weight."""

    clips: Float[Array | np.ndarray, "clips 1+segments features"]
    labels: Float[Array | np.ndarray, "clips classes"]  # probabilities
    weights: Float[Array | np.ndarray, " clips"]  # of each clip's classification loss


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
        self, params: Any, batch_stats: Any, source: Domain, target: Domain, scale: Array, key: PRNGKeyArray
    ) -> tuple[Array, tuple[Any, dict[str, Array]]]:
        """`L_c + L_global + L_local + L_hybrid`. The reversals inside the model supply the paper's `-lambda`."""
        sources = len(source.weights)
        clips, labels, weights = map(jnp.concatenate, zip(source, target, strict=True))
        outputs, changed = self.model.apply(
            {"params": params, "batch_stats": batch_stats},
            clips,
            scale,
            True,
            rngs={"dropout": key},
            mutable="batch_stats",
        )
        loss = (weights * optax.softmax_cross_entropy(outputs.emotion, labels)).sum() / sources
        info = {"emotion_loss": loss, "lambda": scale}
        domains = (jnp.arange(len(clips)) >= sources).astype(jnp.int32)
        for name, logits in outputs.domain.items():
            loss += optax.softmax_cross_entropy_with_integer_labels(logits, domains).mean()
            info[f"{name}_accuracy"] = (logits.argmax(axis=-1) == domains).mean()
        return loss, (changed["batch_stats"], info | {"loss": loss})

    def step(self, member: Member, source: Domain, target: Domain) -> tuple[Member, dict[str, Array]]:
        key, dropout_key = jax.random.split(member.key)
        scale = self.config.adaptation * adaptation_schedule(member.step / (self.config.epochs * self.steps_per_epoch))
        gradients, (batch_stats, info) = jax.grad(self.objective, has_aux=True)(
            member.params, member.batch_stats, source, target, scale, dropout_key
        )
        updates, optimizer = self.optimizer.update(gradients, member.optimizer, member.params)
        return Member(optax.apply_updates(member.params, updates), batch_stats, optimizer, key, member.step + 1), info

    def epoch(self, member: Member, domains: tuple[Domain, Domain]) -> tuple[Member, dict[str, Array]]:
        """Batches of the source beside batches of the target. Each corpus's order wraps round to fill them."""
        key, *order_keys = jax.random.split(member.key, 3)
        orders = [
            jnp.resize(
                jax.random.permutation(order_key, len(domain.weights)),
                (self.steps_per_epoch, self.config.batch_size),
            )
            for order_key, domain in zip(order_keys, domains, strict=True)
        ]

        def step(member: Member, rows: list[Array]) -> tuple[Member, dict[str, Array]]:
            return self.step(
                member, *(jax.tree.map(itemgetter(r), domain) for domain, r in zip(domains, rows, strict=True))
            )

        member, infos = jax.lax.scan(step, member._replace(key=key), orders)
        return member, jax.tree.map(jnp.mean, infos)
