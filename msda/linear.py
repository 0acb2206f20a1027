"""The baseline beside every score."""

import numpy as np
from jaxtyping import Float, Int

from common.normalize import fit_scaler


def linear_predictions(
    source: Float[np.ndarray, "source features"],
    labels: Int[np.ndarray, " source"],
    target: Float[np.ndarray, "target features"],
) -> Int[np.ndarray, " target"]:
    """Balanced logistic regression with C = 0.01, each corpus scaled by its own statistics."""
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=0.01, class_weight="balanced", max_iter=1000)
    return model.fit(fit_scaler([source])(source), labels).predict(fit_scaler([target])(target))
