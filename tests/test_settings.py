"""Every field of every config takes effect or is refused."""

import ast
import dataclasses
import json
from pathlib import Path

import jax
import numpy as np
import pytest

import msda
import skipemo
from common.errors import UserError
from common.settings import is_list, kind_of
from msda.corpora.synthetic import synthetic_pair
from msda.methods.table import FitSettings

CONFIGS = [getattr(package, name) for package in (msda, skipemo) for name in package.__all__ if name.endswith("Config")]
FIELDS = [
    pytest.param(c, f, id=f"{c.__module__}.{c.__name__}.{f.name}") for c in CONFIGS for f in dataclasses.fields(c)
]
ROOT = Path(__file__).parents[1]
READ = {
    package: {
        node.attr
        for folder in (package, "common")
        for path in (ROOT / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Attribute)
    }
    for package in ("msda", "skipemo")
}


@pytest.mark.parametrize(("config", "field"), FIELDS)
def test_a_field_is_read_by_the_code_and_refuses_what_it_cannot_mean(config, field):
    assert field.name == "preset" or field.name in READ[config.__module__.partition(".")[0]]
    wrong = {bool: ["false", 0], int: ["3", 2.5, True], float: ["0.5", True, np.nan], str: [3, ""]}[kind_of(field)]
    wrong += ["Unknown"] * bool(field.metadata["choices"])
    wrong += [field.metadata["low"] - 1] if np.isfinite(field.metadata["low"]) else []
    for value in wrong:
        with pytest.raises(UserError, match=f"^{field.name}"):
            config(**{field.name: [value] if is_list(field) else value})


@pytest.mark.parametrize("config", [config for config in CONFIGS if config.PRESETS])
def test_a_preset_holds_however_the_config_is_made_and_survives_json(config):
    made = config(preset="paper")
    assert {name: getattr(made, name) for name in config.PRESETS["paper"]} == config.PRESETS["paper"]
    assert made == config.create(preset="paper") == config(**json.loads(json.dumps(dataclasses.asdict(made))))
    assert (made.departures(), config(preset="paper", epochs=3).departures()) == ({}, {"epochs": 3})


def other_value(field, value):
    if field.name in ("proportions", "features"):
        return {"proportions": "neutral:0.9", "features": "is10"}[field.name]
    if choices := field.metadata["choices"]:
        return next(choice for choice in choices if choice != value)
    return not value if isinstance(value, bool) else value + 1 if isinstance(value, int) else 0.5 * value + 0.1


@pytest.mark.parametrize("field", dataclasses.fields(FitSettings), ids=lambda field: field.name)
def test_a_setting_of_fit_changes_the_model_or_what_trains_it_or_is_named_as_unused(field):
    """The networks' settings are followed as far as the trainer, as each would cost a compilation."""
    source, target = synthetic_pair(120, 12)
    labels, value = [clip.emotion for clip in source.clips], other_value(field, field.default)

    def arrays(**given):
        model = msda.fit(source.features, labels, target.features, **given)
        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(model.models)])

    changed = FitSettings(**{field.name: value})
    if field.name in changed.idle:
        assert f"--{field.name}=" in changed.unused()[0]
        assert changed.part(FitSettings, method="msda").built() != FitSettings(method="msda").built()
    elif field.name == "preset":
        assert changed.built() != FitSettings().built()
    else:
        assert not np.array_equal(arrays(**{field.name: value}), arrays())


def test_text_is_split_at_commas_as_a_flag_is():
    config = msda.MatrixConfig(corpora="a, b", method="tca,dann")
    assert (config.corpora, config.method) == (("a", "b"), ("tca", "dann"))
