"""A trained model with all that it needs to predict."""

import dataclasses
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float

from common import runs
from common.normalize import Scaler
from common.packing import compiled
from skipemo.config import CONTEXTS, TrainConfig
from skipemo.context import stack_neighbours
from skipemo.corpora.recording import Clock
from skipemo.frontend import Frontend
from skipemo.model import Regressor, build_model
from skipemo.rnn import first_carry

RUN_KIND = "avec"
_CHUNK_STEPS = 1024  # recordings of every length go through one compiled program


class Track(NamedTuple):
    """A row for each seed, at the label rate. Their mean is the prediction."""

    values: Float[np.ndarray, "seeds frames"]
    updated: Float[np.ndarray, "seeds frames"]  # 1 where the frame's step updated the state


@dataclasses.dataclass(frozen=True)
class Tracker:
    config: TrainConfig
    frontend: Frontend
    params: list[Any]  # of each seed
    clock: Clock
    columns: tuple[str, ...]  # of the feature tables; none for audio

    def predict(self, features: Float[np.ndarray, "frames features"]) -> Track:
        """Tracks one recording from its raw features, one row for each `clock.period`."""
        features, width = np.asarray(features), len(self.frontend.scaler.mean)
        if features.ndim != 2 or features.shape[1] != width or not len(features):
            raise ValueError(f"features must be [frames, {width}], not {features.shape}.")
        inputs, run = self.frontend.inputs(features), _chunk_program(build_model(self.config))
        carries, chunks = [first_carry(params["rnn"]["initial_state"], batch=1) for params in self.params], []
        for start in range(0, len(inputs), _CHUNK_STEPS):
            x = stack_neighbours(inputs, np.arange(start, start + _CHUNK_STEPS), self.frontend.stack, len(inputs))
            lengths = np.array([len(inputs) - start], np.int32)
            results = [run(params, x[None], lengths, carry) for params, carry in zip(self.params, carries, strict=True)]
            carries = [result[2] for result in results]
            chunks.append(np.array([result[:2] for result in results])[:, :, 0])
        values, updates = np.concatenate(chunks, axis=-1).swapaxes(0, 1)
        frames = len(features)
        return Track(self.frontend.to_frames(values, frames), updates[:, np.arange(frames) // self.frontend.stride])

    def save(self, folder: Path) -> None:
        front = self.frontend
        arrays = {
            "params": {str(i): params for i, params in enumerate(self.params)},
            "scaler": front.scaler._asdict(),
            "labels": np.array([front.label_mean, front.label_deviation]),
            "context": np.array([CONTEXTS.index(front.context), front.window, front.delay]),
        }
        runs.save_model(folder, arrays | ({} if front.axes is None else {"axes": front.axes}))

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        record, arrays = runs.load(folder, RUN_KIND)
        config = TrainConfig(**record["settings"] | {"engine": "auto"})  # this machine may not be the one that trained
        clock, (context, window, delay) = Clock(**record["clock"]), arrays["context"].tolist()
        scaler, (mean, deviation) = Scaler(**arrays["scaler"]), arrays["labels"].tolist()
        frontend = Frontend(scaler, arrays.get("axes"), mean, deviation, clock.period, CONTEXTS[context], window, delay)
        params = [arrays["params"][str(i)] for i in range(len(arrays["params"]))]
        return cls(config, frontend, params, clock, tuple(record["columns"]))


@cache
def _chunk_program(model: Regressor) -> Any:
    return compiled(lambda params, x, lengths, carry: model.apply({"params": params}, x, lengths, carry))
