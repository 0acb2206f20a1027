"""The baseline beside every score: ridge regression on the very inputs that the network gets."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg
from jaxtyping import Float

from skipemo.context import stack_neighbours
from skipemo.corpora.recording import Recording
from skipemo.frontend import Frontend

_PENALTY = 0.1  # for each step, so it does not fade on a larger corpus
_WIDEST = 8192  # past this, the normal equations take longer than the network


def ridge_predictions(
    frontend: Frontend, train: Sequence[Recording], evaluated: Sequence[Recording]
) -> list[Float[np.ndarray, " frames"]] | None:
    """Predictions stretched to the labels' variance, as CCC rewards. None if the inputs are too wide."""

    def design(recording: Recording) -> np.ndarray:
        inputs = frontend.inputs(recording.features)
        return stack_neighbours(inputs, np.arange(len(inputs)), frontend.stack, len(inputs))

    width = frontend.inputs(train[0].features[:1]).shape[1] * frontend.stack
    if width > _WIDEST:
        return None
    gram, moment, count = np.zeros((width, width)), np.zeros(width), 0
    for recording in train:
        y = frontend.targets(recording)
        x, y = design(recording)[~np.isnan(y)], y[~np.isnan(y)]
        gram, moment, count = gram + x.T @ x, moment + y @ x, count + len(y)
    weights = scipy.linalg.solve(gram + _PENALTY * count * np.eye(width), moment, assume_a="pos")
    weights /= max(np.sqrt(weights @ gram @ weights / count), 1e-12)
    return [frontend.to_frames(design(recording) @ weights, len(recording.times)) for recording in evaluated]
