"""A trained model with all that it needs to predict."""

import dataclasses
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import flax.linen as nn
import numpy as np
from jaxtyping import ArrayLike, Float

from common.errors import UserError
from common.features.feature_set import FeatureSet
from common.numerics.scaling import Scaler
from common.runs import folder as runs
from skipemo.corpora.arrays import as_frames
from skipemo.corpora.recording import Clock, Modality, column_names
from skipemo.inputs import CONTEXTS
from skipemo.inputs.centring import Centring
from skipemo.inputs.frontend import Frontend, Linear, View
from skipemo.inputs.units import unlike_training
from skipemo.nn.names import CELL_NAMES
from skipemo.nn.regressor import Regressor
from skipemo.training.model import build_model, run_in_chunks
from skipemo.training.settings import TrainingSettings

RUN_KIND = "avec"
_IF_NOT_SAVED = {"gate_reads": "state", "steering": 0.0, "pool": 1}  # as runs were before these settings


class Track(NamedTuple):
    """A row for each seed, at the label rate. Their mean is the prediction."""

    values: Float[np.ndarray, "seeds frames targets"]
    updated: Float[np.ndarray, "seeds frames"]  # 1 where the frame's step updated the state
    problem: str = ""  # why the values cannot be trusted


@dataclasses.dataclass(frozen=True, repr=False)
class Tracker:
    record: Mapping[str, Any]  # its config.json
    settings: TrainingSettings
    model: Regressor
    frontend: Frontend
    params: Sequence[Any] = ()  # of each seed
    seeds: Sequence[int] = ()  # from which a random control draws its plans

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(self.record["settings"]["target"].split("+"))

    @property
    def clock(self) -> Clock:
        return Clock(**self.record["clock"])

    @property
    def modalities(self) -> tuple[Modality, ...]:
        return tuple(Modality(**item | {"columns": tuple(item["columns"])}) for item in self.record["modalities"])

    @property
    def follows_audio(self) -> bool:
        """Whether all that it reads is windows of past audio."""
        return self.frontend.live and [modality.columns for modality in self.modalities] == [()]

    def feature_set(self, of: Callable[[str], FeatureSet], features: str | None = None) -> FeatureSet:
        """`of` the features that it was trained on. `features` says where their weights are, if they have moved."""
        return of(features or self.record["settings"]["features"]).checked_against(self.record["pretrained_weights"])

    def predict(self, features: Float[ArrayLike, "frames features"], warn: bool = True) -> Track:
        """Tracks one recording from its raw features, one row for each `clock.period`. Warns of a `problem`."""
        frontend, x = self.frontend, as_frames(features, "features", len(self.frontend.scaler.mean))
        problem = unlike_training(x, frontend.scaler, column_names(self.modalities), frontend.period)
        if problem and warn:
            warnings.warn(problem, stacklevel=2)
        steps, rate = frontend.steps(x), self.settings.update_rate or 1
        results = [
            run_in_chunks(self.model, frontend, params, steps, rate, seed)
            for params, seed in zip(self.params, self.seeds, strict=True)
        ]
        return Track(
            np.array([frontend.to_frames(values, len(x)) for values, _ in results]),
            np.array([updates[np.arange(len(x)) // frontend.stride] for _, updates in results]),
            problem,
        )

    def arrays(self) -> dict[str, Any]:
        frontend, view = self.frontend, self.frontend.view
        arrays = {
            "params": {str(i): params for i, params in enumerate(self.params)},
            "seeds": np.array(self.seeds),
            "scaler": frontend.scaler._asdict(),
            "labels": np.array([frontend.label_mean, frontend.label_deviation]),
            "label_range": frontend.label_range,
            "view": np.array([CONTEXTS.index(view.context), view.window, view.delay]),
            "live_hop": np.array(frontend.hop) if frontend.live else None,
            "axes": frontend.axes,
            "centring": frontend.centring and frontend.centring.probe,
            "linear": frontend.linear
            and {"weights": frontend.linear.weights, "share": np.array(frontend.linear.share)},
        }
        return {name: value for name, value in arrays.items() if value is not None}

    def save(self, path: str | Path) -> None:
        """Writes a run folder, which `load` and `run_avec predict` open."""
        runs.save_run(path, self.record, self.arrays())

    @classmethod
    def load(cls, folder: str | Path, cell: nn.RNNCellBase | None = None) -> Self:
        """A folder holds no code, so a model with a user's own `cell` needs that again."""
        record, arrays = runs.load(folder, RUN_KIND)
        saved, names = (
            _IF_NOT_SAVED | record["settings"],
            {field.name for field in dataclasses.fields(TrainingSettings)},
        )
        settings = TrainingSettings(**{name: saved[name] for name in names & saved.keys()})
        settings = dataclasses.replace(settings, engine="auto")  # this machine may not be the one that trained
        if (cell is None) != (settings.cell in CELL_NAMES):
            cure = "Load it in Python with Tracker.load(path, cell=...)" if cell is None else "Leave cell out"
            raise UserError(f"{folder} was trained with the cell {settings.cell}. {cure}.")
        (context, window, delay), (mean, deviation) = arrays["view"].tolist(), arrays["labels"]
        centring = Centring(arrays["centring"]) if "centring" in arrays else None
        linear = Linear(arrays["linear"]["weights"], float(arrays["linear"]["share"])) if "linear" in arrays else None
        frontend = Frontend(
            *(Scaler(**arrays["scaler"]), arrays.get("axes"), mean, deviation, arrays.get("label_range")),
            *(record["clock"]["period"], saved["interpolate"]),
            View(CONTEXTS[context], window, delay, bool(centring)),
            centring,
            settings.pooled_steps,
            linear,
            int(arrays.get("live_hop", 1)),
            "live_hop" in arrays,
        )
        params = [arrays["params"][str(i)] for i in range(len(arrays["params"]))]
        seeds = list(map(int, arrays.get("seeds", [settings.seed] * len(params))))  # older folders share one plan
        return cls(record, settings, build_model(settings, len(mean), cell), frontend, params, seeds)
