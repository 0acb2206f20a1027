"""The run folder: settings, weights and results. It is all that `predict` needs."""

import dataclasses
import hashlib
import json
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import jax
import numpy as np
import pandas as pd

from common import devices
from common.checkpoints import Checkpoints
from common.console import say
from common.errors import UserError
from common.files import existing, replacing, require_space
from common.settings import Settings
from common.storage import load_arrays, save_arrays
from common.tables import write_table

FORMAT_VERSION = 1
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")
_OUR_FILES = (
    *("checkpoints", "figures", "tables", "models", "submission"),
    *("results.csv", "predictions.csv", "test_predictions.csv", "report.html"),
)
_COMMANDS = {
    "avec": "run_avec train",
    "sweep": "run_avec sweep (whose --keep_models puts a run folder for each model under models/)",
    "crosscorpus": "run_crosscorpus train",
    "matrix": "run_crosscorpus matrix (whose --keep_models puts a run folder for each model under models/)",
}
_LEAST_SPACE = 50_000_000
_REFUSED, _CLAIMED, _FINISHED = range(3)


class Run(NamedTuple):
    folder: Path
    finished: bool  # the folder already holds this very run
    checkpoints: Checkpoints


def fingerprint(parts: Iterable[np.ndarray | str | None]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(repr(part.shape if isinstance(part, np.ndarray) else part).encode())
        if isinstance(part, np.ndarray):
            digest.update(np.ascontiguousarray(part).data)
    return digest.hexdigest()[:16]


def new_folder(workdir: str | None, kind: str) -> Path:
    """`workdir`, or a fresh folder under `runs/`."""
    if workdir:
        Path(workdir).expanduser().mkdir(parents=True, exist_ok=True)
        return Path(workdir).expanduser()
    if jax.process_count() > 1:
        raise UserError("Several processes need one --workdir, on a disk that they share.")
    Path("runs").mkdir(exist_ok=True)
    made = tempfile.mkdtemp(prefix=f"{kind}-{time.strftime('%Y%m%d-%H%M%S')}-", dir="runs")
    return Path("runs", Path(made).name)


def describe(kind: str, settings: Settings, data: Mapping[str, str], weights: str | None, **facts: Any) -> dict:
    """A run's `config.json`. `data` fingerprints each part of the data, and `weights` any pretrained weights."""
    record = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "settings": dataclasses.asdict(settings),
        "pretrained_weights": weights,
        **facts,
        "device": jax.devices()[0].device_kind,
        "device_count": jax.device_count(),
        "versions": {name: version(name) for name in _LIBRARIES},
        "data_fingerprint": dict(data),
    }
    return json.loads(json.dumps(record))


@contextmanager
def claim(workdir: str | None, record: Mapping[str, Any], paths: Iterable[str]) -> Iterator[Run]:
    """Holds a folder for the run that `record` describes, against other runs and other processes.

    `paths` names the settings that only say where things lie: the data's fingerprint stands for them.
    """
    folder, state, paths = new_folder(workdir, record["kind"]), _REFUSED, {"workdir", *paths}
    with ExitStack() as held:
        try:
            if devices.is_writer():
                state = _claim(folder, record, paths, held)
        finally:
            state = devices.from_writer(state)
        if state == _REFUSED:
            raise UserError(f"{folder} was refused. The first process says why.")
        if state == _FINISHED:
            say(f"{folder} already holds this run.")
            shutil.rmtree(_progress(folder), ignore_errors=True)  # in case it was killed while clearing up
        elif (progress := _progress(folder)).exists():
            say(f"Carrying on from {progress}.")
        elif not workdir:
            say(f"If this is interrupted, add --workdir={folder} to carry on.")
        yield Run(folder, state == _FINISHED, Checkpoints(_progress(folder), devices.is_writer()))
        devices.from_writer(0)  # the others wait for the results


def _claim(folder: Path, record: Mapping[str, Any], paths: set[str], held: ExitStack) -> int:
    if _holds_finished(folder, record, paths):  # needs no lock, so the folder may be read-only
        return _FINISHED
    try:
        held.enter_context(filelock.FileLock(folder / ".lock", timeout=0))
    except filelock.Timeout:
        raise UserError(f"Another process is writing {folder}. Wait for it, or choose a new --workdir.") from None
    if _holds_finished(folder, record, paths):
        return _FINISHED
    require_space(folder, _LEAST_SPACE)
    write_record(folder, record)
    return _CLAIMED


def _holds_finished(folder: Path, record: Mapping[str, Any], paths: set[str]) -> bool:
    """Refuses a folder that holds anything else which would be lost."""
    taken = [name for name in _OUR_FILES if (folder / name).exists()]
    if not (folder / "config.json").exists():
        if taken:
            raise UserError(f"{folder} already has a {taken[0]} that is not from a run. Choose a new --workdir.")
        return False
    old = _read_record(folder, record["kind"])
    before, now = old["data_fingerprint"], record["data_fingerprint"]
    parts = [name for name in before | now if before.get(name) != now.get(name)]
    changes = [
        f"--{name} was {old['settings'].get(name)}, now {value}"
        for name, value in record["settings"].items()
        if name not in paths and old["settings"].get(name) != value
    ] or [f"the data has changed: {', '.join(parts[:5])}{', ...' * (len(parts) > 5)}"] * bool(parts)
    if changes and taken:
        raise UserError(f"{folder} holds another run ({'; '.join(changes)}). Choose a new --workdir.")
    return "results.csv" in taken


def _progress(folder: Path) -> Path:
    return folder / "checkpoints" / "progress"


def name_diverged(problems: Mapping[int, str], seeds: int) -> None:
    """A run goes on without the seeds that diverged, unless none is left."""
    named = "; ".join(f"seed {seed} {problem}" for seed, problem in problems.items())
    if len(problems) == seeds:
        raise UserError(f"No model is left: {named}. Lower --learning_rate.")
    if problems:
        say(f"Left out: {named}.")


def write_record(folder: Path, record: Mapping[str, Any]) -> None:
    with replacing(folder / "config.json") as scratch:
        scratch.write_text(json.dumps(record, indent=2) + "\n")


def save_model(folder: Path, arrays: Mapping[str, Any]) -> None:
    save_arrays(folder / "checkpoints" / "model", arrays)


def finish(folder: Path, results: pd.DataFrame) -> None:
    """`results.csv` comes last, so it marks a finished run."""
    write_table(folder / "results.csv", results)
    shutil.rmtree(_progress(folder), ignore_errors=True)


def read_results(folder: Path) -> pd.DataFrame:
    return pd.read_csv(folder / "results.csv")


def load(folder: str | Path, kind: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """A run's `config.json` and its stored arrays."""
    folder = existing(folder, "model")
    record, checkpoint = _read_record(folder, kind), folder / "checkpoints" / "model"
    if not checkpoint.exists():
        raise UserError(f"{folder} has no trained model. Repeat its train command to finish it.")
    return record, load_arrays(checkpoint)


def _read_record(folder: Path, kind: str) -> dict[str, Any]:
    try:
        record = json.loads((folder / "config.json").read_text())
        newer, found = record["format_version"] > FORMAT_VERSION, record.get("kind")
    except (OSError, ValueError, KeyError, TypeError):
        raise UserError(f"{folder} has no config.json from a run. Name a run folder, or a new one to train.") from None
    if newer:
        raise UserError(f"{folder} has format version {record['format_version']}. Upgrade skipemo to open it.")
    if found != kind:
        raise UserError(f"{folder} was made by {_COMMANDS.get(found)}, not {_COMMANDS[kind]}. Name another folder.")
    return record


def check_output(path: str, *marks: str) -> Path:
    """Refuses to replace any file but earlier predictions, which have the columns `marks`."""
    output = Path(path).expanduser()
    if output.is_dir():
        raise UserError(f"{output} is a folder. Give --output a file name, such as predictions.csv.")
    if output.exists() and output.stat().st_size:
        with output.open(errors="replace") as file:
            ours = set(marks) <= set(file.readline().strip().split(","))
        if not ours or ((output.parent / "config.json").exists() and output.name in _OUR_FILES):
            raise UserError(f"{output} exists and would be lost. Choose another --output.")
    return output
