"""Finds the answers where they must not be: labels among the features, and a training recording among the scored."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
lazy from scipy import fft

from common.io.tables import plain_name
from common.numerics.scaling import chunks
from skipemo.corpora.recording import Recording

Frames = Float[np.ndarray, "frames columns"]
_SAME_AS_LABELS, _SAME_RECORDING = 0.999, 0.95  # correlations, which leave room for rounding and for a codec
_LIKE_STEPS = 0.3  # a correlation; a copy at under twice the pace has 0.7 where the two overlap
_FEWEST_CHANGES = 12  # of the labels; a feature may match fewer by chance
_FEWEST_FRAMES = 40
_COLUMNS_COMPARED = 32


def find_labels(
    recordings: Sequence[Recording], names: Sequence[str], targets: Sequence[str], period: float
) -> tuple[Recording, int] | None:
    """A recording and a table's column that is a target, under any name, on any scale, and early or late."""
    tabled, evidence = np.flatnonzero([bool(name) for name in names]), Counter[int]()
    for recording in recordings:
        for target, y in zip(targets, recording.frame_labels(period).T, strict=True):
            x, rows = recording.features, np.flatnonzero(~np.isnan(y))
            for i in (i for i, name in enumerate(names) if plain_name(name) == plain_name(target)):
                if len(rows) and np.ptp(y[rows]) and np.mean(np.isclose(x[rows, i], y[rows], atol=1e-3)) > 0.9:
                    return recording, i
            if len(rows) < 3 or _correlations(rows[:, None], y[rows, None])[0] > 0.99:  # any clock matches a ramp
                continue
            for part in chunks(len(tabled), len(x)):
                for i in tabled[part][_follows(x[:, tabled[part]], y[:, None])]:
                    evidence[i] += int(np.count_nonzero(np.diff(y[rows])))
                    if evidence[i] >= _FEWEST_CHANGES:
                        return recording, i
    return None


def _follows(x: Frames, y: Float[np.ndarray, "frames 1"]) -> np.ndarray:
    """Which columns are `y`. Only those that change as fast as it does can be it at another time."""
    steps, own = np.nan_to_num(np.diff(_standardised(x), axis=0)), np.diff(_standardised(y), axis=0)
    found, own = np.zeros(x.shape[1], bool), np.where(np.isnan(np.diff(y, axis=0)), 0, own)
    pace, own_pace = np.square(steps).mean(axis=0), np.square(own).mean()
    gaps = np.isnan(x).any(axis=0) | np.isnan(y).any()  # which disturb the pace
    at_once = (pace < 2 * own_pace + 0.01) & (pace > own_pace / 2) | gaps & (pace > 0)
    found[at_once] = _correlations(x[:, at_once], y) > _SAME_AS_LABELS
    if len(x) >= _FEWEST_FRAMES and len(alike := np.flatnonzero((own_pace / 2 < pace) & (pace < 2 * own_pace))):
        lags, sums = _best_lags(own[:, 0], steps[:, alike].T, signed=False)
        likely = (np.abs(lags) < len(x) / 4) & (sums > _LIKE_STEPS * len(own) * np.sqrt(pace[alike] * own_pace))
        for i, lag in zip(alike[likely], lags[likely], strict=True):
            found[i] |= _correlations(*_overlap(y, x[:, [i]], lag))[0] > _SAME_AS_LABELS
    return found


def find_copy(train: Sequence[Recording], scored: Sequence[Recording]) -> tuple[Recording, Recording] | None:
    """A scored recording and the training one whose features it has, even if rounded, rescaled or trimmed."""
    if not scored:
        return None
    columns = slice(None, None, -(-train[0].features.shape[1] // _COLUMNS_COMPARED))
    grains = [_grain(recording.features[:, columns]) for recording in train]
    padded = np.array([np.pad(grain, (0, max(map(len, grains)) - len(grain))) for grain in grains])
    powers = np.square(padded).sum(axis=1)
    for recording in scored:
        grain = _grain(recording.features[:, columns])
        if grain.any():
            lags, matches = _best_lags(grain, padded)
            for i in np.flatnonzero(matches > 0.3 * np.minimum(grain @ grain, powers) + 1e-3).tolist():
                a, b = _overlap(recording.features[:, columns], train[i].features[:, columns], lags[i])
                alike = _correlations(a, b)
                if len(a) >= _FEWEST_FRAMES and alike.any() and np.median(alike[alike > 0]) > _SAME_RECORDING:
                    return recording, train[i]
    return None


def _grain(x: Frames) -> Float[np.ndarray, " steps"]:
    """The noise that is a recording's own. Smooth curves, which two recordings may share, have none."""
    bends = np.diff(_standardised(x), 2, axis=0)
    bends = np.sign(bends) * (np.abs(bends) > 1e-4)
    rough = np.sum(bends[1:] * bends[:-1] < 0, axis=0) > 0.1 * np.abs(bends).sum(axis=0)
    return bends[:, rough].sum(axis=1) if len(x) >= _FEWEST_FRAMES else np.zeros(1, np.float32)


def _best_lags(
    one: Float[np.ndarray, " steps"], others: Float[np.ndarray, "others length"], signed: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """For each other, the `lag` at which the sum of `one[t + lag] * other[t]` is largest, and that sum."""
    size = fft.next_fast_len(len(one) + others.shape[1], real=True)
    sums = fft.irfft(fft.rfft(one, size)[None] * fft.rfft(others, size).conj(), size)
    best = (sums := sums if signed else np.abs(sums)).argmax(axis=1)
    return np.where(best < len(one), best, best - size), sums.max(axis=1)


def _overlap(a: Frames, b: Frames, lag: int) -> tuple[Frames, Frames]:
    a, b = a[max(lag, 0) :], b[max(-lag, 0) :]
    return a[: len(b)], b[: len(a)]


def _standardised(x: Frames) -> Frames:
    """A missing value, and a constant, becomes 0."""
    known = ~np.isnan(x)
    count, x = np.maximum(known.sum(axis=0, keepdims=True), 1), np.where(known, x, 0).astype(float)
    mean = x.sum(axis=0, keepdims=True) / count
    x = (x - mean) * known
    deviation = np.sqrt(np.square(x).sum(axis=0, keepdims=True) / count)
    return (x / np.where(deviation > 1e-9 * np.abs(mean), deviation, np.inf)).astype(np.float32)


def _correlations(a: Frames, b: Frames) -> Float[np.ndarray, " columns"]:
    """Without their signs, over the frames that both have."""
    missing = np.isnan(a) | np.isnan(b)
    a, b = (_standardised(np.where(missing, np.nan, x)) for x in (a, b))
    return np.abs((a * b).sum(axis=0, dtype=float)) / np.maximum(np.sum(~missing, axis=0), 1)
