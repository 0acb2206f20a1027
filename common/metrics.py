"""Scores."""

from typing import Any

import numpy as np
from jaxtyping import ArrayLike, Float, Int


def ccc(prediction: Float[ArrayLike, "*frames"], gold: Float[ArrayLike, "*frames"], mask: Any = None) -> Any:
    """Lin's concordance correlation: `2 cov / (var_p + var_g + (mean_p - mean_g)^2)`, dividing by N.

    All frames are pooled, so concatenate the recordings first. Frames where `mask` is false are ignored, whatever they
    hold. Two equal constants score 0. JAX arrays give a differentiable result; anything else is scored in float64.
    """
    from_jax = [a for a in (prediction, gold, mask) if hasattr(a, "at") and hasattr(a, "__array_namespace__")]
    xp = from_jax[0].__array_namespace__() if from_jax else np
    p, g = (xp.asarray(a, dtype=float) for a in (prediction, gold))
    if p.shape != g.shape:
        raise ValueError(f"prediction has shape {p.shape} and gold {g.shape}. They must be the same.")
    keep = xp.ones(p.shape, bool) if mask is None else xp.asarray(mask, dtype=bool)
    count = xp.maximum(keep.sum(), 1)
    p, g = xp.where(keep, p, 0), xp.where(keep, g, 0)
    mean_p, mean_g = p.sum() / count, g.sum() / count
    p, g = xp.where(keep, p - mean_p, 0), xp.where(keep, g - mean_g, 0)
    spread = (p * p + g * g).sum() / count + (mean_p - mean_g) ** 2
    return 2 * (p * g).sum() / count / xp.where(spread == 0, 1, spread)


def unweighted_accuracy(prediction: Int[ArrayLike, " clips"], gold: Int[ArrayLike, " clips"]) -> float:
    """UA: the mean recall over the classes that occur in `gold`."""
    prediction, gold = np.asarray(prediction), np.asarray(gold)
    return float(np.mean([np.mean(prediction[gold == label] == label) for label in np.unique(gold)]))


def weighted_accuracy(prediction: Int[ArrayLike, " clips"], gold: Int[ArrayLike, " clips"]) -> float:
    """WA: the share of clips that are right."""
    return float(np.mean(np.asarray(prediction) == np.asarray(gold)))
