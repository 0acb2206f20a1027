"""Scores at the label rate, against untouched labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from common.metrics import ccc_of_moments, moments_of
from common.numerics.bootstrap import resampled
from skipemo.corpora.recording import Recording

Predictions = Sequence[Float[np.ndarray, "frames targets"]]


def recording_moments(
    recordings: Sequence[Recording], predictions: Predictions
) -> Float[np.ndarray, "labelled targets 6"]:
    """Adding these up concatenates the recordings."""
    moments = [
        moments_of(values[recording.frames_at(recording.label_times)].T, recording.labels.T)
        for recording, values in zip(recordings, predictions, strict=True)
        if recording.label_times is not None and recording.labels is not None
    ]
    return np.array(moments) if moments else np.zeros((0, 1, 6))


def pooled_ccc(recordings: Sequence[Recording], predictions: Predictions, avec: bool = False) -> float:
    """CCC over every label of every recording, concatenated, and averaged over the targets. NaN without labels."""
    return float(ccc_of_moments(recording_moments(recordings, predictions).sum(axis=0), avec).mean())


class Standing(NamedTuple):
    """What is needed to set one method beside another that was scored on the same recordings."""

    ccc: float
    draws: Float[np.ndarray, " draws"]  # of a bootstrap over the groups
    by_group: dict[str, float]  # the CCC within each


def standing_of(
    recordings: Sequence[Recording], predictions: Predictions, groups: Sequence[str] | None = None
) -> Standing:
    """`groups` names each recording's speaker, whose recordings are not independent. Otherwise each is its own."""
    names = groups or [recording.name for recording in recordings]
    names = [name for name, recording in zip(names, recordings, strict=True) if recording.labels is not None]
    moments, distinct = recording_moments(recordings, predictions), list(dict.fromkeys(names))
    totals = np.zeros((len(distinct), *moments.shape[1:]))
    np.add.at(totals, [distinct.index(name) for name in names], moments)
    return Standing(
        float(ccc_of_moments(totals.sum(axis=0)).mean()),
        resampled(totals, ccc_of_moments).mean(axis=-1),
        dict(zip(distinct, ccc_of_moments(totals).mean(axis=-1).tolist(), strict=True)),
    )


def mean_standing(standings: Sequence[Standing]) -> Standing:
    """The mean of the scores, such as several seeds'. It is not the score of their mean prediction."""
    return Standing(
        float(np.mean([one.ccc for one in standings])),
        np.mean([one.draws for one in standings], axis=0),
        {name: float(np.mean([one.by_group[name] for one in standings])) for name in standings[0].by_group},
    )
