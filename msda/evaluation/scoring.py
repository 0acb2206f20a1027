"""Scores against the target's labels: the rows of `results.csv`, confusion counts and intervals."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from common.metrics import macro_f1, unweighted_accuracy, weighted_accuracy
from common.numerics.bootstrap import resampled
from msda.corpora.roster import speakers_of
from msda.evaluation.attempt import Attempt
from msda.evaluation.pairs import Pair, clips_of

METRICS = {"ua": unweighted_accuracy, "wa": weighted_accuracy, "f1": macro_f1}


class Trial(NamedTuple):
    """One pair, and what each method made of it. A labelled target always has `linear` among them."""

    pair: Pair
    attempts: Mapping[str, Attempt]

    @property
    def labelled(self) -> bool:
        return bool((self.pair.gold >= 0).any())

    @property
    def names(self) -> dict[str, str]:
        return {"source": self.pair.source.name, "target": self.pair.target.name}

    def remarks(self, named: bool) -> list[str]:
        """What the methods have to say, and which seeds diverged. If `named`, each line says whose it is."""
        lines = []
        for method, attempt in self.attempts.items():
            whose = f"{method} from {self.pair.name}"
            lines += [f"{whose}: " * named + line for line in attempt.remarks]
            lines += [
                f"Not scored: {whose}, seed {seed}, {why}. Lower --learning_rate." for seed, why in attempt.problems
            ]
        return lines

    def scores(self, method: str, metric: str) -> dict[int, float]:
        """By seed. A seed that diverged has none."""
        attempt, gold = self.attempts[method], self.pair.gold
        return {seed: _score(metric, row, gold) for seed, row in zip(attempt.seeds, attempt.predictions, strict=True)}

    def result_rows(self, method: str) -> list[dict[str, Any]]:
        attempt, gold = self.attempts[method], self.pair.gold
        members: dict[Any, Any] = dict(zip(attempt.seeds, attempt.predictions, strict=True))
        members, problems = dict(sorted((members | dict.fromkeys(dict(attempt.problems))).items())), attempt.problems
        if len(members) > 1 and attempt.seeds:
            members["ensemble"] = attempt.probabilities.argmax(axis=-1)
        run = self.names | {"method": method, "features": self.pair.source.feature_set}
        linear_ua = next(iter(self.scores("linear", "ua").values()), np.nan) if self.labelled else np.nan
        return [
            run
            | {"seed": seed}
            | {metric: np.nan if predicted is None else _score(metric, predicted, gold) for metric in METRICS}
            | {"linear_ua": linear_ua, "problem": dict(problems).get(seed, "")}
            for seed, predicted in members.items()
        ]

    def scored_probabilities(
        self, method: str
    ) -> tuple[Float[np.ndarray, "scored classes"], Int[np.ndarray, " scored"]]:
        """Of the labelled clips, with their labels."""
        gold = self.pair.gold
        return self.attempts[method].probabilities[gold >= 0], gold[gold >= 0]

    def confusions(self, method: str) -> Float[np.ndarray, "speakers true predicted"]:
        """Counts of labelled clips, averaged over the seeds. Clips without a speaker count as one speaker."""
        predictions, gold, classes = self.attempts[method].predictions, self.pair.gold, len(self.pair.classes)
        _, speakers = np.unique(clips_of(self.pair.target).speakers[gold >= 0], return_inverse=True)
        counts = np.zeros((speakers.max() + 1, classes, classes))
        np.add.at(counts, (speakers, gold[gold >= 0], predictions[:, gold >= 0]), 1)
        return counts / len(predictions)

    def draws(self, method: str) -> Float[np.ndarray, "draws 2"]:
        """The seeds' mean UA and WA, over the target's speakers drawn with replacement. NaN if a draw lacks a class."""
        counts = self.confusions(method)
        present = counts.sum(axis=(0, 2)) > 0

        def score(drawn: Float[np.ndarray, "draws true predicted"]) -> np.ndarray:
            wa = np.trace(drawn, axis1=1, axis2=2) / drawn.sum(axis=(1, 2))
            return np.column_stack([recalls(drawn)[:, present].mean(axis=1), wa])

        return resampled(counts, score)


def mean_ua(trials: Sequence[Trial]) -> dict[str, tuple[float, Float[np.ndarray, " draws"]]]:
    """Each method's mean over seeds and labelled targets, with its bootstrap draws. None if it diverged on any."""
    return {
        name: (
            float(np.mean([np.mean(list(trial.scores(name, "ua").values())) for trial in trials])),
            np.mean([trial.draws(name)[:, 0] for trial in trials], axis=0),
        )
        for name in trials[0].attempts
        if all(trial.attempts[name].seeds for trial in trials)
    }


def chance_ua(trials: Sequence[Trial]) -> float:
    return float(np.mean([1 / len(trial.pair.classes) for trial in trials]))


def ua_by_speaker(trials: Sequence[Trial]) -> pd.DataFrame:
    """A column for each method, and a row for each speaker of each target, averaged over the sources."""
    tables, methods = [], list(mean_ua(trials))
    for trial in trials:
        numbers = np.unique(clips_of(trial.pair.target).speakers[trial.pair.gold >= 0])
        names = np.array([*speakers_of(trial.pair.target), "unknown"])[numbers]
        scores = {name: np.nanmean(recalls(trial.confusions(name)), axis=1) for name in methods}
        tables.append(pd.DataFrame({"target": trial.pair.target.name, "speaker": names}).join(pd.DataFrame(scores)))
    return pd.concat(tables).groupby(["target", "speaker"], sort=False).mean()


def recalls(confusion: Float[np.ndarray, "... true predicted"]) -> Float[np.ndarray, "... true"]:
    """NaN for a class without clips."""
    totals = confusion.sum(axis=-1)
    return np.diagonal(confusion, axis1=-2, axis2=-1) / np.where(totals > 0, totals, np.nan)


def _score(metric: str, predicted: Int[np.ndarray, " clips"], gold: Int[np.ndarray, " clips"]) -> float:
    return METRICS[metric](predicted[gold >= 0], gold[gold >= 0]) if (gold >= 0).any() else np.nan
