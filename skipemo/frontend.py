"""Between a recording's frames and the model's steps, in both directions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from common.errors import UserError
from common.normalize import Scaler, fit_scaler, principal_axes
from skipemo.centring import Centring, fit_centring
from skipemo.config import TrainConfig
from skipemo.context import apply_context, frames_per_step
from skipemo.corpora.recording import Recording


class View(NamedTuple):
    """How the model sees a recording. The default preset chooses this."""

    context: str
    window: int
    delay: int  # frames by which the labels lag; below 0, the model looks ahead
    centre: bool


class Frontend(NamedTuple):
    """Scaling, PCA, centring, context and delay, with statistics from the training set alone."""

    scaler: Scaler
    axes: Float[np.ndarray, "features components"] | None
    centring: Centring | None
    label_mean: float
    label_deviation: float
    period: float
    interpolate: bool
    view: View

    @property
    def stack(self) -> int:
        """The window that the model's caller still has to apply to `inputs`: context1 is too large to keep."""
        return self.view.window if self.view.context == "context1" else 1

    @property
    def stride(self) -> int:
        return frames_per_step(self.view.context, self.view.window)

    def frames(self, features: Float[np.ndarray, "frames features"]) -> Float[np.ndarray, "frames components"]:
        x = self.scaler(features) if self.axes is None else self.scaler(features) @ self.axes
        return self.centring(x, self.period) if self.view.centre and self.centring else x

    def inputs(self, features: Float[np.ndarray, "frames features"]) -> Float[np.ndarray, "steps width"]:
        frames = self.frames(features)
        return frames if self.stack > 1 else apply_context(frames, self.view.context, self.view.window)

    def targets(self, recording: Recording) -> Float[np.ndarray, " steps"]:
        """Standardised labels, moved `delay` frames earlier and averaged over each step. NaN where there is none."""
        labels = (recording.frame_labels(self.period) - self.label_mean) / self.label_deviation
        frames = np.arange(len(labels))
        labels = np.interp(frames + self.view.delay, frames, labels, left=np.nan, right=np.nan)
        known = ~np.isnan(labels)
        sums, counts = apply_context(np.column_stack([np.where(known, labels, 0), known]), "context3", self.stride).T
        return (sums / np.where(counts, counts, np.nan)).astype(np.float32)

    def to_frames(self, steps: Float[np.ndarray, " steps"], frames: int) -> Float[np.ndarray, " frames"]:
        """Undoes `targets`: predictions on the labels' own clock and scale."""
        seen_at = np.clip(np.arange(frames) - self.view.delay, 0, frames - 1)
        places = (seen_at + 0.5) / self.stride - 0.5 if self.interpolate else seen_at // self.stride
        return np.interp(places, np.arange(len(steps)), steps) * self.label_deviation + self.label_mean


def fit_frontend(config: TrainConfig, recordings: Sequence[Recording], period: float, view: View) -> Frontend:
    scaler = fit_scaler([recording.features for recording in recordings])
    if np.isinf(scaler.deviation).all():
        raise UserError(f"No feature varies in the training set's {config.modality}. Check the files, or --modality.")
    if abs(view.delay) >= max(len(recording.times) for recording in recordings):
        raise UserError(f"--delay={config.delay} s is longer than every training recording. Shorten it.")
    axes = None
    if config.pca_variance < 1:
        axes = principal_axes([scaler(recording.features) for recording in recordings], config.pca_variance)
    labels = [recording.frame_labels(period) for recording in recordings]
    mean, deviation = (float(moment(np.concatenate(labels))) for moment in (np.nanmean, np.nanstd))
    frontend = Frontend(scaler, axes, None, mean, deviation, period, config.interpolate, view)
    if not view.centre:
        return frontend
    frames = [frontend.frames(recording.features) for recording in recordings]
    return frontend._replace(centring=fit_centring(frames, [y / deviation for y in labels], period))
