"""Methods side by side, for any score: with intervals, group by group, and by paired tests."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from jaxtyping import Float
from matplotlib.figure import Figure

from common.numerics.bootstrap import interval
from common.report.page import colour, panels, short

Estimates = Mapping[str, tuple[float, Float[np.ndarray, " draws"]]]  # each method's score, and its bootstrap's draws

_FEW_GROUPS = 10
_TOO_FEW_GROUPS = 6  # with fewer, even winning in every group has p above 0.05


def intervals(titled: Mapping[str, Estimates], label: str, chance: float, best: float) -> Figure:
    """A panel for each title. The axes run from `chance` to the `best` that there is, so small gaps look small."""
    methods = list(dict.fromkeys(name for estimates in titled.values() for name in estimates))
    figure, axes = panels(len(titled), 1, 0.3 + 0.25 * (len(methods) + any(titled)), margin=0.4, sharex=True)
    for axis, (title, estimates) in zip(axes, titled.items(), strict=True):
        for row, (name, (score, draws)) in enumerate(estimates.items()):
            axis.plot(interval(draws), [row, row], "|-", color=colour(methods.index(name)), linewidth=2)
            axis.plot(score, row, "o", color=colour(methods.index(name)), markersize=5)
        axis.axvline(chance, color="grey", linestyle=":")
        axis.plot([chance, best], [0, 0], linestyle="")
        axis.set_yticks(range(len(estimates)), map(short, estimates))
        axis.set_ylim(len(estimates) - 0.5, -0.5)
        axis.set_title(short(title, 32), fontsize="medium")
    figure.supxlabel(f"{label}, with 95% interval; chance is dotted", fontsize="medium")
    return figure


def by_group(scores: pd.DataFrame, label: str) -> Figure:
    """A grey line for each row of `scores`, through its score by each method."""
    figure, (axis,) = panels(1, 1, 0.9 + 0.45 * scores.shape[1])
    axis.plot(scores.to_numpy().T, range(scores.shape[1]), color="0.85", linewidth=0.6)
    for row, name in enumerate(scores):
        axis.plot(scores[name], np.full(len(scores), row), "o", color=colour(row), markersize=4, alpha=0.7)
    axis.set_yticks(range(scores.shape[1]), map(short, scores))
    axis.set(xlabel=label, ylim=(scores.shape[1] - 0.5, -0.5))
    return figure


def paired_table(tests: pd.DataFrame, groups: str, score: str, digits: int) -> pd.DataFrame:
    """`paired_tests` for a reader. `groups` says what they are, such as speakers."""
    return pd.DataFrame(
        {
            "method": tests["first"],
            "against": tests["second"],
            groups: tests["groups"],
            f"{score} gain": [with_minus(f"{gain:.{digits}f}") for gain in tests["difference"]],
            "p": tests["p"].map("{:.2g}".format),
            "p after Holm": tests["holm"].map("{:.2g}".format),
        }
    )


def with_minus(numbers: str) -> str:
    """A spreadsheet takes a leading hyphen for a formula."""
    return numbers.replace("-", "\N{MINUS SIGN}")


def with_interval(text: str, draws: Float[np.ndarray, " draws"], digits: int) -> str:
    low, high = interval(draws)
    return text if np.isnan(low) else f"{text} (95% interval {low:.{digits}f} to {high:.{digits}f})"


def verdict(corrected: float) -> str:
    return f"{'holds' if corrected < 0.05 else 'could be chance'} (corrected p = {corrected:.2g})"


def doubts(count: int, groups: str) -> list[str]:
    """What a reader must know if there are only `count` independent `groups`."""
    if count < 2:
        return [f"It takes two or more {groups} to say how far that holds."]
    powerless = ", and no test can find a difference" * (count < _TOO_FEW_GROUPS)
    return [f"With only {count} {groups}, the intervals are too narrow{powerless}."] * (count < _FEW_GROUPS)
