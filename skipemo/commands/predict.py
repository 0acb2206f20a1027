"""The command `predict`."""

import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from common.errors import UserError
from common.features import frame_feature_set, window_feature_set
from common.features.feature_set import FeatureSet
from common.features.spans import FRAME_SECONDS
from common.io.files import existing, some_of
from common.io.messages import say
from common.io.tables import write_table
from common.runs.claim import check_output
from skipemo.commands.config import PredictConfig
from skipemo.corpora import Recording, Unusable, read_inputs, synthetic_corpus
from skipemo.corpora.inputs import loose_audio
from skipemo.stream import Rows, Stream
from skipemo.tracker import Track, Tracker
lazy from common.features.speech import NO_SPEECH
lazy from common.report.page import write_page
lazy from skipemo.commands.follow import Followed, follow_files, follow_pipe
lazy from skipemo.report.predict import prediction_page

_PIPE = "stdin"  # the name of its recording


def run_prediction(config: PredictConfig) -> pd.DataFrame:
    """Applies a run to new recordings, and returns the table that it writes."""
    if not config.model:
        raise UserError("predict needs --model, the folder that train wrote.")
    if config.input == "-":
        return _predict_pipe(config, Tracker.load(config.model))
    output, tracker = _checked(config.output or "predictions.csv"), Tracker.load(config.model)
    if config.features and all(modality.columns for modality in tracker.modalities):
        say("Not used, as the model reads feature tables: --features")
    rows, speech, unusable = _predict_files(config, tracker)
    if not rows:
        raise UserError(unusable[0].problem)
    tables = []
    for name, own in rows.items():
        tables.append(_table(name, own, tracker.targets, len(tracker.seeds)))
        if name in speech:
            middles = ((own.times + tracker.clock.period / 2) / FRAME_SECONDS).astype(int)
            tables[-1]["speech"] = pd.array(speech[name].take(middles, mode="clip").astype(int), "Int8")
    table = pd.concat(tables, ignore_index=True)
    if silent := [name for name in rows if name in speech and not speech[name].any()]:  # a model of music may apply
        say(f"No speech in: {some_of(silent, 10)}.")
        table["problem"] = np.where(table["recording"].isin(silent), NO_SPEECH, "")
    if unusable:
        say("\n".join(f"No prediction: {item.problem}" for item in unusable))
        table = pd.concat([table, pd.DataFrame(unusable, columns=["recording", "problem"])], ignore_index=True)
    _write(output, table, tracker.targets)
    say(f"Wrote {output}: {len(rows)} of {len(rows) + len(unusable)} recordings.")
    return table


def _predict_files(config: PredictConfig, tracker: Tracker) -> Followed:
    modalities, targets = tracker.modalities, tracker.targets
    if config.input:
        path = existing(config.input, "input")
        if tracker.follows_audio and (files := loose_audio(path, modalities[0], targets[0])):
            return follow_files(tracker, _encoder(config, tracker), files)
        of = partial(frame_feature_set, live=tracker.frontend.live)
        feature_set = partial(tracker.feature_set, of, config.features)
        inputs, speech = read_inputs(path, modalities, targets, feature_set, tracker.clock, config.frame_rate)
    elif tracker.record["settings"].get("data", "arrays"):
        raise UserError("predict needs --input: a feature table, an audio file, a folder of them, or a corpus.")
    else:
        say("Predicting the built-in synthetic corpus." + " --frame_rate is not used." * bool(config.frame_rate))
        inputs, speech = list(synthetic_corpus(tuple(m.name for m in modalities), targets).devel), {}
    rows, unusable = {}, [item for item in inputs if isinstance(item, Unusable)]
    for recording in (item for item in inputs if isinstance(item, Recording)):
        if (track := tracker.predict(recording.features, warn=False)).problem:
            unusable.append(Unusable(recording.name, f"{recording.name} ({config.input}): {track.problem}"))
        else:
            rows[recording.name] = _rows_of(recording, track)
    return rows, speech, unusable


def _predict_pipe(config: PredictConfig, tracker: Tracker) -> pd.DataFrame:
    """Prints rows until the stream ends, its reader leaves or the user stops it. Only an `output` keeps them."""
    output, printed, kept = config.output and _checked(config.output), sys.stdout, list[Rows]()
    table = partial(_table, _PIPE, targets=tracker.targets, seeds=len(tracker.seeds))
    with redirect_stdout(sys.stderr):  # messages stay out of the rows
        stream = Stream(tracker, _encoder(config, tracker) if tracker.follows_audio else None)
        kept.append(stream.feed_audio(np.empty(0), 16_000))  # refuses an unfit model before any wait for audio
        if sys.stdin.isatty():
            raise UserError("--input=- reads audio from a pipe. Start the line with `arecord -f S16_LE -r 16000 |`.")
        blocks = 0
        try:
            for blocks, rows in enumerate((rows for rows in follow_pipe(stream) if len(rows.times)), 1):
                kept += [rows] * bool(output)
                print(table(rows).to_csv(index=False, header=blocks == 1), end="", file=printed, flush=True)
        except BrokenPipeError:  # Python would flush again as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), printed.fileno())
        except KeyboardInterrupt:
            pass  # a microphone's usual end
        if not blocks:
            raise UserError("Standard input ended before any audio came. Check the program that sends it.")
        whole = table(Rows.joined(kept))
        if output:
            _write(output, whole, tracker.targets)
            say(f"Wrote {output}.")
    return whole


def _encoder(config: PredictConfig, tracker: Tracker) -> FeatureSet:
    if config.frame_rate:
        say("Not used, as the input is audio: --frame_rate")
    return tracker.feature_set(window_feature_set, config.features)


def _checked(output: str) -> Path:
    return check_output(output, ("recording", "time", "updated"), (".csv", ".html"))


def _write(output: Path, table: pd.DataFrame, targets: Sequence[str]) -> None:
    if output.suffix.lower() == ".html":
        write_page(output, prediction_page(table, targets))
    else:
        write_table(output, table)


def prediction_table(recordings: Sequence[Recording], tracks: Sequence[Track], targets: Sequence[str]) -> pd.DataFrame:
    pairs = zip(recordings, tracks, strict=True)
    return pd.concat([_table(r.name, _rows_of(r, t), targets, len(t.values)) for r, t in pairs], ignore_index=True)


def _rows_of(recording: Recording, track: Track) -> Rows:
    """The mean over seeds, at each label's time, or at every frame of a recording without labels."""
    times = recording.times if recording.label_times is None else recording.label_times
    frames = recording.frames_at(times)
    return Rows(times, track.values.mean(axis=0)[frames].astype(np.float32), track.updated.mean(axis=0)[frames])


def _table(name: str, rows: Rows, targets: Sequence[str], seeds: int) -> pd.DataFrame:
    updated = rows.updated.astype(int) if seeds == 1 else rows.updated
    values = dict(zip(targets, rows.values.T, strict=True))
    return pd.DataFrame({"recording": name, "time": rows.times, **values, "updated": updated})
