"""What skipping saves a live tracker, encoder included, and what it costs in CCC.

    python benchmarks/live.py CORPUS [--seeds=3] [--figure=FILE.png] [--no_ccc]

CORPUS is a continuous corpus of audio, with arousal and valence. For each update rate, the gate and evenly spaced
updates are trained with --preset=live and scored on the development recordings, beside ridge regression on the
past of the same features. The first five minutes of those recordings are then fed, in blocks of 100 ms, to the first
seed's model of arousal. With --no_ccc, only that model is trained.
"""

import argparse
import dataclasses
import time

import numpy as np
import pandas as pd

import common
import skipemo
from common.features import window_feature_set
from common.io.audio import RATE, read_audio
from common.numerics.cores import core_count
from common.numerics.ridge import ridge
from common.report.page import mean_and_deviation, new_figure, shared_legend
from skipemo.commands.fit import search_and_train
from skipemo.corpora.inputs import loose_audio
from skipemo.evaluation.scoring import pooled_ccc
from skipemo.inputs.context import trailing_mean

CELLS = {"The gate": "skip_lstm", "Evenly spaced": "periodic_lstm"}
RATES, TARGETS, SECONDS = (1.0, 0.5, 0.25, 0.1), ("arousal", "valence"), 300


def scores(tracker, corpus):
    """Of each seed."""
    tracks = [tracker.predict(recording.features).values for recording in corpus.devel]
    return [pooled_ccc(corpus.devel, values) for values in zip(*tracks, strict=True)]


def causal_ridge(frontend, corpus, steps):
    """On the mean of the network's last inputs, stretched to the labels' variance."""
    train, devel = ([trailing_mean(frontend.inputs(r.features), steps) for r in part] for part in corpus[:2])
    labels = [frontend.targets(r.frame_labels(frontend.period))[:, 0] for r in corpus.train]
    weights, power = ridge(((x[~np.isnan(y)], y[~np.isnan(y)]) for x, y in zip(train, labels, strict=True)), 0.1)
    guesses = (x @ weights[:, None] / np.sqrt(power) for x in devel)
    values = [frontend.to_frames(own, len(r.times)) for own, r in zip(guesses, corpus.devel, strict=True)]
    return pooled_ccc(corpus.devel, values)


def costs(trackers, encoder, samples):
    """The streams take each block in turn, so that a change in the machine's load meets them all alike."""
    calls, rows = [], []
    counted = encoder._replace(compute=lambda windows: calls.append(1) or encoder.compute(windows))
    for tracker in trackers:
        skipemo.Stream(tracker, encoder).feed_audio(samples[:RATE], RATE)  # compiles
    streams = [skipemo.Stream(tracker, counted) for tracker in trackers]
    for block in np.split(samples, range(RATE // 10, len(samples), RATE // 10)):
        for index, stream in enumerate(streams):
            before = len(calls), time.process_time(), time.perf_counter()
            stream.feed_audio(block, RATE)
            rows.append([index, *np.subtract((len(calls), time.process_time(), time.perf_counter()), before)])
    blocks = pd.DataFrame(rows, columns=["stream", "calls", "cpu_s", "wall_s"])
    updates = blocks.query("calls > 0").groupby("stream")["wall_s"]
    return (
        blocks.groupby("stream").sum().assign(update_ms=1000 * updates.median(), p99_ms=1000 * updates.quantile(0.99))
    )


def draw(table, path):
    figure, axes = new_figure(columns=2, height=3.2, width=8)
    for axis, target in zip(axes, TARGETS, strict=True):
        for name, rows in table.groupby("updates", sort=False):
            ccc = np.array(rows[target].tolist())
            axis.errorbar(rows["cpu_share"], ccc.mean(axis=1), ccc.std(axis=1, ddof=1), marker="o", label=name)
        axis.set(title=target.capitalize(), xlabel="CPU time, as a share of that at rate 1", ylabel="CCC")
    shared_legend(figure, axes)
    figure.savefig(path, dpi=110)


def main(options):
    targets = TARGETS[: 1 if options.no_ccc else None]
    corpora = {target: skipemo.read_corpus(options.corpus, targets=target, live=True) for target in targets}
    first, encoder, rows, timed = corpora["arousal"], window_feature_set(skipemo.TrainConfig.features), [], []
    files = loose_audio(first.root / first.modalities[0].folder, first.modalities[0], "arousal")
    samples = np.concatenate([read_audio(files[recording.name]) for recording in first.devel])[: SECONDS * RATE]
    for name, cell in CELLS.items():
        for rate in RATES:
            rows.append(row := {"updates": name, "rate": rate})
            for target, corpus in corpora.items():
                given = {
                    "target": target,
                    "cell": cell,
                    "update_rate": rate,
                    "seeds": 1 if options.no_ccc else options.seeds,
                }
                config = skipemo.TrainConfig(preset="live", **given)
                tracker = search_and_train(config, corpus._replace(devel=[]))[0].tracker
                row[target] = scores(tracker, corpus)
                if len(rows) == 1:
                    best = max(causal_ridge(tracker.frontend, corpus, steps) for steps in (1, 2, 4, 8))
                    print(f"Ridge regression on the best of the last 1, 2, 4 or 8 steps, {target}: {best:.3f}")
                if target == "arousal":
                    timed.append(dataclasses.replace(tracker, params=tracker.params[:1], seeds=tracker.seeds[:1]))
    table = pd.DataFrame(rows).join(costs(timed, encoder, samples))
    for clock in ("cpu", "wall"):
        table[f"{clock}_share"] = table[f"{clock}_s"] / table[f"{clock}_s"][0]
    print(f"{len(samples) / RATE:.0f} s of audio on {core_count()} cores")
    print(table.assign(**{t: table[t].map(mean_and_deviation) for t in targets}).round(2).to_string(index=False))
    if options.figure:
        draw(table, options.figure)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--seeds", type=int, default=3)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--figure")
    choice.add_argument("--no_ccc", action="store_true")
    with common.quiet():
        main(parser.parse_args())
