"""From two corpora in memory to a trained `Recognizer`."""

import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Int

from common.errors import UserError
from common.packing import compiled, train_packed
from msda.config import TrainConfig
from msda.recognizer import Clips, Recognizer, fit_clip_scaler
from msda.train import Domains, Trainer


def steps_per_epoch(config: TrainConfig, source_clips: int) -> int:
    return -(-source_clips // config.batch_size)


def fit(
    config: TrainConfig,
    classes: tuple[str, ...],
    source: Clips,
    labels: Int[np.ndarray, " clips"],
    target: Clips,
    advance: Callable[[int], None] = lambda _: None,
) -> tuple[Recognizer, pd.DataFrame]:
    """Trains every seed, and returns each one's history by epoch. Each corpus is scaled by its own statistics."""
    scaler = fit_clip_scaler(target)
    weights = len(labels) / len(classes) / np.bincount(labels)[labels] if config.balance else np.ones(len(labels))
    data = Domains(*jax.device_put((fit_clip_scaler(source)(source), labels, weights, scaler(target))))
    trainer = Trainer(config, len(classes), steps_per_epoch(config, len(source)))
    seeds = range(config.seed, config.seed + config.seeds)
    members = [compiled(trainer.init)(seed, source[:2]) for seed in seeds]
    history: list[list[dict[str, Any]]] = [[] for _ in seeds]

    def on_epoch(index: int, info: dict[str, np.ndarray]) -> None:
        epoch = len(history[index]) + 1
        if not np.isfinite(info["loss"]):
            raise UserError(f"Seed {seeds[index]}'s loss is not finite in epoch {epoch}. Lower --learning_rate.")
        history[index].append({"seed": seeds[index], "epoch": epoch, **jax.tree.map(float, info)})
        advance(1)

    members = train_packed(trainer, members, data, config.epochs, on_epoch)
    variables = [{"params": member.params, "batch_stats": member.batch_stats} for member in members]
    return Recognizer(config, classes, scaler, variables), pd.DataFrame([row for rows in history for row in rows])


def seconds_per_step(config: TrainConfig, classes: int, source: Clips) -> float:
    """Times one step of a throwaway model on this machine."""
    trainer = Trainer(config, classes, steps_per_epoch(config, len(source)))
    clips = np.resize(fit_clip_scaler(source)(source[: config.batch_size]), (config.batch_size, *source.shape[1:]))
    batch = jax.device_put(Domains(clips, np.zeros(len(clips), int), np.ones(len(clips)), clips))  # type: ignore[arg-type]
    member = jax.block_until_ready(compiled(trainer.init)(config.seed, source[:2]))
    step = compiled(trainer.step).lower(member, batch).compile()
    if jax.default_backend() != "cpu":  # an accelerator's first call also loads the program
        jax.block_until_ready(step(member, batch))
    start = time.perf_counter()
    jax.block_until_ready(step(member, batch))
    return time.perf_counter() - start
