"""The run folder: settings, weights and results. It is all that `predict` needs."""

import dataclasses
import hashlib
import json
import tempfile
import time
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from common.errors import UserError
from common.files import existing, replacing
from common.settings import Settings
from common.tables import write_table

FORMAT_VERSION = 1
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")
_OUR_FILES = ("checkpoints", "figures", "results.csv", "predictions.csv", "report.html")


def fingerprint(parts: Iterable[np.ndarray | str | None]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(repr(part.shape if isinstance(part, np.ndarray) else part).encode())
        if isinstance(part, np.ndarray):
            digest.update(np.ascontiguousarray(part).data)
    return digest.hexdigest()


def new_folder(workdir: str | None, kind: str) -> Path:
    """`workdir`, or a fresh folder under `runs/`."""
    if workdir:
        Path(workdir).expanduser().mkdir(parents=True, exist_ok=True)
        return Path(workdir).expanduser()
    Path("runs").mkdir(exist_ok=True)
    made = tempfile.mkdtemp(prefix=f"{kind}-{time.strftime('%Y%m%d-%H%M%S')}-", dir="runs")
    return Path("runs", Path(made).name)


def begin(
    folder: Path, kind: str, settings: Settings, paths: Iterable[str], data: str, weights: str | None, **facts: Any
) -> bool:
    """Claims `folder` for a run. Returns False if it already holds this very run, finished.

    `paths` names the settings that only say where things lie: `data`, the fingerprint, stands for them.
    `weights` is the hash of any pretrained weights behind the features.
    """
    record = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "settings": dataclasses.asdict(settings),
        "data_fingerprint": data,
        "pretrained_weights": weights,
        **facts,
        "device": jax.devices()[0].device_kind,
        "versions": {name: version(name) for name in _LIBRARIES},
    }
    record = json.loads(json.dumps(record))
    if (folder / "config.json").exists():
        old = _read_record(folder, kind)
        changes = [
            f"--{name} was {old['settings'].get(name)}, now {value}"
            for name, value in record["settings"].items()
            if name not in paths and old["settings"].get(name) != value
        ] or ["the data has changed"] * (old["data_fingerprint"] != data)
        if changes and (folder / "checkpoints").exists():
            raise UserError(f"{folder} holds another run ({'; '.join(changes)}). Choose a new --workdir.")
        if (folder / "results.csv").exists():
            return False
    elif taken := [name for name in _OUR_FILES if (folder / name).exists()]:
        raise UserError(f"{folder} already has a {taken[0]} that is not from a run. Choose a new --workdir.")
    with replacing(folder / "config.json") as scratch:
        scratch.write_text(json.dumps(record, indent=2) + "\n")
    return True


def save_model(folder: Path, arrays: Mapping[str, Any]) -> None:
    """Stores nested dicts of arrays. As NumPy, they load on any device."""
    from orbax.checkpoint import v1 as ocp

    ocp.save((folder / "checkpoints" / "model").resolve(), jax.tree.map(np.asarray, dict(arrays)), overwrite=True)


def finish(folder: Path, results: pd.DataFrame) -> None:
    """`results.csv` comes last, so it marks a finished run."""
    write_table(folder / "results.csv", results)


def read_results(folder: Path) -> pd.DataFrame:
    return pd.read_csv(folder / "results.csv")


def load(folder: str | Path, kind: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """A run's `config.json` and its stored arrays."""
    from orbax.checkpoint import v1 as ocp

    folder = existing(folder, "model")
    record, checkpoint = _read_record(folder, kind), folder / "checkpoints" / "model"
    if not checkpoint.exists():
        raise UserError(f"{folder} has no trained model. Run its train command again.")
    try:
        return record, ocp.load(checkpoint.resolve())
    except Exception as error:  # Orbax and TensorStore raise many kinds
        raise UserError(f"{checkpoint} is damaged. Copy the run folder again, whole, or retrain.") from error


def _read_record(folder: Path, kind: str) -> dict[str, Any]:
    try:
        record = json.loads((folder / "config.json").read_text())
        newer, found = record["format_version"] > FORMAT_VERSION, record["kind"]
    except (OSError, ValueError, KeyError, TypeError):
        raise UserError(f"{folder} has no config.json from a run. Name a run folder, or a new one to train.") from None
    if newer:
        raise UserError(f"{folder} has format version {record['format_version']}. Upgrade skipemo to open it.")
    if found != kind:
        raise UserError(f"{folder} was made by run_{found}, not run_{kind}. Use that script, or another folder.")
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
