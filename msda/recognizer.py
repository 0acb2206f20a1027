"""A trained model with all that it needs to predict."""

import dataclasses
from functools import cache
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Float

from common import runs
from common.normalize import Scaler, fit_scaler
from common.packing import compiled
from msda.config import TrainConfig
from msda.model import MSDA
from msda.train import build_model

RUN_KIND = "crosscorpus"
_BATCH = 32  # one shape for every call, so a clip's arithmetic is the same whatever comes with it

Clips = Float[np.ndarray, "clips 1+segments features"]


def fit_clip_scaler(features: Clips) -> Scaler:
    """Statistics of the utterances, and others that all the segments share."""
    utterances, segments = fit_scaler([features[:, 0]]), fit_scaler([features[:, 1:]])
    return Scaler(
        *(
            np.stack([whole, *[part] * (features.shape[1] - 1)])
            for whole, part in zip(utterances, segments, strict=True)
        )
    )


@dataclasses.dataclass(frozen=True)
class Recognizer:
    config: TrainConfig
    classes: tuple[str, ...]
    scaler: Scaler  # the target corpus's
    variables: list[Any]  # of each seed

    def probabilities(self, features: Clips) -> Float[np.ndarray, "seeds clips classes"]:
        """From raw features. The mean over seeds is the prediction."""
        if features.shape[1:] != self.scaler.mean.shape:
            raise ValueError(f"features must be [clips, *{self.scaler.mean.shape}], not {features.shape}.")
        run, variables = _batch_program(build_model(self.config, len(self.classes))), jax.device_put(self.variables)
        batches = []
        for start in range(0, len(features), _BATCH):
            batch = np.resize(self.scaler(features[start : start + _BATCH]), (_BATCH, *features.shape[1:]))
            batches.append([run(member, batch) for member in variables])
        return np.concatenate(batches, axis=1)[:, : len(features)]

    def save(self, folder: Path) -> None:
        variables = {str(i): member for i, member in enumerate(self.variables)}
        runs.save_model(folder, {"variables": variables, "scaler": self.scaler._asdict()})

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        record, arrays = runs.load(folder, RUN_KIND)
        variables = [arrays["variables"][str(i)] for i in range(len(arrays["variables"]))]
        return cls(TrainConfig(**record["settings"]), tuple(record["classes"]), Scaler(**arrays["scaler"]), variables)


@cache
def _batch_program(model: MSDA) -> Any:
    return compiled(lambda variables, clips: jax.nn.softmax(model.apply(variables, clips).emotion))  # type: ignore[union-attr]
