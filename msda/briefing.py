"""What the teacher is told besides the clips: stated proportions, which class is neutral, the ready model's opinion."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from jaxtyping import Float

from common.errors import UserError
from msda.corpora.clips import emotion_name
from msda.methods.protocol import Task
from msda.methods.settings import stated_shares
from msda.methods.source_only import source_scores, was_trained_on
from msda.methods.table import FitSettings
from msda.recognizer import Recognizer, Scope, load

READY_MODEL = Path(__file__).parent / "ready_model"
_READY_CORPORA = ("EmoDB", "BanglaSER")
_LEAST_SHARE = 0.002  # a class that is said to be absent may still be found, if the evidence is overwhelming


def briefed(task: Task, settings: FitSettings, scope: Scope, layout: str = "") -> tuple[Task, list[str]]:
    """The task with what the teacher may know, and lines that say so. `layout` is the target corpus's."""
    if "proportions" in settings.idle:
        return task, []
    names = [emotion_name(str(name)) or str(name) for name in scope.classes]
    neutral = names.index("neutral") if "neutral" in names else None
    task = task._replace(shares=_shares(settings.proportions, names), neutral=neutral)
    if scope.inputs.feature_set == "is10" and task.shares is None and task.known is None:
        line = "IS10 features carry over too weakly to tell a target's proportions. State them, unless they are even."
        return task._replace(shares=_shares("even", names)), [line]
    if "ready_model" in settings.without or scope.inputs.feature_set.removeprefix("openai/") != "whisper-small":
        return task, []
    ready = _ready_model()
    (classes, _, inputs), (model,) = ready.scope, ready.models
    shared = [name for name in classes if name in names]
    same_weights = scope.inputs.pretrained_weights in (None, inputs.pretrained_weights)
    if len(shared) < 2 or scope.inputs.clip_shape != inputs.clip_shape or not same_weights:
        return task, []
    if any(name in layout for name in _READY_CORPORA) or was_trained_on(model, task.target.features):
        return task, ["The ready model is left out, as it was trained on the target's corpus."]
    opinion, scores = (
        np.full((len(task.target.speakers), len(names)), np.nan),
        source_scores(model, task.target.features),
    )
    opinion[:, [names.index(name) for name in shared]] = scores[:, [classes.index(name) for name in shared]]
    line = "The ready model, trained on EmoDB and BanglaSER, adds its evidence to the source's. --without=ready_model"
    return task._replace(opinion=opinion), [f"{line} leaves it out."]


def check_labels_are_used(settings: FitSettings) -> None:
    if "proportions" in settings.idle:
        raise UserError(f"--method={settings.method} has no teacher to learn from --target_labels. Leave one out.")


@cache
def _ready_model() -> Recognizer:
    return load(READY_MODEL)


def _shares(proportions: str, classes: Sequence[str]) -> Float[np.ndarray, " classes"] | None:
    """Classes that are not named share what is left of 1. If all are named, any scale will do."""
    if proportions == "auto":
        return None
    given = {emotion_name(name) or name: share for name, share in stated_shares(proportions).items()}
    if strange := given.keys() - classes:
        raise UserError(
            f"--proportions names {strange.pop()}, which the source lacks. Choose from: {', '.join(classes)}."
        )
    rest = 1 - sum(given.values())
    if (unnamed := len(classes) - len(given)) and rest < -1e-6:
        raise UserError(f"--proportions={proportions} adds up to more than 1. Give fractions, or name every class.")
    shares = np.array([given.get(name, rest / max(unnamed, 1)) for name in classes])
    shares = np.maximum(shares / shares.sum(), _LEAST_SHARE)
    return shares / shares.sum()
