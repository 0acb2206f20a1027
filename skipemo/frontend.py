"""Between a recording's frames and the model's steps, in both directions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from common.errors import UserError
from common.normalize import Scaler, fit_scaler, principal_axes
from skipemo.config import TrainConfig
from skipemo.context import apply_context, frames_per_step
from skipemo.corpora.recording import Recording


class Frontend(NamedTuple):
    """Scaling, PCA, context and delay, with statistics from the training set alone."""

    scaler: Scaler
    axes: Float[np.ndarray, "features components"] | None
    label_mean: float
    label_deviation: float
    period: float
    context: str
    window: int
    delay: int  # in frames

    @property
    def stack(self) -> int:
        """The window that the model's caller still has to apply to `inputs`: context1 is too large to keep."""
        return self.window if self.context == "context1" else 1

    def frames(self, features: Float[np.ndarray, "frames features"]) -> Float[np.ndarray, "frames components"]:
        scaled = self.scaler(features)
        return scaled if self.axes is None else scaled @ self.axes

    def inputs(self, features: Float[np.ndarray, "frames features"]) -> Float[np.ndarray, "steps width"]:
        frames = self.frames(features)
        return frames if self.context == "context1" else apply_context(frames, self.context, self.window)

    def targets(self, recording: Recording) -> Float[np.ndarray, " steps"]:
        """Standardised labels, moved `delay` frames earlier and averaged over each step. NaN where there is none."""
        labels = (recording.frame_labels(self.period) - self.label_mean) / self.label_deviation
        labels = np.concatenate([labels, np.full(self.delay, np.nan)])[self.delay :]
        known = ~np.isnan(labels)
        sums, counts = apply_context(np.column_stack([np.where(known, labels, 0), known]), "context3", self.stride).T
        return (sums / np.where(counts, counts, np.nan)).astype(np.float32)

    @property
    def stride(self) -> int:
        return frames_per_step(self.context, self.window)

    def to_frames(self, steps: Float[np.ndarray, "... steps"], frames: int) -> Float[np.ndarray, "... frames"]:
        """Undoes `targets`: predictions on the labels' own clock and scale."""
        step_of_frame = np.maximum(np.arange(frames) - self.delay, 0) // self.stride
        return steps[..., step_of_frame].astype(np.float64) * self.label_deviation + self.label_mean


def fit_frontend(config: TrainConfig, recordings: Sequence[Recording], period: float) -> Frontend:
    scaler = fit_scaler([recording.features for recording in recordings])
    if np.isinf(scaler.deviation).all():
        raise UserError(f"No feature varies in the training set's {config.modality}. Check the files, or --modality.")
    axes = None
    if config.pca_variance < 1:
        axes = principal_axes([scaler(recording.features) for recording in recordings], config.pca_variance)
    labels = np.concatenate([recording.frame_labels(period) for recording in recordings])
    delay = round(config.delay / period)
    if delay >= max(len(recording.times) for recording in recordings):
        raise UserError(f"--delay={config.delay} s is longer than every training recording. Lower it.")
    return Frontend(
        scaler, axes, float(np.nanmean(labels)), float(np.nanstd(labels)), period, config.context, config.window, delay
    )
