"""What a sweep keeps of each setting."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from skipemo.evaluation.scoring import Standing

SETTING = ("modality", "target", "cell", "context", "window")


class SettingScores(NamedTuple):
    rows: list[dict[str, Any]]
    seeds: Standing | None = None  # the mean of their scores; None if none has one
    ridge: Standing | None = None
    lines: Sequence[Any] = ()  # of `plots.Line`

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> Self:
        rows, *standings, lines = fields
        seeds, ridge = (own and Standing(own[0], np.array(own[1]), own[2]) for own in standings)
        return cls(rows, seeds, ridge, lines)

    @property
    def standing(self) -> Standing:
        assert self.seeds is not None
        return self.seeds

    @property
    def data(self) -> str:
        return ", ".join(self.key("target", "modality"))

    @property
    def rate_to_match(self) -> float:
        """What its controls aim at."""
        return max(round(self.mean("update_rate"), 3), 0.01)

    def values(self, score: str) -> pd.Series:
        return pd.Series([row[score] for row in self.rows if row["seed"] != "ensemble"], dtype=float)

    def mean(self, score: str = "ccc") -> float:
        return float(self.values(score).mean())

    def key(self, *names: str) -> tuple:
        return tuple(self.rows[0][name] for name in names)
