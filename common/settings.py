"""Frozen settings that check themselves and carry their own help, so a flag and its Python twin cannot drift apart."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from common.errors import UserError


def setting(
    default: Any, help: str, *, choices: Sequence[str] = (), low: float = -math.inf, high: float = math.inf
) -> Any:
    return dataclasses.field(default=default, metadata={"help": help, "choices": choices, "low": low, "high": high})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, rule = getattr(self, field.name), field.metadata
            if hasattr(value, "__fspath__"):
                object.__setattr__(self, field.name, str(value))
            for item in value if isinstance(value, tuple) else [value]:
                if rule["choices"] and (item, field.default) != (None, None) and item not in rule["choices"]:
                    raise UserError(f"--{field.name}={item} is not known. Choose from: {', '.join(rule['choices'])}.")
                if isinstance(item, int | float) and not (math.isfinite(item) and rule["low"] <= item <= rule["high"]):
                    raise UserError(f"--{field.name} must be from {rule['low']} to {rule['high']}, not {item}.")

    @classmethod
    def create(cls, **given: Any) -> Self:
        """The settings of the preset named in `given`, overridden by the rest of `given`."""
        return cls(**{**cls.PRESETS.get(given.get("preset", "default"), {}), **given})
