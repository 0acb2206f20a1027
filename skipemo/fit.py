"""Trains members on recordings in memory."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Bool

from common.errors import UserError
from common.packing import compiled, train_packed
from skipemo.config import TrainConfig
from skipemo.corpora.recording import Corpus, Recording
from skipemo.frontend import Frontend, View, fit_frontend
from skipemo.model import build_model
from skipemo.sampling import record
from skipemo.scoring import pooled_ccc
from skipemo.tracker import Tracker, run_in_chunks
from skipemo.train import StepInfo, Trainer

Watcher = Callable[[int, int, StepInfo, Any], None]  # hears a member's index, the epoch, its scores and its weights


def train_members(
    config: TrainConfig,
    frontend: Frontend,
    recordings: Sequence[Recording],
    members: Sequence[tuple[int, Bool[np.ndarray, " recordings"]]],
    epochs: int,
    watch: Watcher,
    room: int = 0,
) -> list[Any]:
    """Trains a model for each seed and its allowed recordings, and returns their weights.

    Calls with the same `room`, in steps, and the same input width share a compiled program.
    """
    inputs = [frontend.inputs(recording.features) for recording in recordings]
    steps = config.crop or max(map(len, inputs))
    tape = record(inputs, list(map(frontend.targets, recordings)), max(room, sum(map(len, inputs))) + steps)
    del inputs
    trainer = Trainer(
        build_model(config, tape.x.shape[1] * frontend.stack),
        steps,
        config.loss,
        config.batch_size,
        frontend.stack,
        crops=config.crop > 0,
        update_rate=config.update_rate if config.cell.startswith("skip_") else 1.0,
        gate_speed=config.gate_speed,
        averaging=config.averaging,
    )
    init, done = compiled(Trainer.init, static_argnames=("self", "width")), [0] * len(members)
    starts = [
        init(trainer, seed, config.learning_rate, config.budget, allowed, tape.x.shape[1]) for seed, allowed in members
    ]

    def on_epoch(index: int, result: tuple[StepInfo, Any]) -> None:
        done[index] += 1
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(result)):
            raise UserError(f"Seed {members[index][0]} diverged in epoch {done[index]}. Lower --learning_rate.")
        watch(index, done[index], *result)

    return [member.average for member in train_packed(trainer, starts, tape, epochs, on_epoch)]


def frame_predictions(
    config: TrainConfig, frontend: Frontend, recordings: Sequence[Recording]
) -> Callable[[Any], list[np.ndarray]]:
    """A function from weights to each recording's predictions, for use at every epoch."""
    inputs = [frontend.inputs(recording.features) for recording in recordings]
    return lambda params: [
        frontend.to_frames(run_in_chunks(config, params, x, frontend.stack)[0], len(recording.times))
        for x, recording in zip(inputs, recordings, strict=True)
    ]


def fit(
    config: TrainConfig, corpus: Corpus, view: View, epochs: int, advance: Callable[[int], None] = lambda _: None
) -> tuple[Tracker, pd.DataFrame]:
    """Trains every seed, and returns each one's history by epoch. The development set is only watched."""
    frontend = fit_frontend(config, corpus.train, corpus.clock.period, view)
    predict, history = frame_predictions(config, frontend, corpus.devel), []

    def watch(index: int, epoch: int, info: StepInfo, params: Any) -> None:
        scores = jax.tree.map(float, info._asdict()) | {"devel_ccc": pooled_ccc(corpus.devel, predict(params))}
        history.append({"seed": config.seed + index, "epoch": epoch, **scores})
        advance(1)

    members = [(config.seed + i, np.ones(len(corpus.train), bool)) for i in range(config.seeds)]
    params = train_members(config, frontend, corpus.train, members, epochs, watch)
    tracker = Tracker(config, frontend, params, corpus.clock, corpus.columns, corpus.pretrained_weights)
    return tracker, pd.DataFrame(history).sort_values(["seed", "epoch"], ignore_index=True)
