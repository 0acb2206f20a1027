"""The command `sweep`: the paper's experiments, and the controls that it lacks."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import pandas as pd

from common.cli.console import show_table
from common.errors import UserError
from common.io.messages import progress, say
from common.numerics.cores import core_count
from common.runs import folder as runs
from common.runs.lifecycle import Findings, carry_out
from common.settings import is_list, setting
from common.training import devices
from common.training.checkpoints import Checkpoints
from skipemo.commands.config import SweepConfig, TrainConfig
from skipemo.commands.fit import describe_run, engine_of, prepare
from skipemo.commands.train import corpus_name, data_name, load_corpus
from skipemo.corpora import Absent, Corpus
from skipemo.evaluation.fitting import train_seeds
from skipemo.evaluation.results import COLUMNS, result_rows
from skipemo.nn.names import CELL_NAMES, CONTROLS, gate_of, plain_cell
from skipemo.nn.rnn import SkipRNN
from skipemo.report import plots
from skipemo.report.setting_scores import SettingScores
from skipemo.report.sweep import overview, sweep_page
from skipemo.training.members import TooLarge

_CURVES = {"paper": ("budget", (0.0, 3e-5, 1e-4, 3e-4)), "default": ("update_rate", (0.5, 1.0, 0.25, 0.1))}
_SETTINGS_BETWEEN_CLEARINGS = 12  # the programs of each take about 30 MB, and few are used again soon
_MOST_AT_ONCE = 4  # settings on one CPU; each holds its own copy of the corpus

Corpora = Mapping[tuple[str, str], Corpus]  # by modality and target
Cells = Mapping[str, nn.RNNCellBase]  # a user's own, by name


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Point(TrainConfig):
    """One setting of the grid."""

    cell: str = setting(TrainConfig.cell, "Ours, or a user's own.")


def run_sweep(config: SweepConfig, cells: Cells | None = None) -> pd.DataFrame:
    """Trains every setting, writes the run folder, and returns the rows of its `results.csv`.

    Each of your own Flax `cells` is trained beside ours: plain as `name`, and with the gate as `skip_name`.
    """
    own = _checked(cells or {})
    names = (*config.cells, *(prefix + name for name in own for prefix in ("", "skip_")))
    corpora, title = _read_corpora(config), f"Development CCC on {corpus_name(config)}"
    points = [point.on(corpus) for key, corpus in corpora.items() for point in _grid(config, *key, {}, names)]
    config = config.knowing(set.intersection(*(set(point.idle) for point in points)))
    records = {key: describe_run(_point(config, *key), corpus) for key, corpus in corpora.items()}
    data = {" ".join(key): runs.fingerprint([repr(record["data_fingerprint"])]) for key, record in records.items()}
    data |= {f"cell {name}": runs.fingerprint([re.sub(r"0x\w+", "", repr(cell))]) for name, cell in own.items()}
    weights = next((corpus.pretrained_weights for corpus in corpora.values() if corpus.pretrained_weights), None)
    record = runs.describe("sweep", config, data, weights, engine=",".join(sorted(set(map(engine_of, points)))))

    def work(folder: Path, checkpoints: Checkpoints) -> Findings:
        scores = _train_all(config, corpora, names, own, folder, checkpoints)
        page = sweep_page(title, names, config.seeds, corpora, scores)
        sizes = [
            f"{name} is a {type(cell).__name__} of its own size, as one layer on scan." for name, cell in own.items()
        ]
        results = pd.DataFrame([row for one in scores for row in one.rows])
        return Findings(results, page._replace(notes=[*page.notes, *sizes]))

    def show(results: pd.DataFrame) -> None:
        if results["problem"].notna().all():
            raise UserError(f"No model has a score. The first: {results['problem'].iloc[0]}")
        show_table(f"{title}, averaged over seeds and windows", overview(results))
        if failed := results["problem"].notna().sum():
            say(f"{failed} models have no score. The column problem of results.csv says why.")

    return carry_out(config, record, work, show)


def _checked(cells: Cells) -> Cells:
    for name, cell in cells.items():
        if not re.fullmatch(r"[^\W_][\w.-]*", name) or gate_of(name) or name in (*CELL_NAMES, "ridge"):
            raise UserError(
                f"{name!r} cannot name your cell. Use one word that is not ours, without a prefix like skip_."
            )
        if isinstance(SkipRNN(cell=cell).cell, str):
            raise UserError(f"cells[{name!r}] must be a Flax RNNCellBase. Name one of ours in --cell.")
    return cells


def _point(config: SweepConfig, modality: str, target: str, **given: Any) -> TrainConfig:
    names = {f.name for f in dataclasses.fields(config) if not is_list(f) and hasattr(TrainConfig, f.name)}
    return _Point(**{name: getattr(config, name) for name in names} | given, modality=modality, target=target)


def _read_corpora(config: SweepConfig) -> Corpora:
    """Of the usual modalities and targets, those that the corpus lacks are left out. Those asked for must be there."""
    corpora, absent, arrays = {}, {}, dict[str, np.ndarray]()
    for key in itertools.product(config.modality or ("audio", "visual"), config.target or ("arousal", "valence")):
        try:
            corpus = load_corpus(_point(config, *key))
        except Absent as error:
            absent[key] = error
            continue
        if not corpus.devel:
            raise UserError(f"{config.data} has no development recordings, which a sweep compares its models on.")
        for part in (corpus.train, corpus.devel, corpus.test):  # targets share their features' memory
            part[:] = [r._replace(features=arrays.setdefault(runs.fingerprint([r.features]), r.features)) for r in part]
        corpora[key] = corpus
    for (modality, target), problem in absent.items():
        lacks_modality, lacks_target = (
            all(key[i] != name for key in corpora) for i, name in enumerate((modality, target))
        )
        if not corpora or (config.modality and lacks_modality) or (config.target and lacks_target):
            raise problem
        say(f"Left out {target} from {modality}, which the corpus lacks.")
    return corpora


def _curve(config: SweepConfig) -> list[dict[str, float]]:
    """The skip cells' budgets and rates. The first is for the whole grid."""
    given = [{name: value} for name in ("budget", "update_rate") for value in getattr(config, name)]
    name, values = _CURVES[config.preset]
    return given or [{name: value} for value in values[: 1 if config.cell else None]]


def _grid(
    config: SweepConfig, modality: str, target: str, chosen: Mapping[str, Any], cells: Sequence[str]
) -> Iterator[TrainConfig]:
    views = [(context, window) for context in config.context for window in config.window]
    views = list(dict.fromkeys((context, 1 if context == "original" else window) for context, window in views))
    for cell, (context, window) in itertools.product(cells, views):
        gate = gate_of(cell)
        points = [point for point in _curve(config) if gate == "skip" or (gate and "update_rate" in point)] or [{}]
        for point in points[: None if (context, window) == views[0] else 1]:
            yield _point(config, modality, target, **chosen, cell=cell, context=context, window=window, **point)


def _train_all(
    config: SweepConfig, corpora: Corpora, cells: Sequence[str], own: Cells, folder: Path, checkpoints: Checkpoints
) -> list[SettingScores]:
    at_once = min(-(-core_count() // config.seeds), _MOST_AT_ONCE) if jax.default_backend() == "cpu" else 1
    models, finished = folder / "models" if config.keep_models else None, itertools.count(1)

    def spread(title: str, jobs: Mapping[str, Any]) -> list[Any]:
        def on_done() -> None:
            advance(1)
            if next(finished) % _SETTINGS_BETWEEN_CLEARINGS == 0:
                jax.clear_caches()

        with progress(title, len(jobs), logged=True) as advance:
            return list(devices.spread(jobs, checkpoints, on_done, at_once).values())

    def train(title: str, settings: Sequence[TrainConfig]) -> list[SettingScores]:
        jobs = {_name(one): partial(_train, one, corpora[one.modality, one.target], own, models) for one in settings}
        return [SettingScores.from_json(scores) for scores in spread(title, jobs)]

    chosen = [dict[str, Any]()] * len(corpora)
    if None in (config.delay, config.centre, config.epochs):
        jobs = {f"choose {key}": partial(_search, _point(config, *key), corpus) for key, corpus in corpora.items()}
        chosen = spread("Choosing settings", jobs)
    grid = [one for key, choice in zip(corpora, chosen, strict=True) for one in _grid(config, *key, choice, cells)]
    grid = list({_name(one): one for one in grid}.values())
    scores = train("Training", grid)
    if not (config.controls or (config.controls is None and not config.cell)):
        return scores
    controls = [
        dataclasses.replace(
            one,
            cell=f"{control}_{plain_cell(one.cell)}",
            budget=0.0,
            update_rate=its.rate_to_match,
            pool=one.pooled_steps,
        )
        for one, its in zip(grid, scores, strict=True)
        if gate_of(one.cell) == "skip" and (one.context, one.window) == (grid[0].context, grid[0].window)
        if not np.isnan(its.mean("update_rate"))
        for control in CONTROLS
    ]
    return scores + train("Training the controls", controls)


def _name(point: TrainConfig) -> str:
    parts = [point.modality, point.target, point.cell, point.context, point.window]
    parts += [f"budget{point.budget}"] * bool(point.budget)
    parts += [f"rate{point.update_rate}"] * bool(gate_of(point.cell) and point.update_rate)
    return re.sub(r"[^\w+.-]", "_", "-".join(map(str, parts)))


def _search(point: TrainConfig, corpus: Corpus, checkpoints: Checkpoints) -> dict[str, Any]:
    """Chosen once, as `train` would, so that the settings of the grid differ only in what the sweep varies."""
    view, epochs, *_, linear = prepare(point, corpus, checkpoints=checkpoints)[1]
    return {"delay": view.delay * corpus.clock.period, "centre": view.centre, "epochs": epochs, "linear": linear}


def _train(
    point: TrainConfig, corpus: Corpus, own: Cells, models: Path | None, checkpoints: Checkpoints
) -> SettingScores:
    blank, choice = prepare(point, corpus, cell=own.get(plain_cell(point.cell)))  # nothing is left open
    try:
        fitted = train_seeds(blank, corpus, choice.epochs, checkpoints=checkpoints)
    except TooLarge as error:
        say(f"Left out {_name(point)}: {error}")
        row = {name: getattr(point, name, np.nan) for name in (*COLUMNS[:6], "budget")} | {"problem": str(error)}
        return SettingScores([dict.fromkeys([*COLUMNS, "aimed_rate"], np.nan) | row])
    for seed, problem in fitted.problems.items():
        say(f"Left out {_name(point)}, seed {seed}: it {problem}.")
    tracker, lines = fitted.tracker, []
    if tracker.params and models:
        tracker.save(models / _name(point))
    devel = [tracker.predict(recording.features, warn=False) for recording in corpus.devel if tracker.params]
    if devel and gate_of(point.cell) == "skip":
        lines = plots.lines(corpus.devel[0], devel[0], point.targets, f"{point.modality}: ")
    scored = result_rows(fitted, corpus, devel, data_name(point))
    return SettingScores(scored.rows, scored.seeds, scored.ridge, lines)
