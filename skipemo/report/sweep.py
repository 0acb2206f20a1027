"""The tables and figures of a sweep, numbered as in the paper."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from common.numerics.bootstrap import interval
from common.report.comparisons import with_minus
from common.report.page import Page, mean_and_deviation
from skipemo.corpora import Corpus
from skipemo.nn.names import CONTROLS, gate_of, plain_cell
from skipemo.report import contests, plots
from skipemo.report.comparisons import cautions, method_note, side_by_side
from skipemo.report.setting_scores import SETTING, SettingScores

_NUMBERS = {"lstm": "Table 1", "skip_lstm": "Table 2"}
_PICKED = "at the window that is best on the development labels, as in the paper, so optimistic"
_FAMILIES = "Holm's correction is over the pairs of one modality and target, on the whole grid or at one update rate."
# The paper's Table 4, on AVEC 2017's development set.
_PUBLISHED = pd.DataFrame(
    [(0.344, 0.466, 0.351, 0.400), (0.526, 0.623, 0.447, 0.708), (0.531, 0.622, 0.469, 0.736)],
    [f"{who} (published)" for who in ("Ringeval et al.", "Chen et al.", "Huang, Liu and Tao")],
    [f"{target}, {modality}" for target in ("arousal", "valence") for modality in ("audio", "visual")],
)


def overview(results: pd.DataFrame) -> pd.DataFrame:
    """Each cell's and context's CCC, averaged over the seeds and windows, which picks nothing."""
    rows = results[results["seed"] != "ensemble"].drop_duplicates([*SETTING, "seed"])
    gates = rows["cell"].map(gate_of)
    rows = rows[~gates.isin(CONTROLS) | ~gates.eq("skip").any()]
    rows = rows.assign(column=rows["target"].astype(str) + ", " + rows["modality"].astype(str))
    scores = rows.groupby(["cell", "context", "column"], sort=False)["ccc"].mean().unstack(sort=False)
    ridge = rows.groupby("column")["ridge_ccc"].first().to_frame(("ridge", rows["context"].iloc[0])).T
    return pd.concat([scores, ridge]).rename_axis(["cell", "context"]).reset_index()


def sweep_page(
    title: str,
    cells: Sequence[str],
    seeds: int,
    corpora: Mapping[tuple[str, str], Corpus],
    settings: Sequence[SettingScores],
) -> Page:
    scored = [one for one in settings if not np.isnan(one.mean())]
    grid = [one for one in _firsts(scored, *SETTING) if one.key("cell")[0] in cells]
    best = _firsts(sorted(grid, key=lambda one: -one.mean()), *SETTING[:4])
    best = [one for one in grid if any(one is other for other in best)]
    curve = [one for one in scored if one.key("context", "window") == settings[0].key("context", "window")]
    results, standings = _rows(settings), contests.over_the_grid(grid)

    tables = {}
    for cell in cells:
        own = [one for one in best if one.key("cell") == (cell,)]
        tables[f"{_NUMBERS.get(cell, cell)}: CCC of {cell}, {_PICKED}"] = _by_context(own, _ccc_and_window)
    if skipping := [one for one in best if gate_of(*one.key("cell")) == "skip"]:
        tables["Table 3: update rates in %, at those windows"] = _by_context(
            skipping, lambda one: mean_and_deviation(one.values("update_rate"), digits=1, scale=100)
        )
    if any(corpus.layout == "AVEC 2017" for corpus in corpora.values()):
        tables["Table 4: beside the published figures; ours is the best of the tables above"] = _table_4(best, corpora)
    tables["Means over all windows: nothing is picked here"] = overview(results)
    tables["Intervals: at the picked windows, and the gain over the plain cell at the same window"] = _intervals(
        best, grid
    )
    tables["Paired tests"] = contests.tests_table(standings, curve)
    if len(_firsts(curve, "modality", "target", "cell")) < len(curve) or len(grid) < len(scored):
        tables["Update rates: budgets, aims and controls, on the first context"] = _by_rate(curve)
    tables["Problems: these have no score"] = results.loc[results["problem"] != "", [*SETTING, "seed", "problem"]]

    figures = {"Cells side by side": side_by_side(standings)} if standings else {}
    if any(one.key("context") != ("original",) for one in grid):
        figures["Figure 3: CCC against window"] = plots.ccc_by_window(_rows(grid))
    if shown := _firsts([one for one in grid if one.lines], "modality", "target"):
        figures["Figure 4: truth, prediction and updated frames"] = plots.tracks(
            [plots.Line(*line) for one in shown for line in one.lines]
        )
    if any(one.lines for one in curve):
        figures["CCC against update rate"] = plots.ccc_by_update_rate(_rows(curve))
    notes = [f"{target}: {corpus.summary()}" for (_, target), corpus in corpora.items()]
    notes += dict.fromkeys(remark for corpus in corpora.values() for remark in corpus.remarks())
    notes += [
        f"Scores are over all development recordings, as mean ± deviation over {seeds} seeds.",
        f"{method_note('recordings')} {_FAMILIES}",
    ]
    answer = [*contests.answer(standings), *cautions(list(corpora.values()))]
    answer += [f"Models without a score: {failed}."] if (failed := results["problem"].ne("").sum()) else []
    notes = [note for note in notes if note not in answer]
    return Page(title, notes, {name: table for name, table in tables.items() if len(table)}, figures, answer)


def _firsts(settings: Sequence[SettingScores], *names: str) -> list[SettingScores]:
    """The first with each combination of `names`."""
    firsts: dict[tuple, SettingScores] = {}
    for one in settings:
        firsts.setdefault(one.key(*names), one)
    return list(firsts.values())


def _rows(settings: Sequence[SettingScores]) -> pd.DataFrame:
    return pd.DataFrame([row for one in settings for row in one.rows if row["seed"] != "ensemble"])


def _ccc_and_window(one: SettingScores) -> str:
    context, window = one.key("context", "window")
    return mean_and_deviation(one.values("ccc")) + f" (window {window})" * (context != "original")


def _by_context(settings: Sequence[SettingScores], text: Callable[[SettingScores], str]) -> pd.DataFrame:
    rows: dict[tuple, dict[str, str]] = {}
    for one in settings:
        cell, context = one.key("cell", "context")
        rows.setdefault((cell, context), {"cell": cell, "context": context})[one.data] = text(one)
    table = pd.DataFrame(rows.values())
    return table.drop(columns="cell") if len(table) and table["cell"].nunique() == 1 else table


def _table_4(best: Sequence[SettingScores], corpora: Mapping[tuple[str, str], Corpus]) -> pd.DataFrame:
    winners = _firsts(sorted(best, key=lambda one: -one.mean()), "modality", "target")
    folders = {key: " + ".join(m.folder for m in corpus.modalities) for key, corpus in corpora.items()}
    ours = {
        "This run": {one.data: mean_and_deviation(one.values("ccc")) for one in winners},
        "This run's features": {one.data: folders[one.key("modality", "target")] for one in winners},
        "The paper's features": {name: "OpenFace" if "visual" in name else "eGeMAPS over 4 s" for name in _PUBLISHED},
    }
    return pd.concat([_PUBLISHED, pd.DataFrame(ours).T]).rename_axis("method").reset_index()


def _span(draws: Any) -> str:
    low, high = interval(draws)
    return "" if np.isnan(low) else with_minus(f"{low:.3f} to {high:.3f}")


def _intervals(best: Sequence[SettingScores], grid: Sequence[SettingScores]) -> pd.DataFrame:
    by_setting, rows = {one.key(*SETTING): one for one in grid}, []
    for one in best:
        modality, target, cell, context, window = key = one.key(*SETTING)
        row = dict(zip(SETTING, key, strict=True))
        row |= {"ccc": one.mean(), "95%": _span(one.standing.draws), "ridge": one.mean("ridge_ccc")}
        if gate_of(cell) and (plain := by_setting.get((modality, target, plain_cell(cell), context, window))):
            row |= {
                "gain": one.mean() - plain.mean(),
                "95% of the gain": _span(np.subtract(one.standing.draws, plain.standing.draws)),
            }
        rows.append(row)
    return pd.DataFrame(rows)


def _by_rate(curve: Sequence[SettingScores]) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "data": one.data,
            "cell": one.key("cell")[0],
            "budget": f"{one.key('budget')[0]:g}",
            "aimed rate": one.key("aimed_rate")[0],
            "update rate": one.mean("update_rate"),
            "ccc": mean_and_deviation(one.values("ccc")),
            "95%": _span(one.standing.draws),
        }
        for one in curve
    )
    return table.sort_values(["data", "update rate"], ascending=[True, False], kind="stable")
