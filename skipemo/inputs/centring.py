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
_PRIOR_SECONDS = 10.0  # for which the training mean counts in a running mean


class Centring(NamedTuple):
    """`x - a * mean(x)`, where `a` goes from 0 for a recording in one mood to 1 for one that swings as usual.

    The swing is the variance over time of a linear guess at the label. A recording that visits the whole range of
    moods must have an ordinary mean mood, so whatever is unusual in its mean is not emotion.
    With several targets, the steadiest counts.
    """

    probe: Float[np.ndarray, "features targets"] | None  # scaled so that the usual swing is 1; without one, `a` is 1

    def strength(self, x: Frames, period: float) -> np.float32:
        return np.float32(1 if self.probe is None else _strength(smoothed(x @ self.probe, period).var(axis=0)))

    def __call__(self, x: Frames, period: float) -> Frames:
        return x - self.strength(x, period) * x.mean(axis=0)


class RunningCentring(NamedTuple):
    """`Centring` that never looks ahead, in NumPy or JAX: its mean and swing are those of the earlier steps.

    A skipped step repeats the last that was read. The mean starts at the training mean, 0, with the weight `prior`.
    """

    probe: Float[Any, "width targets"] | None
    prior: Float[Any, ""]  # in steps; at infinity, nothing is removed
    haste: Float[Any, ""]  # of the guess's exponential smoothing
    count: Float[Any, ""]
    held: Float[Any, " width"]
    mean: Float[Any, " width"]
    guess: Float[Any, " targets"]
    usual_guess: Float[Any, " targets"]
    swing: Float[Any, " targets"]

    @classmethod
    def start(cls, centring: Centring | None, width: int, period: float) -> Self:
        probe = centring.probe if centring else None
        settings = _PRIOR_SECONDS / period if centring else np.inf, 2 / (smoothing_steps(period) + 1), 0
        sizes = [width] * 2 + [1 if probe is None else probe.shape[1]] * 3
        return cls(probe, *map(np.float32, settings), *(np.zeros(size, np.float32) for size in sizes))

    def __call__(self, x: Float[Any, " width"]) -> Float[Any, " width"]:
        return x - (1 if self.probe is None else _strength(self.swing)) * self.mean

    def after(self, x: Float[Any, " width"], read: Float[Any, ""]) -> Self:
        count, held = self.count + 1, read * x + (1 - read) * self.held
        moved = self._replace(count=count, held=held, mean=self.mean + (held - self.mean) / (self.prior + count))
        if self.probe is None:
            return moved
        guess = self.guess + self.haste * (held @ self.probe - self.guess)
        usual = self.usual_guess + (guess - self.usual_guess) / count
        swing = self.swing + ((guess - self.usual_guess) * (guess - usual) - self.swing) / count  # Welford's variance
        return moved._replace(guess=guess, usual_guess=usual, swing=swing)

    def over(self, steps: Frames) -> Frames:
        """As if every step were read. Training takes this, since its crops leave out what the gate did before them."""
        centred, past = np.empty_like(steps), self
        for row, x in zip(centred, steps, strict=True):
            row[:], past = past(x), past.after(x, 1)
        return centred


def _strength(swings: Float[Any, " targets"]) -> Any:
    return ((swings.min() - _STEADY) / (_SWINGING - _STEADY)).clip(0, 1)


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
