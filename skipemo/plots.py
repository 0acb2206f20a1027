"""The figures of a training run."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from common.report import literal, new_figure
from skipemo.corpora.recording import Recording
from skipemo.tracker import Track


def learning_curves(history: pd.DataFrame) -> Figure:
    titles = {"loss": "Training loss", "update_rate": "Update rate in training", "devel_ccc": "Development CCC"}
    figure, axes = new_figure(columns=len(titles))
    for axis, (column, title) in zip(axes, titles.items(), strict=True):
        for _, rows in history.groupby("seed"):
            axis.plot(rows["epoch"], rows[column], linewidth=1, marker="." if len(rows) < 5 else None)
        axis.set(title=title, xlabel="Epoch")
    axes[1].set_ylim(0, 1.05)
    return figure


def tracks(recordings: Sequence[Recording], results: Sequence[Track], target: str, most: int = 3) -> Figure:
    """The paper's Figure 4: truth, the first seed's prediction, and the frames at which it updated."""
    figure, axes = new_figure(rows=min(most, len(recordings)), height=2.3)
    for axis, recording, track in zip(axes, recordings, results, strict=False):
        if recording.labels is not None:
            axis.plot(recording.label_times, recording.labels, color="tab:blue", linewidth=1.2, label="Truth")
        axis.plot(recording.times, track.values[0], color="black", linewidth=0.8, label="Prediction, first seed")
        updated = track.updated[0] > 0
        axis.plot(
            recording.times[updated], track.values[0][updated], ".", color="tab:red", markersize=2, label="Updated"
        )
        axis.set(title=literal(recording.name), ylabel=literal(target))
    axes[-1].set_xlabel("Time (s)")
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False, markerscale=4
    )
    return figure


def engine_times(results: pd.DataFrame, axes_varied: Sequence[str], measure: str, label: str) -> Figure:
    """`measure` against each setting that the benchmark varied. Bars span the quartiles, where there are repeats."""
    figure, axes = new_figure(columns=len(axes_varied), height=3.2, sharey=True)
    for axis, name in zip(axes, axes_varied, strict=True):
        rows = results[results["varied"].isin([name, "base"])].sort_values(name)
        for color, engine in enumerate(results["engine"].unique()):
            line = rows[rows["engine"] == engine]
            axis.plot(line[name], line[measure], ".-", color=f"C{color}", label=engine)
            if f"{measure}_q1" in line:
                axis.vlines(line[name], line[f"{measure}_q1"], line[f"{measure}_q3"], color=f"C{color}")
        axis.set(xscale="log", yscale="log", xlabel=name.replace("_", " "))
        ticks = rows[name].unique()
        axis.set_xticks(ticks, [f"{tick:g}" for tick in ticks], rotation=90)
        axis.set_xticks([], minor=True)
    axes[0].set_ylabel(label)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False)
    return figure
