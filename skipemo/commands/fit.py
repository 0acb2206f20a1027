"""From settings and a corpus to a tracker: what `train`, `sweep` and `skipemo.fit` share."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import numpy as np
import pandas as pd
from jaxtyping import ArrayLike, Float

from common.errors import UserError
from common.features.spans import FRAME_SECONDS
from common.features.windows import HOP_FRAMES
from common.io.messages import progress, say
from common.runs import folder as runs
from common.training.checkpoints import Checkpoints
from common.training.seeds import name_diverged
from skipemo.commands.config import Files, FitConfig
from skipemo.corpora.arrays import corpus_of_arrays
from skipemo.corpora.recording import Corpus
from skipemo.evaluation.baseline import WIDEST, linear_weights
from skipemo.evaluation.fitting import Fitted, train_seeds
from skipemo.evaluation.search import Choice, search, trial_epochs
from skipemo.evaluation.settings import SearchSettings
from skipemo.inputs.frontend import Block, Linear, fit_frontend
from skipemo.nn.engines import resolve_engine
from skipemo.nn.names import CELL_NAMES, plain_cell
from skipemo.tracker import RUN_KIND, Tracker
from skipemo.training.model import build_model
from skipemo.training.settings import TrainingSettings


def fit(
    features: Sequence[Float[ArrayLike, "time features"]],
    labels: Sequence[Float[ArrayLike, "time ..."]],
    period: float = 0.1,
    **settings: Any,
) -> Tracker:
    """Trains on recordings with a row every `period` seconds, in which NaN is a missing value.

    `settings` are those of `run_avec train`, and those left open are chosen as it does.
    """
    if wrong := [field.name for field in dataclasses.fields(Files) if field.name in settings]:
        raise UserError(f"fit reads and writes no file, so --{wrong[0]} cannot apply. Use run_training, or save.")
    if len(labels) and np.ndim(first := next(iter(labels))) == 2 and (count := np.shape(first)[1]) > 1:
        settings.setdefault("target", "+".join(f"target_{i + 1}" for i in range(count)))
    config = FitConfig(**settings)
    if len(config.modalities) > 1:
        raise UserError(f"fit takes one array for a recording, so --modality={config.modality} must be one name.")
    corpus = corpus_of_arrays(features, labels, period, config.modality, config.targets)
    config = config.on(corpus)
    for line in config.unused():
        say(line)
    return search_and_train(config, corpus)[0].tracker


def search_and_train(
    config: FitConfig, corpus: Corpus, checkpoints: Checkpoints | None = None
) -> tuple[Fitted, pd.DataFrame]:
    """Also returns the settings that were tried."""
    with progress("Choosing settings", trial_epochs(config.part(SearchSettings), corpus)) as advance:
        blank, (view, epochs, trials, room, linear) = prepare(config, corpus, advance, checkpoints)
    if len(trials):
        say(
            f"Chosen on held-out training recordings: --context={view.context} --window={view.window} "
            f"--delay={view.delay * corpus.clock.period:g} --centre={view.centre} --epochs={epochs} --linear={linear:g}"
        )
    for line in set(config.on(corpus, blank.frontend).unused()) - set(config.unused()):  # known only now
        say(line)
    with progress("Training", config.seeds * epochs) as advance:
        fitted = train_seeds(blank, corpus, epochs, advance, checkpoints, room)
    name_diverged(fitted.problems, config.seeds)
    return fitted, trials


def prepare(
    config: FitConfig,
    corpus: Corpus,
    advance: Callable[[int], None] = lambda _: None,
    checkpoints: Checkpoints | None = None,
    cell: nn.RNNCellBase | None = None,
) -> tuple[Tracker, Choice]:
    """Chooses the open settings. Returns a tracker with them, which lacks only its weights."""
    settings, period = config.part(TrainingSettings), corpus.clock.period
    features, labels = [r.features for r in corpus.train], [r.frame_labels(period) for r in corpus.train]
    blocks = [Block(m.folder, m.width, config.pca_variance(m.name)) for m in corpus.modalities]
    frontend = fit_frontend(features, labels, period, blocks, config.interpolate)._replace(pool=settings.pooled_steps)
    if config.live:  # audio has a step for each window
        heard = not all(modality.columns for modality in corpus.modalities)
        frontend = frontend._replace(live=True, hop=max(round(HOP_FRAMES * FRAME_SECONDS / period), 1) if heard else 1)
    model = build_model(settings, len(config.targets), cell)
    choice = search(config.part(SearchSettings), settings, model, frontend, corpus, advance, checkpoints)
    frontend = frontend.with_view(choice.view, features, labels)
    if choice.linear:
        if frontend.components > WIDEST:
            raise UserError(f"--linear takes at most {WIDEST:,} features. Lower --pca, or set --linear=0.")
        frontend = frontend._replace(linear=Linear(linear_weights(frontend, corpus.train), choice.linear))
    return Tracker(describe_run(config, corpus), settings, model, frontend), choice


def engine_of(config: FitConfig) -> str:
    if config.cell not in CELL_NAMES:
        return "scan"
    return resolve_engine(config.engine, plain_cell(config.cell), config.hidden, config.layers)


def describe_run(config: FitConfig, corpus: Corpus) -> dict[str, Any]:
    facts = {
        "engine": engine_of(config),
        "clock": corpus.clock._asdict(),
        "modalities": [modality._asdict() for modality in corpus.modalities],
    }
    data = {r.name: runs.fingerprint(r[1:]) for r in (*corpus.train, *corpus.devel, *corpus.test)}
    return runs.describe(RUN_KIND, config, data, corpus.pretrained_weights, **facts)
