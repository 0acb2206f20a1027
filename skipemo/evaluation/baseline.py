"""Ridge regression on the network's own features, averaged over 4 s in place of a memory.

It is the baseline, and the tracker's linear path.
"""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from common.numerics.ridge import ridge
from skipemo.corpora.recording import Recording
from skipemo.inputs.centring import smoothed
from skipemo.inputs.context import trailing_mean
from skipemo.inputs.frontend import Frontend

WIDEST = 10_000  # past this, the normal equations need gigabytes


def ridge_predictions(
    frontend: Frontend, train: Sequence[Recording], evaluated: Sequence[Recording]
) -> list[Float[np.ndarray, "frames targets"]] | None:
    """The baseline's predictions, or None if the features are too wide. A live one hears only the last 2 s."""
    # Once averaged, stacked neighbours would repeat one another. The average is centred, so it already looks ahead.
    view = frontend.view._replace(context="context3", window=frontend.stride, delay=max(frontend.view.delay, 0))
    frontend = frontend._replace(view=frontend.view if frontend.live else view, pool=1)

    def design(recording: Recording) -> np.ndarray:
        inputs = frontend.inputs(recording.features)
        if frontend.live:
            return trailing_mean(inputs, max(1, frontend.recent_steps // 2))
        return smoothed(inputs, frontend.period * frontend.stride)

    if frontend.components > WIDEST:
        return None
    weights = _stretched_weights(frontend, train, design)
    return [frontend.to_frames(design(recording) @ weights, len(recording.times)) for recording in evaluated]


def linear_weights(frontend: Frontend, train: Sequence[Recording]) -> Float[np.ndarray, "components targets"]:
    """Of the linear path, which looks no further ahead than the cell."""
    return _stretched_weights(frontend, train, lambda recording: frontend.recent(frontend.frames(recording.features)))


def _stretched_weights(
    frontend: Frontend, train: Sequence[Recording], design: Callable[[Recording], np.ndarray]
) -> Float[np.ndarray, "components targets"]:
    """Their predictions have the labels' variance, as CCC rewards."""

    def of_target(column: int) -> np.ndarray:
        pairs = ((design(r), frontend.targets(r.frame_labels(frontend.period))[:, column]) for r in train)
        weights, power = ridge(((x[~np.isnan(y)], y[~np.isnan(y)]) for x, y in pairs), penalty=0.1)
        return weights / max(np.sqrt(power), 1e-12)

    return np.stack([of_target(column) for column in range(len(frontend.label_mean))], axis=1, dtype=np.float32)
