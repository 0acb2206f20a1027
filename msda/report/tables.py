"""The report's tables. Scores are percentages."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from common.numerics.bootstrap import interval
from common.report.comparisons import with_minus
from common.report.page import mean_and_deviation
from msda.evaluation.scoring import Trial, chance_ua, recalls
from msda.report.published import TABLES, published

_CONTROL = "msda_lambda0"
_MEAN = {"source": "mean", "target": ""}


def score_tables(trials: Sequence[Trial], taught: bool = False) -> dict[str, pd.DataFrame]:
    """The paper's tables whose methods all ran, and one for any other methods. The targets have labels.

    Networks that were `taught` copy the teacher whatever their wiring, so they fill none of the paper's tables.
    """
    methods = list(trials[0].attempts)
    groups = {title: list(own) for title, own in TABLES.items() if set(own) <= set(methods) and not taught}
    for own in groups.values():
        if "hybrid_no_d" in own and _CONTROL in methods:
            own.insert(-1, _CONTROL)
    others = [name for name in methods if name != "linear" and all(name not in own for own in groups.values())]
    if others or not groups:
        groups["Other methods" if groups else "Scores"] = others
    tables = {title: _comparison(trials, ["linear", *own], ("wa", "ua")) for title, own in groups.items()}
    overview = {"UA of every method": _comparison(trials, methods, ("ua",))} if len(tables) > 1 else {}
    overview["Macro F1"] = _comparison(trials, methods, ("f1",))
    tables |= overview | {"Intervals": _intervals(trials, methods), "Recall by class": _recalls(trials)}
    if trials[0].pair.folds is None:
        return tables
    return {title: table.drop(columns="target").rename(columns={"source": "corpus"}) for title, table in tables.items()}


def predicted_classes(trials: Sequence[Trial]) -> pd.DataFrame:
    rows = []
    for trial in trials:
        for method, attempt in trial.attempts.items():
            if attempt.seeds:
                counts = Counter(attempt.probabilities.argmax(axis=1).tolist())
                by_class = {f"{name} clips": str(counts[i]) for i, name in enumerate(trial.pair.classes)}
                rows.append(trial.names | {"method": method} | by_class)
    return pd.DataFrame(rows)


def _comparison(trials: Sequence[Trial], methods: Sequence[str], metrics: Sequence[str]) -> pd.DataFrame:
    """A row for each pair, one for the paper's figures where it has that pair, and one for the mean."""
    columns = {f"{m} {metric.upper()}" if len(metrics) > 1 else m: (m, metric) for m in methods for metric in metrics}

    def row(names: dict[str, str], own: Sequence[Trial]) -> dict[str, str]:
        chance = f"{100 * chance_ua(own):.1f}"
        return names | {"figures": "this run", "chance": chance} | {c: _cell(own, *key) for c, key in columns.items()}

    rows = []
    for trial in trials:
        rows.append(row(trial.names, [trial]))
        figures = published(trial.pair)
        if cells := {column: f"{figures[key]:.2f}" for column, key in columns.items() if key in figures}:
            rows.append(trial.names | {"figures": "the paper's"} | cells)
    table = pd.DataFrame([*rows, row(_MEAN, trials)] if len(trials) > 1 else rows)
    return table if len(rows) > len(trials) else table.drop(columns="figures")


def _cell(trials: Sequence[Trial], method: str, metric: str) -> str:
    """Each seed's mean over `trials`, then the mean and deviation of the seeds that never diverged."""
    by_seed = pd.DataFrame([trial.scores(method, metric) for trial in trials]).dropna(axis=1).mean()
    attempt = trials[0].attempts[method]
    seeds = len(attempt.seeds) + len(attempt.problems)
    if by_seed.empty:
        return "diverged"
    return mean_and_deviation(by_seed, 1, 100) + f" ({len(by_seed)} of {seeds} seeds)" * (len(by_seed) < seeds)


def _intervals(trials: Sequence[Trial], methods: Sequence[str]) -> pd.DataFrame:
    draws = [{name: trial.draws(name) for name in methods if trial.attempts[name].seeds} for trial in trials]

    def row(method: str, own: Sequence[int]) -> dict[str, Any]:
        def estimate(name: str, metric: str) -> float:
            return float(np.mean([np.mean(list(trials[i].scores(name, metric).values())) for i in own]))

        (ua, wa), (linear, _) = (np.mean([draws[i][name] for i in own], axis=0).T for name in (method, "linear"))
        gain = _with_interval(estimate(method, "ua") - estimate("linear", "ua"), ua - linear)
        return {
            "method": method,
            "UA": _with_interval(estimate(method, "ua"), ua),
            "WA": _with_interval(estimate(method, "wa"), wa),
            "UA less linear's": "" if method == "linear" else gain,
        }

    rows = [trial.names | row(method, [i]) for i, trial in enumerate(trials) for method in draws[i]]
    everywhere = [method for method in methods if len(trials) > 1 and all(method in own for own in draws)]
    return pd.DataFrame([*rows, *(_MEAN | row(method, range(len(trials))) for method in everywhere)])


def _with_interval(estimate: float, draws: np.ndarray) -> str:
    low, high = interval(draws)
    text = f"{100 * estimate:.1f}" + ("" if np.isnan(low) else f" [{100 * low:.1f}, {100 * high:.1f}]")
    return with_minus(text)


def _recalls(trials: Sequence[Trial]) -> pd.DataFrame:
    rows = []
    for trial in trials:
        for method in (name for name, attempt in trial.attempts.items() if attempt.seeds):
            shares = zip(trial.pair.classes, recalls(trial.confusions(method).sum(axis=0)), strict=True)
            cells = {f"{name} recall": f"{100 * share:.1f}" for name, share in shares if not np.isnan(share)}
            rows.append(trial.names | {"method": method} | cells)
    return pd.DataFrame(rows)
