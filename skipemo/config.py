"""The settings of `run_avec.py`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from common.settings import Settings, setting

CELL_NAMES = ("skip_lstm", "lstm", "skip_gru", "gru")
CONTEXTS = ("original", "context1", "context2", "context3", "context4")
ENGINE_NAMES = ("auto", "scan", "unrolled", "sparse")


@dataclass(frozen=True, kw_only=True)
class TrainConfig(Settings):
    """Use `TrainConfig.create(preset=..., ...)` to start from a preset."""

    data: str | None = setting(None, "The corpus folder. Without it, a built-in synthetic corpus is used.")
    workdir: str | None = setting(None, "The run folder to write. Without it, a new one is made under runs/.")
    preset: str = setting("default", "The recipe. Other flags override it.", choices=("default", "paper"))
    modality: str = setting("audio", "The corpus's folder of feature tables or audio files.")
    target: str = setting("arousal", "The label column to learn.")
    features: str = setting("egemaps", "What to extract from audio files.", choices=("egemaps",))
    pca: float | None = setting(None, "Share of variance that PCA keeps; 1 for no PCA. Unset: see the docs.", low=0.01, high=1)
    context: str = setting("original", "How frames are combined.", choices=CONTEXTS)
    window: int = setting(8, "Frames in a context, at the label rate.", low=1, high=1000)
    delay: float = setting(0.0, "Seconds by which the ratings lag the recording.", low=0, high=60)
    cell: str = setting("skip_lstm", "The recurrent cell.", choices=CELL_NAMES)
    hidden: int = setting(64, "Units in each layer.", low=1, high=4096)
    layers: int = setting(1, "Recurrent layers.", low=1, high=16)
    gate_bias: float = setting(1.0, "The update gate's initial bias.")
    engine: str = setting("auto", "How the recurrence is run.", choices=ENGINE_NAMES)
    loss: str = setting("ccc", "1 - CCC, or mean squared error.", choices=("ccc", "mse"))
    budget: float = setting(0.0, "The loss added for each update in a recording.", low=0)
    dropout: float = setting(0.5, "Dropout on the recurrent outputs.", low=0, high=0.99)
    learning_rate: float = setting(3e-3, "Adam's learning rate.", low=0)
    batch_size: int = setting(3, "Recordings in a batch.", low=1)
    epochs: int = setting(100, "Passes over the training set.", low=1)
    seeds: int = setting(1, "Models to train. Their mean is what predict uses.", low=1, high=1000)
    seed: int = setting(0, "The first seed.", low=0, high=2**31 - 1001)

    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {"paper": {}}

    @property
    def pca_variance(self) -> float:
        """The paper reduces visual features only."""
        if self.pca is not None:
            return self.pca
        return 0.9 if self.preset == "paper" and self.modality.lower().startswith(("visual", "video")) else 1.0


@dataclass(frozen=True, kw_only=True)
class PredictConfig(Settings):
    model: str | None = setting(None, "A run folder written by train.")
    input: str | None = setting(None, "A feature table, an audio file, a folder of them, or a corpus.")
    output: str = setting("predictions.csv", "The CSV file to write.")
