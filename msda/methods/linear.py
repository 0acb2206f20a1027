"""The baseline: balanced logistic regression with C = 0.01, each corpus scaled by its own statistics."""

import numpy as np

from common.normalize import Scaler, fit_scaler
from msda.config import TrainConfig
from msda.methods.data import Arrays, Clips, Logits, Task


def fit(config: TrainConfig, task: Task, seed: int) -> Arrays:
    from sklearn.linear_model import LogisticRegression

    source = task.source.utterances
    model = LogisticRegression(C=0.01, class_weight="balanced", max_iter=1000)
    model.fit(fit_scaler([source])(source), task.labels)
    weights = np.column_stack([model.coef_, model.intercept_]).T
    if weights.shape[1] == 1:  # two classes have one logit
        weights = np.column_stack([-weights, weights]) / 2
    return {"scaler": fit_scaler([task.target.utterances])._asdict(), "weights": weights[:-1], "bias": weights[-1]}


def logits(config: TrainConfig, model: Arrays, clips: Clips) -> Logits:
    return Scaler(**model["scaler"])(clips.utterances) @ model["weights"] + model["bias"]
