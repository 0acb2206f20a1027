"""Time and peak memory of reading feature tables of random numbers. Needs Linux.

The last case takes 7 GB of temporary disk space, and plain pandas takes 15 GB of memory for it.

python benchmarks/table_reading.py [CASE...]
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from skipemo.corpora import read_corpus

CASES = {  # files, rows, columns, rows a second, number format, decimal mark
    "wide": (1, 1756, 3000, 10, "%.6f", "."),
    "wide_commas": (1, 1756, 3000, 10, "%.6f", ","),
    "long": (1, 17_579, 23, 100, "%.6e", "."),
    "wide_corpus": (64, 1756, 3000, 10, "%.6f", "."),
    "long_corpus": (64, 17_579, 23, 100, "%.6e", "."),
    "long_corpus_x10": (640, 17_579, 23, 100, "%.6e", "."),
    "two_hours_714": (1, 216_000, 714, 30, "%.3f", "."),
    "two_hours_6373": (1, 72_000, 6373, 10, "%.6e", "."),
}


def write_corpus(root, files, rows, columns, rate, number, decimal):
    """AVEC 2017's layout. Rows repeat, and all recordings are links to the first."""
    cells = [";".join(number % x for x in row) for row in np.random.default_rng(0).normal(size=(100, columns))]
    lines = {
        "labels": (f"'Train';{i / 10:.6f};{i % 7};0;0\n" for i in range(rows * 10 // rate)),
        "features": (f"'Train';{i / rate:.6f};{cells[i % 100]}\n" for i in range(rows)),
    }
    for folder, text in lines.items():
        (root / folder).mkdir()
        with (root / folder / "Train_0.csv").open("w") as file:
            file.writelines(line.replace(".", decimal) for line in text)
        for i in range(1, files):
            (root / folder / f"Train_{i}.csv").hardlink_to(file.name)


def ours(root):
    return read_corpus(root, ("features",), ("arousal",), "egemaps")


def plain_pandas(root, decimal):
    """Parses the feature tables, and neither checks nor aligns them."""
    paths = (root / "features").iterdir()
    return [pd.read_csv(path, sep=";", decimal=decimal, header=None).iloc[:, 2:].to_numpy(np.float32) for path in paths]


def measure(reader, root):
    start = time.perf_counter()
    reader(root)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            write_corpus(Path(folder), *CASES[case])
            size = sum(path.stat().st_size for path in Path(folder, "features").iterdir())
            readers = {"ours": ours, "plain_pandas": partial(plain_pandas, decimal=CASES[case][-1])}
            for name, reader in readers.items():
                with multiprocessing.get_context("spawn").Pool(1) as fresh:
                    seconds, peak = fresh.apply(measure, (reader, Path(folder)))
                print(f"{case} ({size / 1e6:.0f} MB), {name}: {seconds:.2f} s, {peak:.0f} MB", flush=True)
