"""Scaling and PCA: fitted once, stored in the run, and applied to one frame or clip at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

Rows = Float[np.ndarray, "... features"]
CLIP = 6.0


class Scaler(NamedTuple):
    """`z = clip((x - mean) / deviation, -CLIP, CLIP)`. A missing value becomes 0, the mean."""

    mean: Float[np.ndarray, " features"]
    deviation: Float[np.ndarray, " features"]

    def __call__(self, x: Rows) -> Rows:
        return np.nan_to_num(np.clip((x - self.mean) / self.deviation, -CLIP, CLIP)).astype(np.float32)


def fit_scaler(parts: Sequence[Rows]) -> Scaler:
    """Each feature's mean and deviation over all rows of all `parts`, ignoring NaN."""
    parts = [part.reshape(-1, part.shape[-1]) for part in parts]
    count = np.maximum(sum((~np.isnan(part)).sum(axis=0) for part in parts), 1)
    mean = sum(np.nansum(part, axis=0, dtype=np.float64) for part in parts) / count
    deviation = np.sqrt(sum(np.nansum((part - mean) ** 2, axis=0) for part in parts) / count)
    # A feature that varies only by rounding says nothing, whatever its unit: scale it to 0.
    return Scaler(mean, np.where(deviation > 1e-6 * np.abs(mean), deviation, np.inf))


def principal_axes(parts: Sequence[Rows], variance: float) -> Float[np.ndarray, "features components"]:
    """The fewest principal axes that keep the share `variance` of the variance of `parts`, the largest first."""
    from sklearn.decomposition import PCA

    rows = np.concatenate(parts)
    solver = "covariance_eigh" if len(rows) > rows.shape[1] else "full"
    return np.ascontiguousarray(PCA(variance, svd_solver=solver).fit(rows).components_.T, np.float32)
