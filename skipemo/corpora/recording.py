"""Features and ratings on one clock."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from common.errors import UserError

MOST_FRAMES = 10_000_000
_SLACK = 1e-3  # of a period: times in files are rounded


class Series(NamedTuple):
    """A file's rows, by rising time in seconds."""

    path: Path
    times: Float[np.ndarray, " rows"]
    values: Float[np.ndarray, "rows columns"]
    columns: tuple[str, ...]


class Clock(NamedTuple):
    """Frame `i` stands for the times from `phase + i * period` up to the next frame's."""

    period: float
    phase: float


class Recording(NamedTuple):
    """The features fix the frames, so labels never change a prediction. Missing values are NaN."""

    name: str
    times: Float[np.ndarray, " frames"]
    features: Float[np.ndarray, "frames features"]
    label_times: Float[np.ndarray, " labels"] | None = None
    labels: Float[np.ndarray, "labels targets"] | None = None

    def frames_at(self, times: Float[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
        """The nearest frame to each time."""
        return np.searchsorted((self.times[1:] + self.times[:-1]) / 2, times)

    def frame_labels(self, period: float) -> Float[np.ndarray, "frames targets"]:
        """The labels of each frame, or NaN. A recording without labels gets one column of NaN."""
        result = np.full((len(self.times), 1 if self.labels is None else self.labels.shape[1]), np.nan)
        if self.label_times is not None and self.labels is not None:
            frames = self.frames_at(self.label_times)
            near = np.abs(self.times[frames] - self.label_times) <= period / 2
            result[frames[near]] = self.labels[near]
        return result

    def halves(self) -> list["Recording"]:
        """Of a labelled recording. A single frame serves as both."""
        assert self.label_times is not None and self.labels is not None
        frames, halves = self.frames_at(self.label_times), []
        for part in (slice(0, max(1, len(self.times) // 2)), slice(len(self.times) // 2, len(self.times))):
            own = (frames >= part.start) & (frames < part.stop)
            halves.append(
                Recording(self.name, self.times[part], self.features[part], self.label_times[own], self.labels[own])
            )
        return halves


class Unusable(NamedTuple):
    name: str
    problem: str


class Modality(NamedTuple):
    name: str  # as the user gave it
    folder: str  # as found
    width: int
    columns: tuple[str, ...]  # of the feature tables; none for audio


class Corpus(NamedTuple):
    train: list[Recording]
    devel: list[Recording]
    test: list[Recording]
    clock: Clock
    modalities: tuple[Modality, ...]  # in the order of the feature columns
    layout: str
    pretrained_weights: str | None = None  # their hash
    synthetic: bool = False


def clock_of(labels: Series) -> Clock:
    """The labels' clock. Rounded times and gaps do not disturb it."""
    if len(labels.times) < 2:
        raise UserError(f"{labels.path} has only one time. A recording needs at least two labels.")
    gaps = np.diff(labels.times)
    single = gaps[gaps < 1.5 * np.quantile(gaps, 0.25, method="lower")].mean()
    period = float(f"{gaps.sum() / np.round(gaps / single).sum():.9g}")
    return Clock(period, phase_of(labels, period))


def phase_of(labels: Series, period: float) -> float:
    phase = float(labels.times[0] - period * np.floor(labels.times[0] / period + _SLACK))
    return round(phase, 6) if phase > _SLACK * period else 0.0


def on_clock(
    features: Series, clock: Clock
) -> tuple[Float[np.ndarray, " frames"], Float[np.ndarray, "frames features"]]:
    """Averages faster features over each frame. A frame without a row repeats the row before it."""
    gaps = np.diff(features.times)
    # At the labels' own rate, a row belongs to its label even if its time was rounded down.
    slack = 0.25 if len(gaps) and abs(np.median(gaps) / clock.period - 1) < 0.25 else _SLACK
    frame_of_row = np.floor((features.times - clock.phase) / clock.period + slack)
    if frame_of_row[-1] - frame_of_row[0] >= MOST_FRAMES:
        raise UserError(
            f"{features.path} spans more than {MOST_FRAMES:,} frames of {clock.period:g} s. "
            "Check that its times are in seconds, or split it."
        )
    filled, first_rows = np.unique(frame_of_row.astype(np.int64), return_index=True)
    frames = np.arange(filled[0], filled[-1] + 1)
    result = features.values[np.searchsorted(frame_of_row, frames, side="right") - 1].astype(np.float32)
    if len(filled) < len(frame_of_row):
        known = ~np.isnan(features.values)
        sums = np.add.reduceat(np.where(known, features.values, 0), first_rows, dtype=np.float64)
        counts = np.add.reduceat(known, first_rows, dtype=np.int64)
        result[filled - filled[0]] = sums / np.where(counts, counts, np.nan)
    return np.round(clock.phase + frames * clock.period, 6), result


def align(name: str, modalities: Sequence[Series], labels: Series | None, clock: Clock) -> Recording:
    """Lays the modalities side by side on the labels' clock, with NaN where one has ended."""
    if labels is not None:
        clock = clock._replace(phase=phase_of(labels, clock.period))
        for features in modalities:
            first, last = features.times[[0, -1]]
            covered = np.mean((labels.times > first - clock.period) & (labels.times < last + clock.period))
            if covered < 0.5 or last - first > 200 * np.ptp(labels.times):
                raise UserError(
                    f"{features.path} runs from {first:g} to {last:g} s, but {labels.path} from {labels.times[0]:g} to "
                    f"{labels.times[-1]:g} s. Use one clock, in seconds; name a column of milliseconds time_ms."
                )
    parts = [on_clock(features, clock) for features in modalities]
    times = np.unique(np.concatenate([times for times, _ in parts]))
    blocks = [np.full((len(times), values.shape[1]), np.nan, np.float32) for _, values in parts]
    for block, (own, values) in zip(blocks, parts, strict=True):
        block[np.searchsorted(times, own)] = values
    return Recording(name, times, np.hstack(blocks), *((labels.times, labels.values) if labels else ()))
