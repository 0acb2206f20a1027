"""Features and ratings on one clock."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from common.errors import UserError
from common.io.tables.lines import MOST_CELLS, MOST_ROWS
from skipemo.corpora.recording import Clock, Recording, Series

_SLACK = 1e-3  # of a period: times in files are rounded
_HOLD_SECONDS = 1.0
_COLUMNS_AT_ONCE = 32


def clock_of(labels: Series) -> Clock:
    """The labels' clock. Rounded times and gaps do not disturb it."""
    if len(labels.times) < 2:
        raise UserError(f"{labels.path} has only one time. A recording needs at least two labels.")
    gaps = np.diff(labels.times)
    single = gaps[gaps < 1.5 * np.quantile(gaps, 0.25, method="lower")].mean()
    period = float(f"{gaps.sum() / np.round(gaps / single).sum():.9g}")
    return Clock(period, _phase_of(labels, period))


def _phase_of(labels: Series, period: float) -> float:
    phase = float(labels.times[0] - period * np.floor(labels.times[0] / period + _SLACK))
    return round(phase, 6) if phase > _SLACK * period else 0.0


def frames_of(times: Float[np.ndarray, "*rows"], step: float, clock: Clock) -> Int[np.ndarray, "*rows"]:
    """The frame that each row falls in, where rows come every `step` seconds."""
    # At the labels' own rate, a row belongs to its label even if its time was rounded down.
    slack = 0.25 if abs(round(step / clock.period, 9) - 1) < 0.25 else _SLACK
    return np.floor((times - clock.phase) / clock.period + slack).astype(np.int64)


def times_of(frames: Int[np.ndarray, "*frames"], clock: Clock) -> Float[np.ndarray, "*frames"]:
    return np.round(clock.phase + frames * clock.period, 6)


def on_clock(features: Series, labels: Series | None, clock: Clock) -> Series:
    """Averages faster features over each frame, which starts at a label's time if there are labels.

    A frame without a row repeats the row before it, for a second or two of the features' steps. Then it is NaN.
    """
    if labels is not None:
        _check_overlap(features, labels, clock.period)
        clock = clock._replace(phase=_phase_of(labels, clock.period))
    step = float(np.median(np.diff(features.times))) if len(features.times) > 1 else 0.0
    frame_of_row = frames_of(features.times, step, clock)
    _check_size(features, frame_of_row[-1] - frame_of_row[0] + 1, features.values.shape[1], clock.period)
    frames = np.arange(frame_of_row[0], frame_of_row[-1] + 1)
    times, values = times_of(frames, clock), features.values.astype(np.float32, copy=False)
    if np.array_equal(frames, frame_of_row):
        return features._replace(times=times, values=values)
    last_rows = np.searchsorted(frame_of_row, frames, side="right") - 1
    result = values[last_rows]
    result[times - features.times[last_rows] > max(_HOLD_SECONDS, 2 * step) + _SLACK * clock.period] = np.nan
    filled, first_rows = np.unique(frame_of_row - frames[0], return_index=True)
    for start in range(0, values.shape[1] if len(filled) < len(values) else 0, _COLUMNS_AT_ONCE):
        part = slice(start, start + _COLUMNS_AT_ONCE)
        known = ~np.isnan(values[:, part])
        sums = np.add.reduceat(np.where(known, values[:, part], 0), first_rows, dtype=np.float64)
        counts = np.add.reduceat(known, first_rows, dtype=np.int64)
        result[filled, part] = sums / np.where(counts, counts, np.nan)
    return features._replace(times=times, values=result)


def fuse(name: str, modalities: Sequence[Series], labels: Series | None, period: float) -> Recording:
    """Lays modalities that are on one clock side by side, with NaN where one has not begun or has ended."""
    times, features = modalities[0].times, modalities[0].values
    if len(modalities) > 1:
        late, early = max(modalities, key=lambda m: m.times[0]), min(modalities, key=lambda m: m.times[-1])
        if late.times[0] > early.times[-1]:
            raise _other_clock(late, early)
        times = np.unique(np.concatenate([modality.times for modality in modalities]))
        ends = np.cumsum([modality.values.shape[1] for modality in modalities])
        _check_size(late, len(times), ends[-1], period)
        features = np.full((len(times), ends[-1]), np.nan, np.float32)
        for modality, end in zip(modalities, ends, strict=True):
            features[np.searchsorted(times, modality.times), end - modality.values.shape[1] : end] = modality.values
    if labels is None:
        return Recording(name, times, features)
    return Recording(name, times, features, labels.times, None if np.isnan(labels.values).all() else labels.values)


def _check_overlap(features: Series, labels: Series, period: float) -> None:
    first, last = features.times[[0, -1]]
    covered = np.mean((labels.times > first - period) & (labels.times < last + period))
    if covered < 0.5 or last - first > 50 * (np.ptp(labels.times) + period):
        raise _other_clock(features, labels)


def _other_clock(one: Series, other: Series) -> UserError:
    return UserError(
        f"{one.path} runs from {one.times[0]:g} to {one.times[-1]:g} s, but {other.path} from {other.times[0]:g} to "
        f"{other.times[-1]:g} s. Check that both are whole and on one clock; name a column of milliseconds time_ms."
    )


def _check_size(features: Series, frames: int, width: int, period: float) -> None:
    if frames > (most := min(MOST_ROWS, MOST_CELLS // width)):
        raise UserError(
            f"{features.path} spans {frames:,} frames of {period:g} s, and the limit for {width:,} features is "
            f"{most:,}. Split it, or give the labels a lower rate."
        )
