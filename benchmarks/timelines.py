"""Whole recordings beside the clips that they were stitched from.

    python benchmarks/timelines.py SOURCE TARGET [--hour]

Each speaker of TARGET becomes a recording: runs of one emotion, with pauses of 0.2 to 0.7 s. It is scored by the ready
model, and as the target of SOURCE. Every third clip is also scored with three seconds of silence or hiss on each side.
With --hour, the recordings are repeated for an hour and for ten minutes instead, and predict is timed on each.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from huggingface_hub.constants import HF_HOME

import common
import msda
from common.features.speech import CHUNK_SECONDS, activity
from common.io.audio import RATE, read_audio
from msda.corpora.listing import list_corpus


def stitch(listing, folder, rng):
    """Returns a row for each chunk of each clip's speech."""
    rows, table = [], pd.DataFrame(listing.clips).sample(frac=1, random_state=0)
    table["run"] = table.groupby(["speaker", "emotion"]).cumcount() // 3
    for number, (_, own) in enumerate(table.groupby("speaker")):
        parts, start = [], 0
        for clip in own.sort_values(["run", "emotion"]).itertuples():
            samples = read_audio(listing.root / clip.file)
            times = start / RATE + (np.flatnonzero(activity([samples]).spoken) + 0.5) * CHUNK_SECONDS
            rows.append(
                pd.DataFrame({"recording": f"{number}.wav", "time": times, "file": clip.file, "truth": clip.emotion})
            )
            parts.append(np.pad(samples, (0, round(rng.uniform(0.2, 0.7) * RATE))))
            start += len(parts[-1])
        soundfile.write(folder / f"{number}.wav", np.concatenate(parts), RATE)
    return pd.concat(rows).sort_values("time")


def compare(name, speech, by_clip, by_utterance):
    parts = by_utterance.dropna(subset="prediction").sort_values("start")
    parts = parts.assign(recording=parts["file"].str.partition("#")[0])
    found = pd.merge_asof(
        speech, parts.drop(columns=["file", "truth"], errors="ignore"), left_on="time", right_on="start", by="recording"
    )
    covered, clips = found["time"] < found["end"], speech["file"].map(by_clip.set_index("file")["prediction"])
    right = covered & (found["prediction"] == found["truth"])
    as_clips = np.mean(clips == speech["truth"])
    print(f"{name}: {covered.mean():.1%} covered; by time, {right.mean():.1%} right, and {as_clips:.1%} as clips")


def predict(path, folder):
    return msda.run_prediction(msda.PredictConfig(input=path, output=folder / "out.csv"))


def adapt(source, target):
    folder = msda.run_training(
        msda.TrainConfig(source=source, target=target, workdir=tempfile.mkdtemp(dir=FOLDER))
    ).attrs["folder"]
    return pd.read_csv(Path(folder, "predictions.csv"))


def padded(listing, by_clip, rng):
    for name, level in {"silence": 0, "hiss": 3e-3}.items():
        (folder := FOLDER / name).mkdir()
        for number, clip in enumerate(clips := listing.clips[::3]):
            before, after = (rng.normal(0, level, 3 * RATE) for _ in range(2))
            soundfile.write(folder / f"{number}.wav", np.r_[before, read_audio(listing.root / clip.file), after], RATE)
        answers = predict(folder, FOLDER).set_index("file")["prediction"][[f"{i}.wav" for i in range(len(clips))]]
        plain = by_clip.set_index("file")["prediction"][[clip.file for clip in clips]]
        print(
            f"With {name} around them, {np.sum(answers.to_numpy() != plain.to_numpy())} of {len(clips)} answers change"
        )


def timed(recordings):
    samples = np.concatenate([read_audio(path) for path in sorted(recordings.iterdir())])
    for minutes in (10, 60):
        # A minute at a time, as a child's peak memory starts from this process's.
        with soundfile.SoundFile(path := FOLDER / f"{minutes}.flac", "w", RATE, 1) as file:
            for minute in range(minutes):
                file.write(samples.take(np.arange(minute * 60 * RATE, (minute + 1) * 60 * RATE), mode="wrap"))
        command = [sys.executable, Path(__file__).parents[1] / "run_crosscorpus.py", "predict", f"--input={path}"]
        start, empty = time.perf_counter(), os.environ | {"XDG_CACHE_HOME": tempfile.mkdtemp(dir=FOLDER)}
        with subprocess.Popen(
            command, cwd=FOLDER, env=empty | {"HF_HOME": HF_HOME}, stdout=subprocess.DEVNULL
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        print(
            f"{minutes} minutes, with empty caches: {time.perf_counter() - start:.0f} s "
            f"({usage.ru_utime + usage.ru_stime:.0f} s of CPU), {usage.ru_maxrss / 1e6:.2f} GB"
        )


if __name__ == "__main__":
    source, target = sys.argv[1:3] if len(sys.argv) > 2 else sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch, common.quiet():
        FOLDER, rng, listing = Path(scratch), np.random.default_rng(0), list_corpus(target)
        (recordings := FOLDER / "recordings").mkdir()
        speech = stitch(listing, recordings, rng)
        if "--hour" in sys.argv:
            timed(recordings)
        else:
            compare("The ready model", speech, by_clip := predict(target, FOLDER), predict(recordings, FOLDER))
            compare("Adapted", speech, adapt(source, target), adapt(source, recordings))
            padded(listing, by_clip, rng)
