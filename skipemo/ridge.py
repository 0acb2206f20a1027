"""The baseline: ridge regression on the network's own inputs, averaged over 4 s in place of a memory."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from common.linear import ridge
from skipemo.centring import smoothed
from skipemo.context import stack_neighbours
from skipemo.corpora.recording import Recording
from skipemo.frontend import Frontend

_WIDEST = 8192  # past this, the normal equations take longer than the network


def ridge_predictions(
    frontend: Frontend, train: Sequence[Recording], evaluated: Sequence[Recording]
) -> list[Float[np.ndarray, " frames"]] | None:
    """Predictions stretched to the labels' variance, as CCC rewards. None if the inputs are too wide."""

    def design(recording: Recording) -> np.ndarray:
        inputs = frontend.inputs(recording.features)
        stacked = stack_neighbours(inputs, np.arange(len(inputs)), frontend.stack, len(inputs))
        return smoothed(stacked, frontend.period * frontend.stride)

    def labelled(recording: Recording) -> tuple[np.ndarray, np.ndarray]:
        y = frontend.targets(recording)
        return design(recording)[~np.isnan(y)], y[~np.isnan(y)]

    if frontend.inputs(train[0].features[:1]).shape[1] * frontend.stack > _WIDEST:
        return None
    weights, power = ridge(map(labelled, train), penalty=0.1)
    weights /= max(np.sqrt(power), 1e-12)
    return [frontend.to_frames(design(recording) @ weights, len(recording.times)) for recording in evaluated]
