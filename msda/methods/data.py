"""What every method takes."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

# Row 0 of a clip describes the utterance, and the rest its segments. Whisper's blocks are its views; IS10 has one.
Features = Float[np.ndarray, "clips 1+segments views width"]
Logits = Float[np.ndarray, "clips classes"]
Arrays = dict[str, Any]  # one trained model, as it is stored


class Clips(NamedTuple):
    features: Features
    speakers: Int[np.ndarray, " clips"]  # counted from 0; -1 if unknown

    @property
    def utterances(self) -> Float[np.ndarray, "clips width"]:
        return self.features[:, 0].mean(axis=1)


class Task(NamedTuple):
    """The target's labels are not here, so no method can read them."""

    source: Clips
    labels: Int[np.ndarray, " source"]
    target: Clips

    @property
    def one_hot(self) -> Float[np.ndarray, "source classes"]:
        return np.eye(self.labels.max() + 1, dtype=np.float32)[self.labels]

    @property
    def balance(self) -> Float[np.ndarray, " source"]:
        """Weights that give every class the same total, and average 1."""
        counts = np.bincount(self.labels)
        return (len(self.labels) / len(counts) / counts[self.labels]).astype(np.float32)
