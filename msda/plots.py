"""The figures of a training run."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Int
from matplotlib.figure import Figure

from common.report import new_figure


def learning_curves(history: pd.DataFrame) -> Figure:
    means = history.groupby("epoch").mean()
    figure, (loss, scale, accuracy) = new_figure(columns=3)
    marker = "." if len(means) < 5 else None
    loss.plot(means["emotion_loss"], marker=marker)
    loss.set(title="Emotion loss", xlabel="Epoch")
    scale.plot(means["lambda"], marker=marker)
    scale.set(title="Lambda", xlabel="Epoch")
    for name, values in means.filter(like="_accuracy").items():
        accuracy.plot(values, label=str(name).removesuffix("_accuracy"), marker=marker)
    accuracy.axhline(0.5, color="grey", linewidth=0.6)
    accuracy.set(title="Discriminator accuracy", xlabel="Epoch", ylim=(0, 1.02))
    accuracy.legend(frameon=False, fontsize="small")
    return figure


def confusion(predicted: Int[np.ndarray, " clips"], gold: Int[np.ndarray, " clips"], classes: Sequence[str]) -> Figure:
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (gold, predicted), 1)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    figure, (axis,) = new_figure(height=3.4)
    axis.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        axis.text(column, row, count, ha="center", va="center", color="white" if shares[row, column] > 0.6 else "black")
    ticks = range(len(classes))
    axis.set(xticks=ticks, yticks=ticks, xticklabels=classes, yticklabels=classes, xlabel="Predicted", ylabel="True")
    return figure
