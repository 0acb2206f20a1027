"""Frozen settings that check themselves and carry their own help, so a flag and its Python twin cannot drift apart."""

import dataclasses
import math
import typing
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from common.errors import UserError


def setting(
    default: Any, help: str, *, choices: Sequence[str] = (), low: float = -math.inf, high: float = math.inf
) -> Any:
    return dataclasses.field(default=default, metadata={"help": help, "choices": choices, "low": low, "high": high})


def _plain(value: Any) -> Any:
    """Paths and NumPy's scalars, as JSON can hold them."""
    return str(value) if hasattr(value, "__fspath__") else value.item() if hasattr(value, "item") else value


def listed(settings: type, name: str, default: tuple, help: str) -> Any:
    """A list of values, each held to the rules of the field `name` of `settings`."""
    rules = next(field.metadata for field in dataclasses.fields(settings) if field.name == name)
    return dataclasses.field(default=default, metadata={**rules, "help": help})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, rule = getattr(self, field.name), field.metadata
            if typing.get_origin(field.type) is tuple:  # a list or one value will do, and a repeat counts once
                value = tuple(dict.fromkeys(map(_plain, value if isinstance(value, tuple | list) else [value])))
            object.__setattr__(self, field.name, value := _plain(value))
            for item in value if isinstance(value, tuple) else [value]:
                if rule["choices"] and (item, field.default) != (None, None) and item not in rule["choices"]:
                    raise UserError(f"--{field.name}={item} is not known. Choose from: {', '.join(rule['choices'])}.")
                if isinstance(item, int | float) and not (math.isfinite(item) and rule["low"] <= item <= rule["high"]):
                    raise UserError(f"--{field.name} must be from {rule['low']} to {rule['high']}, not {item}.")

    @classmethod
    def create(cls, **given: Any) -> Self:
        """The settings of the preset named in `given`, overridden by the rest of `given`."""
        return cls(**{**cls.PRESETS.get(given.get("preset", "default"), {}), **given})
