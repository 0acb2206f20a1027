"""The report's figures. Each is as wide as a paper's column, with a line or a panel for each method."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from common.numerics.scaling import fit_scaler
from common.report.page import colour, line_style, panels, shared_legend, short
from msda.evaluation.attempt import projected, shown
from msda.evaluation.pairs import labels_of
from msda.evaluation.scoring import Trial, mean_ua

_SIDES = ("0.15", colour(5))  # the source's colour and the target's
_FEWEST_IN_A_BIN = 5


def reliability(trials: Sequence[Trial]) -> Figure:
    """Accuracy against the top probability, in ten equal bins over all targets. A bin of few clips is left out."""
    figure, (axis,) = panels(1, 1, 3.8)
    for row, method in enumerate(mean_ua(trials)):
        parts = [trial.scored_probabilities(method) for trial in trials]
        clips = pd.concat(pd.DataFrame({"sure": p.max(axis=1), "right": p.argmax(axis=1) == gold}) for p, gold in parts)
        bins = clips.groupby(np.minimum(10 * clips["sure"], 9).astype(int).to_numpy())
        means = bins.mean()[bins.size() >= _FEWEST_IN_A_BIN]
        axis.plot(means["sure"], means["right"], **line_style(row, method))
    axis.plot((0, 1), (0, 1), color="grey", linestyle=":")
    axis.set(xlabel="Stated probability", ylabel="Share that is right", xlim=(0, 1.02), ylim=(0, 1.02))
    shared_legend(figure, [axis])
    return figure


def heat_map(trials: Sequence[Trial]) -> Figure:
    """The seeds' mean UA, for labelled targets."""
    sources = list(dict.fromkeys(trial.pair.source.name for trial in trials))
    targets = {trial.pair.target.name for trial in trials}
    columns = [name for name in sources if name in targets] + sorted(targets - set(sources))
    maps = {method: np.full((len(sources), len(columns)), np.nan) for method in trials[0].attempts}
    for trial in trials:
        place = sources.index(trial.pair.source.name), columns.index(trial.pair.target.name)
        for method in maps:
            maps[method][place] = 100 * np.mean(list(trial.scores(method, "ua").values()) or np.nan)
    figure, axes = _grids(len(maps), len(sources), len(columns), digits=4)
    chance = min(100 / len(trial.pair.classes) for trial in trials)
    best = max(chance + 1, np.nanmax(list(maps.values())))
    for axis, (method, values) in zip(axes, maps.items(), strict=True):
        _grid(axis, values, (values - chance) / (best - chance), sources, columns, ".1f")
        axis.set_title(short(method), fontsize="medium")
    _label(axes, "Target", "Source", Normalize(chance, best), "UA in %")
    return figure


def confusions(trial: Trial) -> Figure:
    """Clips, averaged over the seeds. The shade is the share of the true class."""
    methods, classes = [name for name, attempt in trial.attempts.items() if attempt.seeds], trial.pair.classes
    figure, axes = _grids(len(methods), len(classes), len(classes), digits=3)
    for axis, method in zip(axes, methods, strict=True):
        counts = trial.confusions(method).sum(axis=0)
        _grid(axis, counts, counts / np.maximum(counts.sum(axis=1, keepdims=True), 1), classes, classes, ".0f")
        axis.set_title(short(method), fontsize="medium")
    _label(axes, "Predicted", "True", Normalize(0, 100), "% of the true class")
    return figure


def training(histories: Mapping[str, Mapping[str, Sequence[float]]]) -> Figure:
    titles = {"emotion_loss": "Emotion loss", "lambda": "Lambda"} | {
        key: f"{key.removesuffix('_accuracy').title()} discriminator\naccuracy"
        for key in sorted({key for history in histories.values() for key in history if key.endswith("_accuracy")})
    }
    figure, axes = panels(len(titles), 2, 1.9, margin=0.6)
    colours = {method: colour(index) for index, method in enumerate(reversed(list(histories)))}
    for axis, (key, title) in zip(axes, titles.items(), strict=True):
        for method, values in ((method, history[key]) for method, history in histories.items() if key in history):
            axis.plot(range(1, len(values) + 1), values, color=colours[method], marker="." if len(values) < 5 else None)
        axis.set_title(title, fontsize="medium")
        axis.set(xlabel="Epoch")
        axis.locator_params("x", integer=True, nbins=4, min_n_ticks=1)
        if key.endswith("_accuracy"):
            axis.axhline(0.5, color="grey", linewidth=0.6, linestyle="--")
            axis.set(ylim=(0, 1.02))
    _legend(figure, colours)
    return figure


def embeddings(trial: Trial) -> Figure:
    """Each view twice: by corpus, and beside that by emotion."""
    pair = trial.pair
    source, target = (corpus.features[shown(corpus), 0].mean(axis=1) for corpus in (pair.source, pair.target))
    together = fit_scaler([source, target])
    views = {
        "Before": projected(together(source), together(target)),
        "Each side scaled": projected(fit_scaler([source])(source), fit_scaler([target])(target)),
        **{f"After {name}": attempt.points for name, attempt in trial.attempts.items() if attempt.points is not None},
    }
    sides = np.repeat(_SIDES, (len(source), len(target)))
    labels = np.concatenate([labels_of(corpus, pair.classes)[shown(corpus)] for corpus in (pair.source, pair.target)])
    emotions = np.array([colour(label) if label >= 0 else "0.75" for label in labels])
    order = np.random.default_rng(0).permutation(len(labels))  # so that none hides the rest
    figure, axes = panels(2 * len(views), 2, 1.7, margin=0.7)
    for (title, points), left, right in zip(views.items(), axes[::2], axes[1::2], strict=True):
        left.set_ylabel(short(title, 20))
        for axis, colours in ((left, sides), (right, emotions)):
            axis.scatter(
                points[order, 0], points[order, 1], c=colours[order], s=5, linewidths=0, alpha=0.75, rasterized=True
            )
            axis.set(xticks=[], yticks=[])
            axis.spines[:].set(visible=True, color="0.8")
    unlabelled = {"no label": "0.75"} if (labels < 0).any() else {}
    _legend(figure, {"source corpus": _SIDES[0], "target corpus": _SIDES[1]} | _class_colours(trial) | unlabelled)
    return figure


def attention(trial: Trial) -> Figure:
    """Some target clips in grey, and the mean of each predicted class."""
    attempts = [attempt for attempt in trial.attempts.values() if attempt.attention is not None]
    figure, axes = panels(len(attempts), 2, 2.0, margin=0.5, sharey=True)
    for axis, attempt in zip(axes, attempts, strict=True):
        weights, predicted = np.asarray(attempt.attention), attempt.predictions[0, shown(trial.pair.target)]
        segments = np.arange(1, weights.shape[1] + 1)
        axis.plot(segments, weights[:: max(1, len(weights) // 30)].T, color="0.85", linewidth=0.6)
        for label in np.unique(predicted):
            axis.plot(segments, weights[predicted == label].mean(axis=0), color=colour(label), marker=".")
        axis.axhline(1 / len(segments), color="grey", linewidth=0.6, linestyle="--")
        axis.set(xlabel="Segment", xticks=segments)
        axis.set_title(short(attempt.method), fontsize="medium")
    axes[0].set(ylabel="Weight", ylim=(0, None))
    _legend(figure, _class_colours(trial) | {"single clips": "0.85"})
    return figure


def _grids(count: int, rows: int, columns: int, digits: int) -> tuple[Figure, list[Axes]]:
    """Two abreast where their numbers still fit."""
    across = 2 if columns * digits <= 12 else 1
    figure, axes = panels(count, across, 0.4 + 0.27 * rows, margin=1.4, sharex=True, sharey=True)
    for axis in axes[-across:]:  # the last row may not be full
        axis.tick_params(labelbottom=True)
    return figure, axes


def _grid(
    axis: Axes,
    values: Float[np.ndarray, "rows columns"],
    shades: Float[np.ndarray, "rows columns"],
    rows: Sequence[str],
    columns: Sequence[str],
    form: str,
) -> None:
    axis.imshow(shades, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    size = min(9, 300 / len(columns) / len(f"{np.nanmax(values, initial=100):{form}}"))  # points, so that they fit
    for (row, column), value in np.ndenumerate(values):
        if not np.isnan(value):
            ink = "white" if shades[row, column] > 0.6 else "black"
            axis.text(column, row, f"{value:{form}}", ha="center", va="center", color=ink, size=size, in_layout=False)
    axis.set_xticks(
        range(len(columns)),
        [short(name, 12) for name in columns],
        size=9,
        rotation=30,
        ha="right",
        rotation_mode="anchor",
    )
    axis.set_yticks(range(len(rows)), [short(name, 12) for name in rows], size=9)
    axis.spines[:].set_visible(True)


def _label(axes: Sequence[Axes], across: str, down: str, span: Normalize, shade: str) -> None:
    figure = axes[0].figure
    figure.supxlabel(across, fontsize="medium")
    figure.supylabel(down, fontsize="medium")
    figure.colorbar(ScalarMappable(span, "Blues"), ax=axes, label=shade, location="top", aspect=30, pad=0.04)


def _class_colours(trial: Trial) -> dict[str, str]:
    return {name: colour(label) for label, name in enumerate(trial.pair.classes)}


def _legend(figure: Figure, colours: Mapping[str, str]) -> None:
    for name, own in colours.items():
        figure.axes[0].plot([], [], "o", color=own, label=short(name))
    shared_legend(figure, figure.axes[:1])
