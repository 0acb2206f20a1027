"""Ridge regression on the source alone. It treats every clip by itself, so no target's proportions can mislead it."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from jaxtyping import UInt8

from common.numerics.scaling import Scaler, chunks
from msda.methods.protocol import Arrays, Clips, Features, Logits, Method, Task
from msda.methods.teacher.evidence import source_ridge
from msda.methods.teacher.guessing import SHARPNESS
from msda.methods.teacher.views import linear_logits, side_by_side

_BITS, _SAME_CLIP = 256, 40  # of a hash, and those in which copies of a clip may differ


@dataclass(frozen=True)
class SourceOnly(Method):
    whiten: bool = True

    needs_target: ClassVar[bool] = False
    sees_target: ClassVar[bool] = False

    def fit(self, task: Task, seed: int) -> Arrays:
        model, _ = source_ridge(task, self.whiten)
        return model | {"hashes": _hashes(model, task.source.features)}

    def logits(self, model: Arrays, clips: Clips) -> Logits:
        return SHARPNESS * source_scores(model, clips.features)


def source_scores(model: Arrays, features: Features) -> Logits:
    """The ready model also has weights for telephone speech, and a classifier of the channel to tell when."""
    scores = linear_logits(model, features)
    if "telephone" not in model:
        return scores
    is_call = linear_logits(model["channel"], features).argmax(axis=1, keepdims=True)
    return np.where(is_call, linear_logits(model["telephone"], features), scores)


def was_trained_on(model: Arrays, features: Features) -> bool:
    """Whether any of these clips was in the source, even if it has been converted since."""
    if "telephone" in model and was_trained_on(model["telephone"], features):
        return True
    own, pieces = model["hashes"], chunks(len(features), model["hashes"].size)
    differences = (np.bitwise_count(_hashes(model, features[rows])[:, None] ^ own).sum(axis=2) for rows in pieces)
    return any(counts.min() <= _SAME_CLIP for counts in differences)


def _hashes(model: Arrays, features: Features) -> UInt8[np.ndarray, "clips bytes"]:
    """The signs of sums of scaled features. Like clips get like hashes, from which no features can be recovered."""
    z = Scaler(**model["scaler"])(side_by_side(features))
    return np.packbits(np.add.reduceat(z, np.arange(_BITS) * z.shape[1] // _BITS, axis=1) > 0, axis=1)
