"""Frozen settings that check themselves and carry their own help, so a flag and its Python twin cannot drift apart.

Each layer declares the few settings that it uses. A command's config inherits them, and hands each layer its `part`.
"""

import dataclasses
import difflib
import math
import os
import typing
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Self

from common.errors import UserError

_KINDS = {bool: "True or False", int: "a whole number", float: "a number", str: "text"}


def setting(
    default: Any, help: str, *, choices: Sequence[str] = (), low: float = -math.inf, high: float = math.inf
) -> Any:
    return dataclasses.field(default=default, metadata={"help": help, "choices": choices, "low": low, "high": high})


def place(default: Any, help: str) -> Any:
    """A setting that only says where something lies. The data's fingerprint stands for it, and no report shows it."""
    return dataclasses.field(default=default, metadata={**setting(default, help).metadata, "place": True})


def listed(settings: type, name: str, default: tuple, help: str) -> Any:
    """A list of values, each held to the rules of the field `name` of `settings`."""
    rules = next(field.metadata for field in dataclasses.fields(settings) if field.name == name)
    return dataclasses.field(default=default, metadata={**rules, "help": help})


def is_list(field: dataclasses.Field) -> bool:
    return typing.get_origin(field.type) is tuple


def kind_of(field: dataclasses.Field) -> Any:
    """`int` for `int`, `int | None` and `tuple[int, ...]`."""
    return (*typing.get_args(field.type), field.type)[0]


def as_flags(values: Mapping[str, Any]) -> str:
    return " ".join(f"--{name}={as_text(value)}" for name, value in values.items())


def as_text(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


class _FromPreset(type):
    """A dataclass's own `__init__` cannot tell what was given from what was left to the preset."""

    def __call__(cls: Any, **given: Any) -> Any:
        names = [field.name for field in dataclasses.fields(cls)]
        for name in given.keys() - names:
            close = difflib.get_close_matches(name, names, 1)
            cure = f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(names)}."
            raise UserError(f"{name} is not a setting here. {cure}")
        preset = cls.PRESETS.get(str(given.get("preset", "default")), {})
        return type.__call__(
            cls, **{name: preset[name] for name in names if name in preset} | cls.implied(given) | given
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(metaclass=_FromPreset):
    """The values of the `preset` named, overridden by the others given."""

    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if is_list(field):  # a list, one value or a flag's text will do, and a repeat counts once
                value = [part.strip() for part in value.split(",")] if isinstance(value, str) else value
                items = value if isinstance(value, Collection) else [value]
                value = tuple(dict.fromkeys(_checked(field, item) for item in items))
            elif value is not None or type(None) not in typing.get_args(field.type):
                value = _checked(field, value)
            object.__setattr__(self, field.name, value)

    @classmethod
    def create(cls, **given: Any) -> Self:
        """The same as calling the class."""
        return cls(**given)

    @classmethod
    def implied(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Where the preset would work against a setting that was `given`, the values that replace the preset's."""
        return {}

    @property
    def idle(self) -> Collection[str]:
        """The settings that the others leave without effect, such as the epochs of a method that has none."""
        return ()

    def part[T: Settings](self, kind: type[T], **changes: Any) -> T:
        """The settings that `kind` also has."""
        names = [field.name for field in dataclasses.fields(kind) if hasattr(self, field.name)]
        return kind(**{name: getattr(self, name) for name in names} | changes)

    def values(self) -> dict[str, Any]:
        """Every setting but the places."""
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if "place" not in f.metadata}

    def departures(self) -> dict[str, Any]:
        """The values that are not the preset's."""
        preset = {field.name: field.default for field in dataclasses.fields(self)}
        preset |= self.PRESETS.get(getattr(self, "preset", "default"), {})
        return {name: value for name, value in self.values().items() if name != "preset" and value != preset[name]}

    def unused(self) -> list[str]:
        """A line that names the settings that were changed in vain, if there are any."""
        names = {name: value for name, value in self.departures().items() if name in self.idle}
        return [f"Not used, as they do not apply to this run: {as_flags(names)}"] * bool(names)


def _checked(field: dataclasses.Field, value: Any) -> Any:
    """As JSON can hold it: paths become text, and NumPy's scalars Python's."""
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    value = value.item() if getattr(value, "shape", None) == () else value
    kind, rule = kind_of(field), field.metadata
    if type(value) is not kind and (kind, type(value)) != (float, int):
        raise UserError(f"--{field.name} must be {_KINDS[kind]}, not {value!r}.")
    if rule["choices"] and value not in rule["choices"]:
        raise UserError(f"--{field.name}={value} is not known. Choose from: {', '.join(rule['choices'])}.")
    if kind in (int, float) and not (math.isfinite(value) and rule["low"] <= value <= rule["high"]):
        raise UserError(f"--{field.name} must be from {rule['low']} to {rule['high']}, not {value}.")
    if value == "":
        raise UserError(f"--{field.name} is empty. Give it a value, or leave it out.")
    return kind(value)
