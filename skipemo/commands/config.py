"""The settings of `run_avec`."""

import copy
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from common.errors import UserError
from common.settings import Settings, as_flags, listed, place, setting
from skipemo.evaluation.settings import SearchSettings
from skipemo.inputs import CONTEXTS
from skipemo.nn.names import CELL_NAMES, CONTROLS, NARROWEST_DROPPED, gate_of
from skipemo.training.settings import CellSettings, LearningSettings, TrainingSettings
lazy from skipemo.corpora.recording import Corpus
lazy from skipemo.inputs.frontend import Frontend

_PAPER = {
    "features": "egemaps",
    "delay": 0.0,
    "centre": False,
    "epochs": 100,
    "interpolate": False,
    "linear": 0.0,
    "gate_reads": "state",
    "gate_speed": 1.0,
    "steering": 0.0,
    "pool": 1,
    "input_dropout": 0.0,
    "offset_noise": 0.0,
    "averaging": 0.0,
    "crop": 0,
    "batch_size": 3,
}
_CAUSAL = {"context": "original", "interpolate": False}
_LIVE = _CAUSAL | {
    "delay": 0.0,
    "centre": True,
    "epochs": 15,
    "update_rate": 1.0,
    # These three would otherwise read the skipped steps.
    "gate_reads": "state",
    "pool": 1,
    "linear": 0.0,
    "crop": 32,
    "batch_size": 32,
    "learning_rate": 6e-3,
    "averaging": 0.99,
    "offset_noise": 0.5,  # a running mean leaves more of the voice than a recording's own
}


@dataclass(frozen=True, kw_only=True)
class Files(Settings):
    """Where a command reads and writes, and how it reads."""

    data: str | None = place(None, "The corpus folder. Without it, a built-in synthetic corpus is used.")
    workdir: str | None = place(None, "The run folder to write. Without it, a new one is made under runs/.")
    features: str = setting(
        "whisper-small", "For audio files: whisper-tiny, -base, -small, a Whisper folder, or egemaps."
    )
    frame_rate: float | None = setting(None, "Video frames a second, for OpenFace tables with wrong times.", low=0.01)
    raters: str = setting("mean", "How single raters are fused; ewe weighs them by agreement.", choices=("mean", "ewe"))


@dataclass(frozen=True, kw_only=True)
class Recipe(Settings):
    """The preset, and how a recording's frames meet the model's steps."""

    preset: str = setting("default", "The recipe. Other flags override it.", choices=("default", "paper", "live"))
    pca: float | None = setting(None, "The share of variance that PCA keeps; 1 for no PCA.", low=0.01, high=1)
    interpolate: bool = setting(True, "Join the predictions of blocks by lines, not steps.")

    _known_idle: ClassVar[Collection[str] | None] = None

    def knowing(self, idle: Collection[str]) -> Self:
        """The same settings, told what is `idle` once the data has been seen."""
        twin = copy.copy(self)
        object.__setattr__(twin, "_known_idle", idle)
        return twin

    def _idle(self, cells: Collection[str], contexts: Collection[str | None], windows: Collection) -> Collection[str]:
        if self._known_idle is not None:
            return self._known_idle
        gates, blocks = set(map(gate_of, cells)), set(contexts) - {"original", "context1"} and set(windows) - {1}
        return [
            *["features", "frame_rate", "raters"] * (not getattr(self, "data", None)),
            *["gate_reads", "gate_bias", "gate_speed", "steering", "budget", "controls"] * ("skip" not in gates),
            *["update_rate"] * (gates == {""}),
            *["window"] * (set(contexts) == {"original"}),
            *["interpolate"] * (not blocks),
        ]


@dataclass(frozen=True, kw_only=True)
class Task(Settings):
    modality: str = setting("audio", "The corpus's folder of feature tables or audio; audio+visual fuses two.")
    target: str = setting("arousal", "The label column to learn; arousal+valence learns two.")


# A dataclass lists the fields of its last base first, and --help keeps that order.
@dataclass(frozen=True, kw_only=True)
class FitConfig(TrainingSettings, SearchSettings, Recipe, Task):
    """All that makes a tracker from a corpus in memory."""

    cell: str = setting(CellSettings.cell, "The recurrent cell.", choices=CELL_NAMES)

    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": _PAPER | {"context": "original", "window": 8, "update_rate": None},
        "live": _LIVE,
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if gate_of(self.cell) in CONTROLS and self.update_rate is None:
            raise UserError(
                f"--cell={self.cell} has no gate to learn a rate. Set --update_rate, or sweep's --controls."
            )
        ahead = {name: value for name, value in self.departures().items() if name in _CAUSAL}
        if self.live and (ahead := ahead | ({"delay": self.delay} if self.delay is None or self.delay < 0 else {})):
            raise UserError(f"{as_flags(ahead)} would look ahead, which --preset=live never does. Leave one out.")
        for flag, names in (("modality", self.modalities), ("target", self.targets)):
            if "" in names or len({name.casefold() for name in names}) < len(names):
                raise UserError(f"--{flag}={getattr(self, flag)} must be one name, or different names joined by +.")

    @classmethod
    def implied(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """The preset's rate gives way to any budget, and its single frames to a window."""
        budgeted = "budget" in given and gate_of(str(given.get("cell", cls.cell))) == "skip"
        widened = given.get("preset") == "paper" and given.get("window") not in (None, 1)
        return ({"update_rate": None} if budgeted else {}) | ({"context": "context3"} if widened else {})

    @property
    def idle(self) -> Collection[str]:
        return self._idle([self.cell], [self.context], [self.window])

    def on(self, corpus: Corpus, frontend: Frontend | None = None) -> Self:
        """Knowing what is idle on this corpus. A `frontend` shows what PCA and the search have left idle."""
        stacked = (self.window or NARROWEST_DROPPED) if self.context in ("context1", "context2", "context4") else 1
        width = frontend.width if frontend else stacked * sum(modality.width for modality in corpus.modalities)
        stepwise = ["interpolate"] if frontend and frontend.stride == 1 else []
        return self.knowing([*self.idle, *corpus.idle, *["input_dropout"] * (width < NARROWEST_DROPPED), *stepwise])

    @property
    def live(self) -> bool:
        return self.preset == "live"

    @property
    def modalities(self) -> tuple[str, ...]:
        return tuple(self.modality.split("+"))

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(self.target.split("+"))

    def pca_variance(self, modality: str) -> float:
        """The paper reduces visual features only."""
        if self.pca is not None:
            return self.pca
        visual = any(word in modality.lower() for word in ("visual", "video"))
        return 0.9 if self.preset == "paper" and visual else 1.0


@dataclass(frozen=True, kw_only=True)
class TrainConfig(FitConfig, Files):
    """The values of the `preset` named, overridden by the others given."""


@dataclass(frozen=True, kw_only=True)
class CrossvalConfig(TrainConfig):
    folds: int = setting(4, "The groups of recordings that are held out in turn.", low=2)


@dataclass(frozen=True, kw_only=True)
class SweepConfig(LearningSettings, SearchSettings, Recipe, Files):
    """Every modality, target, cell, context and window is trained, at the first budget or update rate."""

    preset: str = setting("default", "The recipe. Other flags override it.", choices=("default", "paper"))
    modality: tuple[str, ...] = setting((), "Folders of features or audio. If unset: audio and visual, if there.")
    target: tuple[str, ...] = setting((), "Label columns. If unset: arousal and valence, if there.")
    cell: tuple[str, ...] = listed(
        TrainConfig, "cell", (), "Cells. If unset: lstm and skip_lstm, with the controls and a curve of rates."
    )
    context: tuple[str, ...] = listed(TrainConfig, "context", CONTEXTS, "How frames are combined.")  # type: ignore[assignment]
    window: tuple[int, ...] = listed(TrainConfig, "window", (2, 4, 8, 16, 32, 50), "Frames in a context.")  # type: ignore[assignment]
    update_rate: tuple[float, ...] = listed(
        TrainConfig, "update_rate", (), "Shares of steps to update on. All but the first use only the first context."
    )
    budget: tuple[float, ...] = listed(
        TrainConfig, "budget", (), "Losses for each update. All but the first use only the first context."
    )
    controls: bool | None = setting(None, "On the first context, match each skip cell's rate by a fixed plan.")
    seeds: int = setting(5, "Models to train for each setting.", low=1, high=1000)
    keep_models: bool = setting(False, "Keep a run folder for each setting under models/.")

    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {"paper": _PAPER}

    @property
    def cells(self) -> tuple[str, ...]:
        return self.cell or ("lstm", "skip_lstm")

    @property
    def idle(self) -> Collection[str]:
        return self._idle(self.cells, self.context, self.window)


@dataclass(frozen=True, kw_only=True)
class PredictConfig(Settings):
    model: str | None = place(None, "A run folder written by train.")
    input: str | None = place(
        None, "A feature table, an audio file, a folder of them, a corpus, or - for a live stream."
    )
    output: str | None = place(None, "The file to write: .csv, or .html. If unset, predictions.csv; a stream has none.")
    features: str | None = setting(None, "Where the run's Whisper weights are now, if they have moved.")
    frame_rate: float | None = setting(None, "Video frames a second, for OpenFace tables with wrong times.", low=0.01)


@dataclass(frozen=True, kw_only=True)
class BenchConfig(Settings):
    """The lists' first values make the base case. Each other value is tried in turn, with the rest at the base."""

    workdir: str | None = place(None, "The folder to write. Without it, a new one is made under runs/.")
    cell: str = setting("skip_lstm", "The recurrent cell.", choices=("skip_lstm", "skip_gru"))
    frames: tuple[int, ...] = setting((1756, 8, 16, 200, 20000), "Sequence lengths.", low=1)
    batch: tuple[int, ...] = setting((3, 1, 32), "Batch sizes.", low=1)
    hidden: tuple[int, ...] = setting((64, 256), "Widths of the cell.", low=1)
    features: tuple[int, ...] = setting((88, 2640), "Widths of the input.", low=1)
    update_rate: tuple[float, ...] = setting((0.5, 0.1, 0.2, 1.0), "Rounded to 1 / n.", low=0.001, high=1)
    unroll: tuple[int, ...] = setting((1, 2, 4), "Unroll factors of the scan engine.", low=1)
    longest_unrolled: int = setting(16, "The most frames for which the unrolled engine is compiled.", low=0)
    seconds: float = setting(0.15, "How long to repeat each call for, with at least three repeats.", low=0)
