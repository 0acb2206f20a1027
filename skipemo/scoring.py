"""Scores at the label rate, against untouched labels."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from common.metrics import ccc
from skipemo.corpora.recording import Recording


def pooled_ccc(recordings: Sequence[Recording], predictions: Sequence[Float[np.ndarray, " frames"]]) -> float:
    """CCC over every label of every recording, concatenated. NaN if there is no label."""
    pairs = [
        (values[recording.frames_at(recording.label_times)], recording.labels)
        for recording, values in zip(recordings, predictions, strict=True)
        if recording.label_times is not None
    ]
    predicted, gold = np.concatenate([np.empty((2, 0)), *pairs], axis=1)
    return float(ccc(predicted, gold, ~np.isnan(gold))) if np.isfinite(gold).any() else np.nan
