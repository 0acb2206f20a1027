"""A page with each recording's predictions over time."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from common.report.page import Page, literal, new_figure, shared_legend

_MOST_TIMELINES = 40


def prediction_page(table: pd.DataFrame, targets: Sequence[str]) -> Page:
    """From the rows of `predict`."""
    recordings = table.dropna(subset="time").groupby("recording", sort=False)
    means = recordings[[*targets, *table.columns.intersection(["speech"])]].mean().astype(float).reset_index()
    figures = {str(name): _timeline(rows, targets) for name, rows in list(recordings)[:_MOST_TIMELINES]}
    unusable = table[table["time"].isna()].get("problem", ())
    notes = [f"No prediction: {problem}" for problem in unusable]
    more = [f"The first {len(figures)} of {len(means)} recordings are drawn."] * (len(means) > len(figures))
    return Page("Predicted " + " and ".join(targets), [*notes, *more], {"Means": means}, figures)


def _timeline(rows: pd.DataFrame, targets: Sequence[str]) -> Figure:
    figure, (axis,) = new_figure(height=2.3)
    for target in targets:
        axis.plot(rows["time"], rows[target], linewidth=1, label=literal(target))
    if "speech" in rows:
        shade = {"color": "0.9", "linewidth": 0, "label": "no speech", "transform": axis.get_xaxis_transform()}
        axis.fill_between(rows["time"], 0, 1, where=rows["speech"] == 0, **shade)  # type: ignore[arg-type]
    axis.set(xlabel="Time (s)")
    shared_legend(figure, [axis])
    return figure
