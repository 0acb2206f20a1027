"""Times whole processes, with empty caches and again with full ones, and splits each into its parts.

python benchmarks/whole_commands.py [NAME ...] [--speech DIR --speech DIR] [--continuous DIR] [--beside CHECKOUT]

Without corpora, only the cases on synthetic data run. The parts come from sampling the stacks of all threads. With
--beside, another checkout takes its turn at each case, so name only those that it has. live.py and timelines.py time
streams and long recordings.
"""

import argparse
import atexit
import json
import os
import resource
import runpy
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

lazy import numpy as np
lazy import pandas as pd

ROOT = Path(__file__).resolve().parents[1]
# A moment belongs to the first part that has a file on any thread's stack.
PARTS = {
    "import": ("<frozen importlib",),
    "compile": ("/_src/compiler.py", "/partial_eval.py", "/mlir.py"),
    "features": ("common/features/",),
    "read": ("/corpora/",),
    "report": ("/report/",),
    "store": ("common/training/storage.py",),
}
GRADIENT = """
import jax, skipemo
x, rnn = jax.numpy.ones((3, 1756, 88)), skipemo.SkipRNN()
jax.block_until_ready(jax.jit(jax.grad(lambda v: rnn.apply(v, x).outputs.sum()))(rnn.init(jax.random.key(0), x)))
"""
FIT = """
import msda, numpy
source, target = numpy.random.default_rng(0).normal(size=(2, {clips}, 768))
msda.fit(source, numpy.arange({clips}) % 4, target).predict(target)
"""
TRACK = """
import numpy, skipemo
x = numpy.random.default_rng(0).standard_normal(({recordings}, 1756, 88), numpy.float32)
skipemo.fit(list(x), list(x[:, :, 0].cumsum(axis=1))).predict(x[0])
"""


def write_embeddings(path, clips):
    """A manifest of synthetic embeddings of 20 speakers, which are mostly neutral."""
    rng = np.random.default_rng(0)
    labels, speakers = rng.choice(4, clips, p=[0.7, 0.1, 0.1, 0.1]), np.arange(clips) % 20
    x = sum(rng.normal(0, 0.2, (20, 768))[rows] for rows in (labels, speakers)) + rng.normal(size=(clips, 768))
    names = np.array(["neutral", "angry", "happy", "sad"])[labels]
    pd.DataFrame(np.float32(x)).add_prefix("x").assign(emotion=names, speaker=speakers).to_parquet(path)
    return path


def cases(speech, continuous, scratch):
    """RUN is a new run folder, and LAST the one before."""
    yield "--help", ["run_avec.py", "--help"]
    yield "avec train, synthetic", ["run_avec.py", "--workdir=RUN"]
    yield "avec crossval, synthetic", ["run_avec.py", "crossval", "--workdir=RUN"]
    sweep = "--preset=paper --modality=audio --target=arousal --cell=lstm,skip_lstm --context=context3 --window=4,8"
    yield "avec sweep, synthetic", f"run_avec.py sweep {sweep} --workdir=RUN".split()
    yield "crosscorpus train, synthetic", ["run_crosscorpus.py", "--workdir=RUN"]
    yield "SkipRNN's first gradient", [GRADIENT]
    for times in (1, 10):
        yield f"msda.fit, twice {2000 * times} x 768", [FIT.format(clips=2000 * times)]
        yield f"skipemo.fit, {14 * times} x 1756 x 88", [TRACK.format(recordings=14 * times)]
        table = write_embeddings(Path(scratch, f"{times}.parquet"), 500 * times)
        crossval = ["run_crosscorpus.py", "crossval", f"--corpora={table}", "--workdir=RUN"]
        yield f"crosscorpus crossval, {500 * times} x 768", crossval
    if continuous:
        train, recording = ["run_avec.py", f"--data={continuous}", "--workdir=RUN"], min(continuous.glob("audio/*"))
        predict = ["run_avec.py", "predict", "--model=LAST", f"--input={recording}", "--output=RUN.csv"]
        for name, flags in {"default": [], "live": ["--preset=live"]}.items():
            yield f"avec {name} train", [*train, *flags]
            yield f"avec {name} predict, one recording", predict
        yield "crosscorpus timeline", ["run_crosscorpus.py", "predict", f"--input={recording}", "--output=RUN.html"]
    if speech:
        (source, target), script = speech, "run_crosscorpus.py"
        clip = min(path for path in target.rglob("*") if path.suffix in (".wav", ".flac"))
        predict = [script, "predict", f"--input={clip}", "--output=RUN.csv"]
        yield "crosscorpus train", [script, f"--source={source}", f"--target={target}", "--workdir=RUN"]
        yield "crosscorpus predict, one clip", [*predict, "--model=LAST"]
        yield "crosscorpus predict, by the ready model", predict
        yield "crosscorpus matrix", [script, "matrix", f"--corpora={source},{target}", "--workdir=RUN"]


def sampled(root, *arguments):
    """Runs a script or some code of a checkout in this process, and prints the seconds of each part at the end."""
    seconds = Counter()

    def sample():
        last = time.perf_counter()
        while not time.sleep(0.01):
            files = set()
            for frame in sys._current_frames().values():
                while frame:
                    files.add(frame.f_code.co_filename)
                    frame = frame.f_back
            stack, now = " ".join(files), time.perf_counter()
            seconds[next((part for part, marks in PARTS.items() if any(m in stack for m in marks)), "compute")] += (
                now - last
            )
            last = now

    threading.Thread(target=sample, daemon=True).start()
    atexit.register(lambda: print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6])))
    sys.path.insert(0, root)
    sys.argv = list(arguments)
    if arguments[0].endswith(".py"):
        runpy.run_path(str(Path(root, arguments[0])), run_name="__main__")
    else:
        exec(arguments[0], {})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="run only the cases that start with one of these")
    parser.add_argument("--speech", type=lambda path: Path(path).resolve(), action="append", help="source, then target")
    parser.add_argument("--continuous", type=lambda path: Path(path).resolve(), help="a corpus with a folder of audio")
    parser.add_argument("--beside", type=lambda path: Path(path).resolve(), help="another checkout, such as a release")
    options, columns, last = parser.parse_args(), [*PARTS, "compute"], {}
    print(f"| Case | Checkout | Caches | Total | {' | '.join(columns)} | GB |\n{'|---' * (len(columns) + 5)}|")
    environment = {key: value for key, value in os.environ.items() if not key.startswith("JAX_")}
    environment.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))  # no download is timed
    with tempfile.TemporaryDirectory() as scratch:
        for name, arguments in cases(options.speech, options.continuous, scratch):
            if options.names and not name.startswith(tuple(options.names)):
                continue
            for root in filter(None, (ROOT, options.beside)):
                folder = tempfile.mkdtemp(dir=scratch)
                for caches in ("empty", "full"):
                    run = f"{folder}/{caches}"
                    given = [a.replace("=RUN", f"={run}").replace("=LAST", f"={last.get(root)}") for a in arguments]
                    command = [sys.executable, Path(__file__).resolve(), "sampled", root, *given]
                    start, own = time.perf_counter(), environment | {"XDG_CACHE_HOME": folder}
                    output = subprocess.check_output(command, cwd=scratch, env=own)
                    total, (seconds, gigabytes) = time.perf_counter() - start, json.loads(output.splitlines()[-1])
                    cells = (f"{value:.1f}" for value in (total, *(seconds.get(p, 0) for p in columns), gigabytes))
                    print(f"| {name} | {root.name} | {caches} | {' | '.join(cells)} |", flush=True)
                last |= {root: run} if "--workdir=RUN" in arguments else {}


if __name__ == "__main__":
    sampled(*sys.argv[2:]) if sys.argv[1:2] == ["sampled"] else main()
