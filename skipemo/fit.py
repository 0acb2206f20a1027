"""From a corpus in memory to a trained `Tracker`."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd

from common.errors import UserError
from common.packing import compiled, train_packed
from skipemo.config import TrainConfig
from skipemo.corpora.recording import Corpus, Recording
from skipemo.frontend import Frontend, fit_frontend
from skipemo.model import build_model
from skipemo.scoring import pooled_ccc
from skipemo.tracker import Tracker
from skipemo.train import Batch, StepInfo, Trainer


def fit(
    config: TrainConfig, corpus: Corpus, advance: Callable[[int], None] = lambda _: None
) -> tuple[Tracker, pd.DataFrame]:
    """Trains every seed, and returns each one's history by epoch. The development set is only watched."""
    frontend = fit_frontend(config, corpus.train, corpus.clock.period)
    trainer = Trainer(build_model(config), config.loss, config.batch_size, frontend.stack)
    training = padded_batch(frontend, corpus.train)
    watched = padded_batch(frontend, corpus.devel) if corpus.devel else None
    seeds = range(config.seed, config.seed + config.seeds)
    init = compiled(trainer.init, static_argnames="width")
    members = [init(seed, config.learning_rate, config.budget, width=training.x.shape[-1]) for seed in seeds]
    history: list[list[dict[str, Any]]] = [[] for _ in seeds]

    def on_epoch(index: int, result: tuple[StepInfo, np.ndarray]) -> None:
        info, steps = result
        epoch = len(history[index]) + 1
        if not np.isfinite(info.loss):
            raise UserError(f"Seed {seeds[index]}'s loss is not finite in epoch {epoch}. Lower --learning_rate.")
        predictions = [frontend.to_frames(steps[i], len(r.times)) for i, r in enumerate(corpus.devel)]
        scores = jax.tree.map(float, info._asdict()) | {"devel_ccc": pooled_ccc(corpus.devel, predictions)}
        history[index].append({"seed": seeds[index], "epoch": epoch, **scores})
        advance(1)

    members = train_packed(trainer.watched_epoch, members, (training, watched), config.epochs, on_epoch)
    tracker = Tracker(config, frontend, [member.params for member in members], corpus.clock, corpus.columns)
    return tracker, pd.DataFrame([row for rows in history for row in rows])


def padded_batch(frontend: Frontend, recordings: Sequence[Recording]) -> Any:
    """All recordings at one length, so that one compiled program serves them all."""
    lengths = np.array([-(-len(recording.times) // frontend.stride) for recording in recordings], np.int32)
    width = frontend.inputs(recordings[0].features[:1]).shape[1]
    x = np.zeros((len(lengths), lengths.max(), width), np.float32)
    labels = np.full(x.shape[:2], np.nan, np.float32)
    for row, recording in enumerate(recordings):
        x[row, : lengths[row]] = frontend.inputs(recording.features)
        labels[row, : lengths[row]] = frontend.targets(recording)
    return Batch(*jax.device_put((x, labels, lengths)))
