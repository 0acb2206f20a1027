"""Removes a recording's mean, which is mostly the voice, without removing a mood that lasts the whole recording."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy.ndimage import uniform_filter1d

from common.numerics.ridge import ridge

Frames = Float[np.ndarray, "frames features"]
_SMOOTHING_SECONDS = 4.0
_STEADY, _SWINGING = 0.3, 0.6  # shares of the usual swing between which centring fades in


class Centring(NamedTuple):
    """`x - a * mean(x)`, where `a` goes from 0 for a recording in one mood to 1 for one that swings as usual.

    The swing is the variance over time of a linear guess at the label. A recording that visits the whole range of
    moods must have an ordinary mean mood, so whatever is unusual in its mean is not emotion.
    With several targets, the steadiest counts.
    """

    probe: Float[np.ndarray, "features targets"] | None  # scaled so that the usual swing is 1; without one, `a` is 1

    def strength(self, x: Frames, period: float) -> np.float32:
        swing = np.inf if self.probe is None else smoothed(x @ self.probe, period).var(axis=0).min()
        return np.float32(np.interp(swing, (_STEADY, _SWINGING), (0, 1)))

    def __call__(self, x: Frames, period: float) -> Frames:
        return x - self.strength(x, period) * x.mean(axis=0)


class RunningMean(NamedTuple):
    """Centring that never looks ahead: the mean of the earlier steps, in which a skipped step repeats the last read.

    It starts at the training mean, 0, as if `count` steps of that had been heard. At infinity it stays there.
    """

    mean: Float[Any, " width"]
    held: Float[Any, " width"]
    count: Float[Any, ""]

    @classmethod
    def start(cls, width: int, count: float) -> Self:
        return cls(np.zeros(width, np.float32), np.zeros(width, np.float32), np.float32(count))

    def after(self, x: Float[Any, " width"], read: Float[Any, ""]) -> RunningMean:
        held = read * x + (1 - read) * self.held
        return RunningMean(self.mean + (held - self.mean) / (self.count + 1), held, self.count + 1)

    def centred(self, steps: Frames) -> Frames:
        """As if every step were read. Training takes this, since its crops leave out what the gate did before them."""
        centred, past = np.empty_like(steps), self
        for row, x in zip(centred, steps, strict=True):
            row[:], past = x - past.mean, past.after(x, 1)
        return centred


def fit_centring(
    recordings: Sequence[Frames], labels: Sequence[Float[np.ndarray, "frames targets"]], period: float
) -> Centring:
    def within(x: Frames, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = smoothed(x, period)[~np.isnan(y)], y[~np.isnan(y)]
        return x - x.mean(axis=0), y - y.mean()

    def probe(column: int) -> np.ndarray:
        pairs = [(x, y[:, column]) for x, y in zip(recordings, labels, strict=True) if not np.isnan(y[:, column]).all()]
        weights = ridge((within(x, y) for x, y in pairs), 0.1)[0] if pairs else np.zeros(recordings[0].shape[1])
        return weights / max(np.median([smoothed(x @ weights, period).std() for x in recordings]), 1e-6)

    return Centring(np.stack([probe(column) for column in range(labels[0].shape[1])], axis=1, dtype=np.float32))


def smoothed(x: np.ndarray, period: float) -> np.ndarray:
    return uniform_filter1d(x, smoothing_steps(period), axis=0)


def smoothing_steps(period: float) -> int:
    return max(1, round(_SMOOTHING_SECONDS / period))
