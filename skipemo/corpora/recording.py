"""What the readers return."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from common.errors import UserError


class Absent(UserError):
    """The corpus has no such modality or target. Nothing is wrong with its files."""


class Series(NamedTuple):
    """A file's rows, by rising time in seconds."""

    path: Path
    times: Float[np.ndarray, " rows"]
    values: Float[np.ndarray, "rows columns"]
    columns: tuple[str, ...]
    unused: tuple[str, ...] = ()  # the file's other columns
    retimed: bool = False  # by a frame rate that was given
    agreement: Float[np.ndarray, "columns 6"] | None = None  # of raters: the moments of each against the others
    speech: Bool[np.ndarray, " tenths"] | None = None  # of audio: which tenths of a second are spoken


class Clock(NamedTuple):
    """Frame `i` stands for the times from `phase + i * period` up to the next frame's."""

    period: float
    phase: float


class Recording(NamedTuple):
    """The features fix the frames, so labels never change a prediction. Missing values are NaN.

    Where a challenge masks its test labels, a recording has `label_times` and no `labels`.
    """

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
    columns: tuple[str, ...]  # of the feature tables; none for audio, and blanks for arrays, which match by position


def column_names(modalities: Sequence[Modality]) -> list[str]:
    """How a message names each feature. Those from audio get a blank."""
    return [
        "" if not m.columns else repr(m.columns[i]) if m.columns[i] else f"the column at index {i}"
        for m in modalities
        for i in range(m.width)
    ]


class Corpus(NamedTuple):
    train: list[Recording]
    devel: list[Recording]
    test: list[Recording]
    clock: Clock
    modalities: tuple[Modality, ...]  # in the order of the feature columns
    layout: str
    pretrained_weights: str | None = None  # their hash
    left_out: tuple[Unusable, ...] = ()  # training and test recordings
    root: Path | None = None  # as found, which may be a level below the folder given
    unused: tuple[str, ...] = ()  # lines that name the files and columns, and give the raters' agreement
    idle: tuple[str, ...] = ("features", "frame_rate", "raters")  # the reader's arguments that no file needed

    def summary(self) -> str:
        features = " and ".join(f"{modality.width} features from {modality.folder}" for modality in self.modalities)
        return (
            f"{len(self.train)} training, {len(self.devel)} development and {len(self.test)} test recordings "
            f"({self.layout} layout); {features}, every {self.clock.period:g} s."
        )

    def remarks(self) -> list[str]:
        return [*self.unused, *(f"Left out {name}: {problem}" for name, problem in self.left_out)]
