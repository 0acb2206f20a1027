"""Verifies the fused engine on a Hopper GPU, times both models beside PyTorch, and runs both scripts end to end.

    python benchmarks/gpu.py --workdir=DIR [--data=DIR] [--source=PATH --target=PATH] [--paper_corpora=PATH,PATH,...]
    python benchmarks/gpu.py --workdir=DIR --smoke      tiny sizes on the CPU with scan, to try this script itself

Timings use synthetic data, and so do the scripts unless given corpora. A part that fails does not stop the others.
Needs the extras [dev,peers], with CUDA builds of jax and torch. docs/gpu.md explains the results.
"""

import argparse
import os
import subprocess
import sys
import traceback
from functools import partial
from pathlib import Path

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # PyTorch and the scripts need the GPU's memory too

import jax
import numpy as np
import pandas as pd
import torch
from gpu_timings import msda_rows, skip_rnn_rows
from huggingface_hub.constants import HF_HOME

from skipemo.nn.engines.fused.support import obstacle

ROOT = Path(__file__).resolve().parents[1]
SAME_SCORE = 0.005  # for seeds that hardly differ


def run(options, *arguments, on="gpu"):
    """Each device has its own feature cache, so that both run Whisper's encoder."""
    environment = os.environ | {"XDG_CACHE_HOME": str(options.workdir / f"cache-{on}"), "HF_HOME": HF_HOME}
    if on == "cpu" or options.smoke:
        environment["JAX_PLATFORMS"] = "cpu"
    subprocess.run([sys.executable, *map(str, arguments)], env=environment, check=True)


def engine_tests(options):
    tests = "twin and packed" if options.smoke else "hardware"
    run(options, "-m", "pytest", "-q", ROOT / "tests" / "skipemo" / "nn" / "test_fused.py", "-k", tests)
    yield {"work": f"Values and gradients equal scan's ({tests})", "ok": True}


def same_score(options, script, score, flags, gpu_flags=()):
    """The devices' means over seeds may differ by as much as the seeds do on one device."""
    seeds, found = 2 if options.smoke else 5, {}
    for device, own in {"gpu": gpu_flags, "cpu": ()}.items():
        folder = options.workdir / f"{script}-{device}"
        run(options, ROOT / f"{script}.py", *flags, *own, f"--seeds={seeds}", f"--workdir={folder}", on=device)
        found[device] = pd.read_csv(folder / "results.csv")[score].to_numpy()[:seeds]  # the ensemble comes last
    spread, gpu, cpu = max(SAME_SCORE, *map(np.ptp, found.values())), found["gpu"].mean(), found["cpu"].mean()
    work = f"{script}: mean {score} of {seeds} seeds, which spread over {spread:.3f}"
    return {"work": work, "ours": gpu, "against": "the CPU", "theirs": cpu, "ok": abs(gpu - cpu) <= spread}


def continuous_script(options):
    flags = [f"--data={options.data}"] if options.data else []
    flags += ["--preset=paper", "--hidden=4", "--epochs=2"] if options.smoke else []
    row = same_score(options, "run_avec", "ccc", flags, [f"--engine={options.engine}"])
    yield row | {"note": "" if options.data else "synthetic features, so Whisper did not run"}


def crosscorpus_script(options):
    flags = [f"--{name}={path}" for name in ("source", "target") if (path := getattr(options, name))]
    flags += ["--method=msda", *(["--channels=4", "--local_units=2", "--epochs=1"] if options.smoke else [])]
    row = same_score(options, "run_crosscorpus", "ua", flags)
    yield row | {"note": "" if options.source else "synthetic features, so Whisper did not run"}


def tiny_run(options):
    """Leaves a run folder that was saved on the GPU, with an input and the GPU's predictions for it."""
    folder, script, tracks = options.workdir / "tiny-run", ROOT / "run_avec.py", {}
    flags = "--preset=paper", "--hidden=4", "--epochs=2", f"--engine={options.engine}"
    run(options, script, *flags, f"--workdir={folder}")
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 12)).round(3)).add_prefix("x")
    features.set_axis(pd.Index(np.arange(50) / 10, name="time")).to_csv(table := options.workdir / "tiny-input.csv")
    for device in ("gpu", "cpu"):
        output = options.workdir / f"tiny-{device}.csv"
        run(options, script, "predict", f"--model={folder}", f"--input={table}", f"--output={output}", on=device)
        tracks[device] = pd.read_csv(output)["arousal"].to_numpy()
    error = np.abs(tracks["gpu"] - tracks["cpu"]).max()
    yield {"work": "A GPU's run predicts on the CPU: largest difference", "ours": error, "ok": error < 0.01}


def paper_preset(options):
    if options.paper_corpora:
        folder = options.workdir / "msda-paper"
        flags = "--preset=paper", "--method=msda", "--seeds=1", f"--corpora={options.paper_corpora}"
        flags += ("--channels=4", "--local_units=2", "--epochs=1") if options.smoke else ()
        run(options, ROOT / "run_crosscorpus.py", "matrix", *flags, f"--workdir={folder}")
        for row in pd.read_csv(folder / "results.csv").itertuples():
            work = f"MSDA's paper preset: UA from {row.source} to {row.target}"
            yield {"work": work, "ours": row.ua, "against": "linear", "theirs": row.linear_ua}


PARTS = engine_tests, skip_rnn_rows, msda_rows, continuous_script, crosscorpus_script, tiny_run, paper_preset


def parse():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workdir", required=True, type=lambda path: Path(path).resolve())
    parser.add_argument("--data", help="a continuous corpus of audio")
    parser.add_argument("--source", help="a speech corpus of audio")
    parser.add_argument("--target", help="another, with labels")
    parser.add_argument("--paper_corpora", help="speech corpora, or their is10 features, for MSDA's paper preset")
    parser.add_argument("--only", nargs="+", choices=[part.__name__ for part in PARTS], help="the parts to run")
    parser.add_argument("--smoke", action="store_true")
    options = parser.parse_args()
    options.engine, options.device = ("scan", "cpu") if options.smoke else ("fused", "cuda")
    if options.smoke:
        jax.config.update("jax_platforms", "cpu")
    elif reason := obstacle():  # the tests would be skipped, and seem to pass
        sys.exit(f"Error: the fused engine {reason}. To try this script on a CPU, add --smoke.")
    elif not torch.cuda.is_available():
        sys.exit("Error: PyTorch sees no GPU. Install a CUDA build of torch.")
    return options


def main():
    options, rows = parse(), []
    options.workdir.mkdir(parents=True, exist_ok=True)
    machine = f"{jax.devices()[0].device_kind}, jax {jax.__version__}, torch {torch.__version__}"
    machine += ", smoke test" if options.smoke else f", cuDNN {torch.backends.cudnn.version()}"
    table = partial(pd.DataFrame, columns=["work", "ours", "against", "theirs", "ratio", "target", "ok", "note"])
    for part in PARTS:
        if options.only and part.__name__ not in options.only:
            continue
        try:
            for row in part(options):
                rows.append(row)
                print(row, flush=True)
        except Exception as error:
            traceback.print_exc()
            rows.append({"work": part.__name__, "ok": False, "note": f"stopped by {type(error).__name__}"})
        table(rows).assign(machine=machine).to_csv(options.workdir / "gpu.csv", index=False)
    print(f"\n{machine}\n{table(rows).to_string(index=False, na_rep='', float_format='{:.4g}'.format)}")
    sys.exit(not all(row.get("ok", True) for row in rows))


if __name__ == "__main__":
    main()
