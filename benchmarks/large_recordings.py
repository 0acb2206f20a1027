"""Time and peak memory of one epoch of `run_avec.py`, as a whole process, on synthetic tables of 88 features.

python benchmarks/large_recordings.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SCRIPT = Path(__file__).resolve().parents[1] / "run_avec.py"


def write_corpus(root, train, devel, frames):
    """A split's recordings are links to one pair of files. A scored copy of a training recording would be refused."""
    rng = np.random.default_rng(0)
    for split, count in {"train": train, "devel": devel}.items():
        rows = np.column_stack([np.arange(frames) / 10, rng.normal(size=(frames, 88))])
        for folder, names in {"audio": [f"x{i}" for i in range(88)], "labels": ["arousal"]}.items():
            (root / folder).mkdir(parents=True, exist_ok=True)
            values = rows if folder == "audio" else np.column_stack([rows[:, 0], rows[:, 1:].mean(axis=1)])
            first = root / folder / f"{split}_0.csv"
            np.savetxt(first, values, "%.4f", ",", header=",".join(["time", *names]), comments="")
            for i in range(1, count):
                os.link(first, first.with_name(f"{split}_{i}.csv"))
    return f"--data={root}"


def measure(title, *arguments):
    start, uncached = time.perf_counter(), os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "0"}
    process = subprocess.Popen([sys.executable, SCRIPT, *arguments], stdout=subprocess.DEVNULL, env=uncached)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    print(f"| {title} | {time.perf_counter() - start:.0f} s | {usage.ru_maxrss / 1e6:.1f} GB |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        train = ("--preset=paper", "--epochs=1")
        avec = write_corpus(Path("avec"), 34, 14, 1756)
        measure("AVEC's size", *train, avec)
        for context in ("context1", "context4"):
            measure(
                f"the same, {context}, window 50, five seeds",
                *train,
                avec,
                f"--context={context}",
                "--window=50",
                "--seeds=5",
            )
        measure("Ten times AVEC's size", *train, write_corpus(Path("ten"), 340, 140, 1756))
        measure("One recording of two hours", *train, write_corpus(Path("long"), 1, 1, 72_000), "--workdir=run")
        measure("`predict` of that recording", "predict", "--model=run", "--input=long/audio/devel_0.csv")
