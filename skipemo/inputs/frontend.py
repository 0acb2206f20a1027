"""Between a recording's frames and the model's steps, in both directions."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy.linalg import block_diag

from common.errors import UserError
from common.numerics.scaling import Scaler, fit_scaler, principal_axes
from skipemo.inputs.centring import Centring, RunningCentring, fit_centring, smoothing_steps
from skipemo.inputs.context import apply_context, frames_per_step, trailing_mean

Features = Float[np.ndarray, "frames features"]
Labels = Float[np.ndarray, "frames targets"]  # NaN where there is none


class Block(NamedTuple):
    """A modality's run of columns."""

    name: str
    width: int
    variance: float = 1.0  # the share that its PCA keeps


class View(NamedTuple):
    """How the model sees a recording. The default preset chooses this."""

    context: str
    window: int
    delay: int  # frames by which the labels lag; below 0, the model looks ahead
    centre: bool


class Linear(NamedTuple):
    """A path beside the cell: ridge regression on the last 4 s. Its guess is taken at updates, and held in between."""

    weights: Float[np.ndarray, "components targets"]
    share: float  # of the prediction

    def mixed(self, values: np.ndarray, guesses: np.ndarray) -> np.ndarray:
        return (1 - self.share) * values + self.share * guesses


class Steps(NamedTuple):
    inputs: Float[np.ndarray, "steps width"]
    guesses: Float[np.ndarray, "steps targets"] | None  # of the linear path


class Frontend(NamedTuple):
    """Scaling, PCA, centring, context and delay, with statistics from the training set alone."""

    scaler: Scaler
    axes: Float[np.ndarray, "features components"] | None
    label_mean: Float[np.ndarray, " targets"]
    label_deviation: Float[np.ndarray, " targets"]
    label_range: Float[np.ndarray, "2 targets"] | None  # older run folders have none
    period: float
    interpolate: bool
    view: View = View("original", 1, 0, False)
    centring: Centring | None = None
    pool: int = 1  # an input is the mean of this many steps, so that those skipped still count
    linear: Linear | None = None
    hop: int = 1  # without a context, a step reads one frame in so many: its first
    live: bool = False  # centring then uses only the past, and `steps` leaves it to the model

    def with_view(self, view: View, features: Sequence[Features], labels: Sequence[Labels]) -> Self:
        """Fits the centring, if the view has one."""
        if not view.centre:
            return self._replace(view=view)
        frames, scaled = list(map(self.frames, features)), [y / self.label_deviation for y in labels]
        return self._replace(view=view, centring=fit_centring(frames, scaled, self.period))

    @property
    def stack(self) -> int:
        """The window that the model's caller still has to apply to `inputs`: context1 is too large to keep."""
        return self.view.window if self.view.context == "context1" else 1

    @property
    def stride(self) -> int:
        return self.hop if self.view.context == "original" else frames_per_step(self.view.context, self.view.window)

    @property
    def components(self) -> int:
        return len(self.scaler.mean) if self.axes is None else self.axes.shape[1]

    @property
    def width(self) -> int:
        """Of the model's input."""
        return self.components * (1 if self.view.context in ("original", "context3") else self.view.window)

    @property
    def centres_as_it_goes(self) -> bool:
        return self.live and self.view.centre

    @property
    def running(self) -> RunningCentring:
        """Before the first step."""
        centring = self.centring if self.centres_as_it_goes else None
        return RunningCentring.start(centring, self.width, self.period * self.stride)

    def frames(self, features: Features) -> Float[np.ndarray, "frames components"]:
        x = self.scaler(features) if self.axes is None else self.scaler(features) @ self.axes
        return self.centring(x, self.period) if self.view.centre and self.centring and not self.live else x

    def inputs(self, features: Features) -> Float[np.ndarray, "steps width"]:
        """To learn from."""
        inputs = self._replace(linear=None).steps(features).inputs
        return self.running.over(inputs) if self.centres_as_it_goes else inputs

    def steps(self, features: Features) -> Steps:
        frames = self.frames(features)
        inputs = frames if self.stack > 1 else self._by_step(frames, self.view.context)
        return Steps(trailing_mean(inputs, self.pool), self.linear and self.recent(frames @ self.linear.weights))

    @property
    def recent_steps(self) -> int:
        return smoothing_steps(self.period * self.stride)

    def recent(self, frames: Float[np.ndarray, "frames columns"]) -> Float[np.ndarray, "steps columns"]:
        """What the linear path reads at each step."""
        return trailing_mean(self._by_step(frames, "context3"), self.recent_steps)

    def _by_step(self, frames: np.ndarray, context: str) -> np.ndarray:
        return frames[:: self.hop] if self.view.context == "original" else apply_context(frames, context, self.stride)

    def targets(self, labels: Labels) -> Float[np.ndarray, "steps targets"]:
        """Standardised labels, moved `delay` frames earlier and averaged over each step. NaN where there is none."""
        labels = (labels - self.label_mean) / self.label_deviation
        labels = _read_at(np.arange(len(labels)) + self.view.delay, labels, outside=np.nan)
        known = ~np.isnan(labels)
        sums, counts = (apply_context(a, "context3", self.stride) for a in (np.where(known, labels, 0), known))
        return (sums / np.where(counts, counts, np.nan)).astype(np.float32)

    def to_frames(self, steps: Float[np.ndarray, "steps targets"], frames: int) -> Float[np.ndarray, "frames targets"]:
        """Undoes `targets`: predictions on the labels' own clock and scale."""
        seen_at = np.clip(np.arange(frames) - self.view.delay, 0, frames - 1)
        places = (seen_at + 0.5) / self.stride - 0.5 if self.interpolate else seen_at // self.stride
        return self.rated(_read_at(places, steps))

    def rated(self, outputs: Float[np.ndarray, "*steps targets"]) -> Float[np.ndarray, "*steps targets"]:
        """The model's outputs on the scale of the training ratings, and within it."""
        values = outputs * self.label_deviation + self.label_mean
        return values if self.label_range is None else values.clip(*self.label_range)


def _read_at(places: np.ndarray, rows: np.ndarray, outside: float | None = None) -> np.ndarray:
    return np.column_stack([np.interp(places, np.arange(len(rows)), column, outside, outside) for column in rows.T])


def fit_frontend(
    features: Sequence[Features], labels: Sequence[Labels], period: float, blocks: Sequence[Block], interpolate: bool
) -> Frontend:
    scaler, pooled = fit_scaler(features), np.concatenate(labels)
    mean, deviation, *ends = (of(pooled, axis=0) for of in (np.nanmean, np.nanstd, np.nanmin, np.nanmax))
    return Frontend(scaler, _axes(features, blocks, scaler), mean, deviation, np.array(ends), period, interpolate)


def _axes(
    features: Sequence[Features], blocks: Sequence[Block], scaler: Scaler
) -> Float[np.ndarray, "features components"] | None:
    """Each modality has its own PCA, or none."""
    axes, start = [], 0
    for name, width, variance in blocks:
        columns = slice(start, start := start + width)
        own = Scaler(scaler.mean[columns], scaler.deviation[columns])
        if np.isinf(own.deviation).all():
            raise UserError(f"No feature varies in the training set's {name}. Check the files, or --modality.")
        axes.append(principal_axes([own(x[:, columns]) for x in features], variance) if variance < 1 else None)
    if all(own is None for own in axes):
        return None
    pairs = zip(axes, blocks, strict=True)
    return block_diag(*(np.eye(block.width, dtype=np.float32) if own is None else own for own, block in pairs))
