"""The settings of `run_crosscorpus`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from common.errors import UserError
from common.settings import Settings, listed, place, setting
from msda.corpora.clips import CLASSES, emotion_name
from msda.methods.settings import FEATURES_HELP, PAPER, Recipe
from msda.methods.table import PAPER_METHODS, FitSettings, idle_settings
from msda.nn.wiring import NETWORKS

ALL = ("all",)
_WHOLE = "Keep a recording of over 30 s as one clip, and do not cut it at its pauses."


@dataclass(frozen=True, kw_only=True)
class _Run(Settings):
    """What `train` and `matrix` add to a recipe."""

    workdir: str | None = place(None, "The run folder to write. Without it, a new one is made under runs/.")
    classes: tuple[str, ...] = setting(
        CLASSES, "The emotions to tell apart, by name; or all, for every one of the source."
    )
    closed_set: bool = setting(False, "Use the target's labels to remove its clips of other emotions before adapting.")

    def __post_init__(self) -> None:
        super().__post_init__()
        classes = tuple(dict.fromkeys(filter(None, map(emotion_name, self.classes))))
        if len(classes) < 2 and classes != ALL:
            raise UserError(f"--classes needs two or more different emotions, such as {','.join(CLASSES)}; or all.")
        object.__setattr__(self, "classes", classes)


@dataclass(frozen=True, kw_only=True)
class TrainConfig(FitSettings, _Run):
    source: str | None = place(
        None, "The labelled corpus, or several to pool. Without corpora, synthetic ones are used."
    )
    target: str | None = place(
        None, "The corpus to adapt to. Its labels only score. Without it, the model is the source's alone."
    )
    target_labels: str | None = place(None, "A manifest of some of the target's clips, whose labels are learned from.")
    whole: bool = setting(False, _WHOLE)

    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {"paper": {**FitSettings.PRESETS["paper"], "closed_set": True}}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.target and not self.source:
            raise UserError("--target needs a --source to learn from. To label it with the ready model, use predict.")
        if self.target_labels and not self.target:
            raise UserError("--target_labels labels clips of a --target. Give one.")
        if self.source and not self.target and self.method == "mixture":
            object.__setattr__(self, "method", "source_only")

    @property
    def idle(self) -> set[str]:
        return super().idle | ({"closed_set", "whole"} if self.source and not self.target else set())


@dataclass(frozen=True, kw_only=True)
class MatrixConfig(Recipe, _Run):
    corpora: tuple[str, ...] = place((), "The corpora, separated by commas. Without them, synthetic ones are used.")
    method: tuple[str, ...] = listed(
        FitSettings, "method", ("linear", "self_training", "mixture", "msda"), "What to train, separated by commas."
    )
    keep_models: bool = setting(False, "Keep each pair's and method's weights, as a run folder under models/.")

    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": PAPER | {"method": PAPER_METHODS, "closed_set": True, "seeds": 5}
    }

    @classmethod
    def implied(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Networks that are compared go without the teacher, which each would only copy."""
        methods = given.get("method")
        compared = isinstance(methods, Collection) and sum(name in list(methods) for name in NETWORKS) > 1
        return {"teacher": False} if compared else {}

    @property
    def idle(self) -> set[str]:
        return idle_settings(self, self.method)

    @property
    def methods(self) -> tuple[str, ...]:
        return self.method

    def fitting(self, method: str) -> FitSettings:
        return self.part(FitSettings, method=method)


@dataclass(frozen=True, kw_only=True)
class CrossvalConfig(MatrixConfig):
    method: tuple[str, ...] = listed(
        FitSettings, "method", ("linear", "mixture"), "What to train, beside source_only, which sees no held-out clip."
    )
    leave_out: str = setting("speaker", "What is held out in turn.", choices=("speaker", "corpus"))
    folds: int | None = setting(None, "Hold out the speakers in this many groups, and not one by one.", low=2)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.folds and self.leave_out == "corpus":
            raise UserError("--folds groups speakers, so it does not go with --leave_out=corpus.")

    @property
    def methods(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(("source_only", *self.method)))

    def fitting(self, method: str) -> FitSettings:
        """Within a corpus, nothing is learned from any other."""
        without = self.without + ("ready_model",) * (self.leave_out == "speaker")
        return self.part(FitSettings, method=method, without=without)


@dataclass(frozen=True, kw_only=True)
class PredictConfig(Settings):
    model: str | None = place(None, "A run folder written by train. Without it, the ready model is used.")
    input: str | None = place(None, "A clip, a folder of audio, or any corpus.")
    output: str = place(
        "predictions.csv", "The file to write: .csv, .html, Praat's .TextGrid, ELAN's .eaf or Audacity's .txt."
    )
    whole: bool = setting(False, _WHOLE)
    enrol: str | None = place(None, "Unlabelled clips of the speaker of --input, in varied emotions.")
    features: str | None = setting(None, "Where the run's Whisper weights are now, if they have moved.")


@dataclass(frozen=True, kw_only=True)
class ExtractConfig(Settings):
    corpora: tuple[str, ...] = place((), "The corpora, separated by commas.")
    features: str = setting(TrainConfig.features, FEATURES_HELP)
    output: str | None = place(None, "Also write each corpus as features under this folder, to use without audio.")
