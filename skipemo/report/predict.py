"""A page with each recording's predictions over time."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from common.report.page import Page, literal, new_figure, shared_legend

_MOST_TIMELINES = 40


def prediction_page(table: pd.DataFrame, targets: Sequence[str]) -> Page:
    """From the rows of `predict`."""
    timed = table["time"].notna()
    recordings, values = table[timed].groupby("recording", sort=False), table[list(targets)][timed].to_numpy()
    means = recordings[[*targets, *table.columns.intersection(["speech"])]].mean().astype(float)
    if "problem" in table and (problems := recordings["problem"].first().fillna("")).any():
        means["problem"] = problems
    drawn = list(recordings)[:_MOST_TIMELINES]
    figures = {str(name): _timeline(rows, targets, (values.min(), values.max())) for name, rows in drawn}
    notes = [
        "These are a model's estimates, on the scale of its training ratings.",
        *(f"No prediction: {problem}" for problem in table[~timed].get("problem", ())),
        *[f"The first {len(figures)} of {len(means)} recordings are drawn."] * (len(means) > len(figures)),
    ]
    summary = means.rename(columns={"speech": "share with speech"}).reset_index()
    return Page("Predicted " + " and ".join(targets), notes, {"Means": summary}, figures)


def _timeline(rows: pd.DataFrame, targets: Sequence[str], extremes: tuple[float, float]) -> Figure:
    """Every axis spans the same `extremes`, or a steady recording would seem to swing as much as any."""
    figure, (axis,) = new_figure(height=2.3)
    for target in targets:
        axis.plot(rows["time"], rows[target], linewidth=1, label=literal(target))
    axis.update_datalim([(rows["time"].iloc[0], value) for value in extremes])
    if "speech" in rows:
        shade = {"color": "0.9", "linewidth": 0, "label": "no speech", "transform": axis.get_xaxis_transform()}
        axis.fill_between(rows["time"], 0, 1 - rows["speech"].astype(float), step="post", **shade)  # type: ignore[arg-type]
    axis.set(xlabel="Time (s)", ylabel="Rating", xmargin=0)
    shared_legend(figure, [axis])
    return figure
