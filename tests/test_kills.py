"""A command that is killed carries on, and ends as an unbroken one does."""

import contextlib
import os
import shutil
import signal
import sys
import threading
import time

import numpy as np
import pytest
from matplotlib.figure import Figure

import msda
import skipemo
from common.training import packing

TINY_RNN = {"hidden": 4, "epochs": 3, "seeds": 2, "engine": "scan", "context": "original", "batch_size": 4}
TINY_MSDA = {"channels": 8, "local_units": 4, "epochs": 3, "seeds": 2, "teacher": False}
ONE_PANEL = {"modality": "audio", "target": "arousal", "cell": "skip_lstm", "preset": "paper", "budget": (0, 0.01)}
COMMANDS = {
    "avec train": lambda folder: skipemo.run_training(skipemo.TrainConfig.create(workdir=folder, delay=0, **TINY_RNN)),
    "sweep": lambda folder: skipemo.run_sweep(skipemo.SweepConfig.create(workdir=folder, **ONE_PANEL, **TINY_RNN)),
    "crosscorpus train": lambda folder: msda.run_training(msda.TrainConfig(workdir=folder, method="dann", **TINY_MSDA)),
    "matrix": lambda folder: msda.run_matrix(msda.MatrixConfig(workdir=folder, method=("dann",), **TINY_MSDA)),
}
LISTENERS = []
sys.addaudithook(lambda *event: [listener(*event) for listener in LISTENERS])


def written(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*.csv")}


@contextlib.contextmanager
def copies_at_every_change(folder, copies):
    """What a SIGKILL would leave just before each file or folder is made, renamed or removed."""
    lock = threading.Lock()

    def copy(event, arguments):
        if event in ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "shutil.rmtree") and lock.acquire(False):
            if not os.path.isabs(arguments[0]) or str(arguments[0]).startswith(f"{folder}/"):  # noqa: PTH117
                try:
                    shutil.copytree(folder, into := copies / str(time.monotonic_ns()))
                except OSError:  # another thread removed files meanwhile, so no kill could leave this copy
                    shutil.rmtree(into, ignore_errors=True)
            lock.release()

    LISTENERS.append(copy)
    try:
        yield
    finally:
        LISTENERS.clear()


@pytest.mark.parametrize(
    "command", ["avec train", *(pytest.param(c, marks=pytest.mark.slow) for c in list(COMMANDS)[1:])]
)
def test_a_run_carries_on_from_whatever_a_kill_leaves(command, tmp_path, monkeypatch):
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)  # drawing is slow
    with monkeypatch.context() as patch, copies_at_every_change(tmp_path / "run", tmp_path / "killed"):
        patch.setattr(packing, "SECONDS_BETWEEN_SAVES", 0)
        patch.setattr(packing, "_MOST_TIME_SAVING", np.inf)
        COMMANDS[command](tmp_path / "run")
    killed = sorted((tmp_path / "killed").iterdir())
    killed = [killed[i] for i in np.linspace(0, len(killed) - 1, 12).astype(int)]
    assert sum(any(folder.rglob("state/[0-9]")) for folder in killed) >= 3
    for folder in killed:
        COMMANDS[command](folder)
        assert written(folder) == written(tmp_path / "run")
        assert not (folder / "checkpoints" / "progress").exists()


# The script, but waiting in its second epoch for the test's signal.
PAUSING = """
import itertools, signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
from common.training import packing
import run_avec
advanced, calls = packing._advanced, itertools.count()
packing._advanced = lambda *a: (next(calls) and (print("paused", flush=True), time.sleep(600)), advanced(*a))[1]
run_avec.main()
"""


@pytest.mark.slow
def test_signals_save_first_and_a_killed_process_frees_its_folder(start, tmp_path):
    given, saved = TINY_RNN | {"preset": "paper", "seeds": 1}, []
    flags = [f"--{name}={value}" for name, value in (given | {"workdir": tmp_path / "run"}).items()]
    for number, status in {signal.SIGTERM: 143, signal.SIGKILL: -9, signal.SIGINT: 130}.items():
        with start("-c", PAUSING, *flags) as process:
            assert "paused\n" in process.stdout
            process.send_signal(number)
            assert "Traceback" not in process.communicate()[1]
        assert process.returncode == status
        saved += [path.name for path in tmp_path.glob("run/checkpoints/progress/state/*")]
    assert saved == ["1", "1", "2"]
    for name in ("run", "unbroken"):
        skipemo.run_training(skipemo.TrainConfig.create(workdir=tmp_path / name, **given))
    assert written(tmp_path / "run") == written(tmp_path / "unbroken")
