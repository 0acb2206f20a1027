"""The figures of `train`, `sweep` and `bench`."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import ArrayLike, Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from common.report.page import colour, line_style, panels, shared_legend, short
from skipemo.corpora.recording import Recording
from skipemo.inputs import CONTEXTS
from skipemo.tracker import Track

_MOST_FRAMES_SHOWN = 600


def learning_curves(history: pd.DataFrame) -> Figure:
    titles = {"loss": "Training loss", "update_rate": "Update rate in training", "devel_ccc": "Development CCC"}
    titles = {column: title for column, title in titles.items() if history[column].notna().any()}
    figure, axes = panels(len(titles), 1, 1.3, margin=0.4, sharex=True)
    for axis, (column, title) in zip(axes, titles.items(), strict=True):
        for _, rows in history.groupby("seed"):
            axis.plot(rows["epoch"], rows[column], linewidth=1, marker="." if len(rows) < 5 else None)
        axis.set_title(title, fontsize="medium")
    axes[-1].set_xlabel("Epoch; a line for each seed")
    axes[-1].locator_params("x", integer=True, min_n_ticks=1)
    axes[1].set_ylim(0, 1.05)
    return figure


class Line(NamedTuple):
    """One target of one recording, by the first seed. `truth` is NaN where there is no label."""

    title: str
    times: Float[ArrayLike, " frames"]
    truth: Float[ArrayLike, " frames"]
    prediction: Float[ArrayLike, " frames"]
    updated: Float[ArrayLike, " frames"]


def lines(recording: Recording, track: Track, targets: Sequence[str], prefix: str = "") -> list[Line]:
    """The start of the recording: more frames than these could not be told apart."""
    shown, period = slice(_MOST_FRAMES_SHOWN), np.ptp(recording.times[:2])
    truth = np.broadcast_to(recording.frame_labels(period), track.values[0].shape)
    times, updated = recording.times[shown], track.updated[0, shown]
    return [
        Line(f"{prefix}{target} of {recording.name}", times, truth[shown, i], track.values[0, shown, i], updated)
        for i, target in enumerate(targets)
    ]


def tracks(shown: Sequence[Line]) -> Figure:
    """The paper's Figure 4: truth, prediction, and the frames that updated."""
    figure, axes = panels(len(shown), 1, 1.5, margin=0.6)
    for axis, line in zip(axes, shown, strict=True):
        times, truth, prediction, updated = map(np.asarray, line[1:])
        axis.plot(times, truth, color=colour(5), linewidth=1.6, label="Truth")
        axis.plot(times, prediction, color="black", linewidth=0.8, label="First seed")
        axis.plot(times[updated > 0], prediction[updated > 0], ".", color=colour(1), markersize=1.5, label="Updated")
        axis.set_title(f"{short(line.title, 30)} ({updated.mean():.0%} updated)", fontsize="medium")
    axes[-1].set_xlabel("Time (s)")
    shared_legend(figure, axes, markerscale=4)
    return figure


def ccc_by_window(grid: pd.DataFrame) -> Figure:
    """The paper's Figure 3: a panel for each modality, target and cell. Bars are one deviation over the seeds."""
    parts, cells = list(grid.groupby(["modality", "target"], sort=False)), grid["cell"].unique()
    across = 1 if len(cells) % 2 else 2  # so that no row, which shares its scale, mixes two targets
    figure, axes = panels(len(parts) * len(cells), across, 2.0, margin=0.6, sharey="row")
    windows = sorted(grid["window"][grid["context"] != "original"].unique())
    for axis, (((modality, target), panel), cell) in zip(axes, itertools.product(parts, cells), strict=True):
        for context, rows in panel[panel["cell"] == cell].groupby("context", sort=False):
            scores = rows.groupby("window")["ccc"].agg(["mean", "std"])
            style = line_style(CONTEXTS.index(context), context)
            if context == "original":
                mean, deviation = scores.iloc[0]
                spread = np.nan_to_num(deviation)
                axis.axhline(mean, color=style["color"], label=context)
                axis.axhspan(mean - spread, mean + spread, color=style["color"], alpha=0.1)
            else:
                axis.errorbar(scores.index, scores["mean"], scores["std"], capsize=2, **style)
        axis.set_xscale("log")
        axis.set_title(f"{short(cell)}\n{short(f'{target}, {modality}', 20)}", fontsize="medium")
        _label_ticks(axis, windows)
    figure.supxlabel("Window (frames)", fontsize="medium")
    figure.supylabel("CCC", fontsize="medium")
    shared_legend(figure, axes)
    return figure


def ccc_by_update_rate(curve: pd.DataFrame) -> Figure:
    """Each cell's settings, by the share of steps that they updated on. Bars are one deviation over the seeds."""
    parts, cells = list(curve.groupby(["modality", "target"], sort=False)), list(curve["cell"].unique())
    figure, axes = panels(len(parts), 1, 2.2, margin=0.6)
    for axis, ((modality, target), panel) in zip(axes, parts, strict=True):
        for cell, rows in panel.groupby("cell", sort=False):
            points = rows.groupby(["budget", "aimed_rate"], dropna=False)[["update_rate", "ccc"]]
            mean, deviation = points.mean().sort_values("update_rate").align(points.std(), join="left")
            style = line_style(cells.index(cell), cell)
            axis.errorbar(
                mean["update_rate"], mean["ccc"], deviation["ccc"], deviation["update_rate"], capsize=2, **style
            )
        axis.axhline(panel["ridge_ccc"].iloc[0], color="grey", linestyle=":", label="ridge")
        axis.set(xlabel="Update rate", ylabel="CCC", xlim=(0, 1.05))
        axis.set_title(short(f"{target}, {modality}", 32), fontsize="medium")
    shared_legend(figure, axes)
    return figure


def _label_ticks(axis: Axes, ticks: Sequence[float]) -> None:
    axis.set_xticks(ticks, [f"{tick:g}" for tick in ticks], rotation=90 if len(ticks) > 4 else 0)
    axis.set_xticks([], minor=True)


def engine_times(results: pd.DataFrame, axes_varied: Sequence[str], measure: str, label: str) -> Figure:
    """`measure` against each setting that the benchmark varied. Bars span the quartiles, where there are repeats."""
    figure, axes = panels(len(axes_varied), 2, 2.1, margin=0.5, sharey=True)
    for axis, name in zip(axes, axes_varied, strict=True):
        rows = results[results["varied"].isin([name, "base"])].sort_values(name)
        for index, engine in enumerate(results["engine"].unique()):
            line = rows[rows["engine"] == engine]
            axis.plot(line[name], line[measure], **line_style(index, engine))
            if f"{measure}_q1" in line:
                axis.vlines(line[name], line[f"{measure}_q1"], line[f"{measure}_q3"], color=colour(index))
        axis.set(xscale="log", yscale="log", xlabel=name.replace("_", " "))
        _label_ticks(axis, rows[name].unique())
    figure.supylabel(label, fontsize="medium")
    shared_legend(figure, axes)
    return figure
