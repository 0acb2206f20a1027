"""MSDA. The paper's preset learns from the source's labels alone; the default also from the teacher's guesses."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from common.checkpoints import Checkpoints
from common.normalize import Scaler, fit_scaler
from common.packing import Trained, compiled, train_packed
from msda.config import TrainConfig
from msda.methods.data import Arrays, Clips, Features, Logits, Task
from msda.methods.speakers import fit_offsets, with_speaker
from msda.methods.teacher import SOURCE_WEIGHT, guess_balance, guess_labels, whitened_views
from msda.model import MSDA
from msda.train import Domain, Trainer, build_model

_BATCH = 32  # one shape for every call, so a clip's arithmetic is the same whatever comes with it


def fit_seeds(
    config: TrainConfig,
    task: Task,
    seeds: Sequence[int],
    advance: Callable[[int], None],
    checkpoints: Checkpoints | None,
) -> list[Trained]:
    """The seeds train as one pack, and share one teacher."""
    trainer, scaler, guesses = _trainer(config, task), _fit_scaler(task.target.features), None
    source = _source_domain(config, task)
    target = Domain(
        _inputs(scaler, task.target.features),
        *(np.zeros((len(task.target.speakers), *a.shape[1:]), np.float32) for a in source[1:]),
    )
    if config.teacher:
        guesses = guess_labels(task, whitened_views(task, config.without), seeds[0], config.without)
        source = source._replace(weights=SOURCE_WEIGHT * source.weights)
        target = target._replace(labels=guesses, weights=guess_balance(guesses))

    def watch(index: int, epoch: int, info: dict[str, np.ndarray]) -> dict[str, float]:
        advance(1)
        return jax.tree.map(float, info)

    def model_of(member: Any) -> Arrays:
        model = {"variables": {"params": member.params, "batch_stats": member.batch_stats}, "scaler": scaler._asdict()}
        if guesses is not None:
            model |= fit_offsets(_corpus_logits(config, model, task.target.features), guesses, task.target.speakers)
        return model

    members = [_init(trainer, seed, source) for seed in seeds]
    trained = train_packed(trainer, members, (source, target), config.epochs, watch, checkpoints, split_batches=True)
    return [one._replace(member=None if one.diverged else model_of(one.member)) for one in trained]


def logits(config: TrainConfig, model: Arrays, clips: Clips) -> Logits:
    offsets = model["offsets"][clips.speakers] if config.teacher else 0
    return _corpus_logits(config, model, clips.features) - offsets


def enrol(config: TrainConfig, model: Arrays, features: Features, speaker: int) -> Arrays:
    return with_speaker(model, _corpus_logits(config, model, features), speaker)


def estimated_seconds(config: TrainConfig, task: Task) -> float:
    """For all of training, from one step of a throwaway model on this machine."""
    trainer, source = _trainer(config, task), _source_domain(config, task)
    batch = jax.device_put(jax.tree.map(lambda a: np.resize(a, (config.batch_size, *a.shape[1:])), source))
    member = jax.block_until_ready(_init(trainer, config.seed, source))
    step = compiled(trainer.step).lower(member, batch, batch).compile()
    if jax.default_backend() != "cpu":  # an accelerator's first call also loads the program
        jax.block_until_ready(step(member, batch, batch))
    start = time.perf_counter()
    jax.block_until_ready(step(member, batch, batch))
    return (time.perf_counter() - start) * config.seeds * config.epochs * trainer.steps_per_epoch


def _trainer(config: TrainConfig, task: Task) -> Trainer:
    # With a teacher there is the target to learn too, however small the source.
    clips = max(len(task.labels), len(task.target.speakers) if config.teacher else 0)
    return Trainer(config, task.one_hot.shape[1], steps_per_epoch=-(-clips // config.batch_size))


def _init(trainer: Trainer, seed: int, source: Domain) -> Any:
    return compiled(Trainer.init, static_argnums=0)(trainer, seed, source.clips[:2])


def _source_domain(config: TrainConfig, task: Task) -> Domain:
    weights = task.balance if config.balance else np.ones_like(task.balance)
    return Domain(_inputs(_fit_scaler(task.source.features), task.source.features), task.one_hot, weights)


def _fit_scaler(features: Features) -> Scaler:
    """Statistics of the utterances, and others that all the segments share."""
    x = features.mean(axis=2)
    pairs = zip(fit_scaler([x[:, 0]]), fit_scaler([x[:, 1:]]), strict=True)
    return Scaler(*(np.stack([whole, *[part] * (x.shape[1] - 1)]) for whole, part in pairs))


def _inputs(scaler: Scaler, features: Features) -> np.ndarray:
    return scaler(features.mean(axis=2))


def _corpus_logits(config: TrainConfig, model: Arrays, features: Features) -> Logits:
    variables, scaler = jax.device_put(model["variables"]), Scaler(**model["scaler"])
    network = build_model(config, classes=len(variables["params"]["classifier"]["Dense_2"]["bias"]))
    batches = (_inputs(scaler, features[start : start + _BATCH]) for start in range(0, len(features), _BATCH))
    run = compiled(_emotion_logits, static_argnums=0)
    return np.concatenate([run(network, variables, np.resize(x, (_BATCH, *x.shape[1:]))) for x in batches])[
        : len(features)
    ]


def _emotion_logits(network: MSDA, variables: Any, clips: Array) -> Array:
    return network.apply(variables, clips).emotion  # type: ignore[union-attr]
