"""The cells of a sweep against one another, on settings that no label picked."""

from collections.abc import Mapping, Sequence

import pandas as pd

from common.report.comparisons import doubts, paired_table
from skipemo.evaluation.scoring import mean_standing
from skipemo.nn.names import CONTROLS, gate_of, plain_cell
from skipemo.report.comparisons import Standings, beside_ridge, in_words, tests_of
from skipemo.report.setting_scores import SettingScores


def over_the_grid(grid: Sequence[SettingScores]) -> dict[str, Standings]:
    """For each modality and target, each cell's mean over the contexts and windows at which every cell has a score."""
    views: dict[str, dict[str, dict[tuple, SettingScores]]] = {}
    for one in grid:
        views.setdefault(one.data, {}).setdefault(one.key("cell")[0], {})[one.key("context", "window")] = one
    contests = {}
    for data, cells in views.items():
        first = next(iter(cells.values()))
        if shared := [view for view in first if all(view in own for own in cells.values())]:
            means = {cell: mean_standing([own[view].standing for view in shared]) for cell, own in cells.items()}
            ridges = [ridge for view in shared if (ridge := first[view].ridge)]
            contests[data] = beside_ridge(means, mean_standing(ridges) if ridges else None)
    return contests


def at_matched_rates(curve: Sequence[SettingScores]) -> list[tuple[str, str, Standings]]:
    """Each skip cell's setting beside its controls, with its data and its rate."""
    by_aim = {(one.data, *one.key("cell", "aimed_rate")): one for one in curve}
    contests: list[tuple[str, str, Standings]] = []
    for one in (one for one in curve if gate_of(*one.key("cell")) == "skip"):
        (cell,) = one.key("cell")
        keys = [(one.data, f"{control}_{plain_cell(cell)}", one.rate_to_match) for control in CONTROLS]
        if controls := {key[1]: by_aim[key].standing for key in keys if key in by_aim}:
            contests.append((one.data, f"update rate {one.rate_to_match:g}", controls | {cell: one.standing}))
    return contests


def tests_table(contests: Mapping[str, Standings], curve: Sequence[SettingScores]) -> pd.DataFrame:
    """Holm's correction is within each contest."""
    families = [(data, "whole grid", own) for data, own in contests.items() if len(own) > 1] + at_matched_rates(curve)
    tables = [
        pd.DataFrame({"data": data, "over": over} | dict(paired_table(tests_of(own), "recordings", "CCC", 3).items()))
        for data, over, own in families
    ]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def answer(contests: Mapping[str, Standings]) -> list[str]:
    """For each modality and target, the best two cells and ridge."""
    if not contests:
        return ["No context and window has a score for every cell, so the cells are not compared."]
    lines = []
    for data, standings in contests.items():
        cells = sorted((name for name in standings if name != "ridge"), key=lambda name: -standings[name].ccc)
        lines.append(f"For {data}: {in_words(standings, [*cells[:2], *standings.keys() - cells], 'recordings')}")
    fewest = min(len(one.by_group) for standings in contests.values() for one in standings.values())
    lines.append("Each score is a mean over the seeds, contexts and windows, so no label picked a setting.")
    return [*lines, *doubts(fewest, "recordings")]
