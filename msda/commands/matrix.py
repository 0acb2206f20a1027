"""The command `matrix`: several methods on every ordered pair of corpora."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import pandas as pd

from common.cli.console import show_table
from common.errors import UserError
from common.io.files import slug
from common.io.messages import progress, say
from common.runs.folder import describe, save_run
from common.runs.lifecycle import Findings, carry_out
from common.training import devices
from common.training.checkpoints import Checkpoints
from msda.commands.config import MatrixConfig
from msda.commands.findings import announce, findings_of
from msda.commands.reading import Pair, read_pairs
from msda.commands.train import fingerprint_of, record_of
from msda.evaluation.attempt import Attempt, attempt_pair
from msda.evaluation.folds import joined, part_of, parts_of
from msda.evaluation.scoring import Trial
from msda.methods.protocol import Method, Watch
from msda.methods.settings import Recipe
from msda.methods.table import METHODS, FitSettings
from msda.nn.wiring import NETWORKS


def run_matrix(config: MatrixConfig, methods: Mapping[str, Method] | None = None) -> pd.DataFrame:
    """Writes the run folder, and returns the rows of its `results.csv`. Your own `methods` run beside the config's."""
    return run_pairs("matrix", "Between", config, lambda: read_pairs(config), methods)


def run_pairs(
    kind: str,
    title: str,
    config: MatrixConfig,
    read: Callable[[], tuple[list[Pair], list[str]]],
    methods: Mapping[str, Method] | None,
) -> pd.DataFrame:
    """Every method on every pair that `read` lists."""
    own = _checked(methods or {})
    pairs, said = read()
    built = {name: config.fitting(name).built() for name in ("linear", *config.methods)} | dict(own)
    for sees, words in ((True, "Saw the scored clips, without their labels"), (False, "Never saw the scored clips")):
        if names := [name for name, method in built.items() if method.sees_target == sees]:
            said.append(f"{words}: {', '.join(names)}.")
            say(said[-1])
    data = {f"{c.name} ({len(c.clips)} clips)": c for pair in pairs for c in (pair.source, pair.target)}
    prints = {name: fingerprint_of(corpus) for name, corpus in data.items()} | {
        f"method {name}": type(m).__qualname__ + repr(vars(m)) for name, m in own.items()
    }
    record = describe(kind, config, prints, pairs[0].target.weights)

    def work(folder: Path, checkpoints: Checkpoints) -> Findings:
        if not checkpoints.begun:
            _estimate(config, pairs)
        trials = _run_trials(config, own, pairs, folder, checkpoints)
        names = ", ".join(
            dict.fromkeys(n for t in trials for n in (t.names.values() if kind == "matrix" else [t.pair.target.name]))
        )
        return findings_of(f"{title} {names}", config.part(Recipe), trials, [*config.methods, *own], said)

    if own and config.keep_models:
        say(f"No model of {', '.join(own)} is kept, as predict could not run it.")
    return carry_out(config, record, work, _show)


def _checked(methods: Mapping[str, Method]) -> Mapping[str, Method]:
    for name, method in methods.items():
        if name in METHODS or not isinstance(method, Method):
            raise UserError(f"methods[{name!r}] must be an instance of a subclass of msda.Method, under a new name.")
    return methods


def _run_trials(
    config: MatrixConfig, own: Mapping[str, Method], pairs: Sequence[Pair], folder: Path, checkpoints: Checkpoints
) -> list[Trial]:
    recipes = {"linear": FitSettings(method="linear")} | {m: config.fitting(m) for m in config.methods}
    recipes |= dict.fromkeys(own, config.fitting("linear"))  # for the seeds

    def job(name: str, whole: Pair, fold: int, checkpoints: Checkpoints) -> dict[str, Any]:
        pair, ending = part_of(whole, fold), "" if whole.folds is None else f"-fold{fold + 1}"
        watch, method = Watch(checkpoints=checkpoints), (name, own[name]) if name in own else None
        recognizer, attempt = attempt_pair(recipes[name], pair, watch, method)
        if config.keep_models and attempt.seeds and name in config.methods:
            kept = folder / "models" / f"{slug(pair.source.name)}-{slug(pair.target.name)}-{name}{ending}"
            save_run(kept, record_of(recipes[name], pair), recognizer.arrays())
        return attempt._asdict()

    jobs = {f"{m} from {p.name}, {k}": partial(job, m, p, k) for m in recipes for p in pairs for k in parts_of(p)}
    with progress("Training", len(jobs), logged=True) as advance:
        done = devices.spread(jobs, checkpoints, lambda: advance(1))

    def attempt_of(name: str, pair: Pair) -> Attempt:
        return joined(pair, [Attempt.from_json(done[f"{name} from {pair.name}, {fold}"]) for fold in parts_of(pair)])

    return [Trial(pair, {name: attempt_of(name, pair) for name in recipes}) for pair in pairs]


def _estimate(config: MatrixConfig, pairs: Sequence[Pair]) -> None:
    """Times only the largest network, as each one timed costs a compilation."""
    if not (networks := [method for method in NETWORKS if method in config.methods]):
        return
    largest = max(networks, key=lambda name: (NETWORKS[name].reads == "hybrid", len(NETWORKS[name].discriminators)))
    with jax.default_device(devices.own_device()):
        seconds = config.seeds * config.fitting(largest).built().estimated_seconds(pairs[0].task)
    sources = sum(len(pair.source.clips) * len(parts_of(pair)) for pair in pairs) / len(pairs[0].source.clips)
    announce(seconds * sources * len(networks) / min(jax.device_count(), len(pairs) * len(networks)), "up to ")


def _show(results: pd.DataFrame) -> None:
    if results["problem"].notna().all():
        raise UserError("Every model diverged. Lower --learning_rate, and choose a new --workdir.")
    seeds = results[results["seed"] != "ensemble"].dropna(subset="ua")
    if seeds.empty:
        say("Nothing is scored.")
        return
    means = seeds.pivot_table("ua", ["source", "target"], "method", sort=False, dropna=True)
    means["linear"] = seeds.groupby(["source", "target"])["linear_ua"].first()
    table = means[list(dict.fromkeys(["linear", *means.columns]))].reset_index()
    show_table(f"Mean UA over seeds, with {seeds['features'].iloc[0]} features", table)
