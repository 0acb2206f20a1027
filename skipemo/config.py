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
    pca: float | None = setting(
        None, "Share of variance that PCA keeps; 1 for no PCA. Unset: see the docs.", low=0.01, high=1
    )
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


@dataclass(frozen=True, kw_only=True)
class BenchConfig(Settings):
    """The lists' first values make the base case. Each other value is tried in turn, with the rest at the base."""

    workdir: str | None = setting(None, "The folder to write. Without it, a new one is made under runs/.")
    cell: str = setting("skip_lstm", "The recurrent cell.", choices=CELL_NAMES[::2])
    frames: tuple[int, ...] = setting((1756, 8, 16, 200, 20000), "Sequence lengths.", low=1)
    batch: tuple[int, ...] = setting((3, 1, 32), "Batch sizes.", low=1)
    hidden: tuple[int, ...] = setting((64, 256), "Widths of the cell.", low=1)
    features: tuple[int, ...] = setting((88, 2640), "Widths of the input.", low=1)
    update_rate: tuple[float, ...] = setting((0.5, 0.1, 0.2, 1.0), "Rounded to 1 / n.", low=0.001, high=1)
    unroll: tuple[int, ...] = setting((1, 2, 4), "Unroll factors of the scan engine.", low=1)
    longest_unrolled: int = setting(16, "The most frames for which the unrolled engine is compiled.", low=0)
    seconds: float = setting(0.25, "How long to repeat each call for, with at least three repeats.", low=0)
