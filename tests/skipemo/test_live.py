"""The live preset, with the levels of a window in place of an encoder, so that its calls can be counted."""

import io
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import example, given
from hypothesis import strategies as st

from common.errors import UserError
from common.features import opensmile
from common.features.feature_set import FeatureSet
from common.features.windows import sliding
from common.io.audio import read_audio
from skipemo import (
    PredictConfig,
    Stream,
    SweepConfig,
    Tracker,
    TrainConfig,
    fit,
    read_corpus,
    run_prediction,
    run_training,
)
from skipemo.corpora import Clock
from skipemo.corpora.clock import on_clock
from skipemo.corpora.live import LiveFrames
from skipemo.corpora.recording import Series
from skipemo.evaluation.baseline import ridge_predictions
from skipemo.inputs.centring import Centring, RunningCentring

SMALL = {"preset": "live", "hidden": 8, "epochs": 2, "engine": "scan", "update_rate": 0.25}
WINDOWS = []  # that were encoded


def levels(windows):
    WINDOWS.extend(map(len, windows))
    return [np.log(window.reshape(3, -1).std(axis=1) + 0.01) for window in windows]


LEVELS = FeatureSet("levels", {}, levels)


def swelling(seconds, rate=16000, seed=0):
    """Noise, and its loudness."""
    loudness = 0.11 + 0.1 * np.sin(np.arange(round(seconds * rate)) / rate + seed)
    return (loudness * np.random.default_rng(seed).uniform(-1, 1, len(loudness))).astype(np.float32), loudness


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Holds a corpus, `data`, and a run on it, `run`."""
    root = tmp_path_factory.mktemp("live")
    for folder in ("audio", "labels"):
        (root / "data" / folder).mkdir(parents=True)
    for seed, name in enumerate(("train_1", "train_2", "devel_1")):
        samples, loudness = swelling(20, seed=seed)
        soundfile.write(root / "data" / "audio" / f"{name}.wav", samples, 16000)
        labels = pd.DataFrame({"time": np.arange(200) / 10, "arousal": loudness[::1600]})
        labels.to_csv(root / "data" / "labels" / f"{name}.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(opensmile, "egemaps_of_window", lambda: LEVELS)
        run_training(TrainConfig(data=root / "data", workdir=root / "run", features="egemaps", **SMALL))
        yield root


@pytest.fixture(scope="module")
def tracker(root):
    return Tracker.load(root / "run")


def followed(tracker, blocks, rate=16000):
    stream = Stream(tracker)
    parts = [*(stream.feed_audio(block, rate) for block in blocks), stream.finish()]
    return type(parts[0]).joined(parts)


def predicted(root, source, **given):
    return run_prediction(PredictConfig(model=root / "run", input=source, **given))


@given(
    period=st.sampled_from([0.04, 0.08, 0.1, 0.12, 0.25, 1.0]),
    phase=st.sampled_from([0, 0.02]),
    length=st.integers(1600, 70_000),
    cuts=st.lists(st.integers(0, 70_000), max_size=8),
)
def test_live_frames_are_a_files_frames_on_any_clock(period, phase, length, cuts):
    samples, live = swelling(length / 16000)[0], LiveFrames(LEVELS, Clock(period, phase))
    whole = sliding(LEVELS).compute([samples])[0]
    expected = on_clock(Series(Path(), np.arange(len(whole)) / 10, whole, ()), None, Clock(period, phase))
    frames = [(time, of()) for block in np.split(samples, sorted(cuts)) for time, of in live.feed(block)]
    times, values = zip(*frames, *((time, of()) for time, of in live.feed(samples[:0], last=True)), strict=True)
    np.testing.assert_array_equal(times, expected.times)
    np.testing.assert_allclose(values, expected.values, rtol=1e-6)


def test_a_window_is_the_one_and_a_half_seconds_before_its_step():
    ends = sliding(FeatureSet("ends", {}, lambda windows: [window[[0, -1]] for window in windows]))
    frames = ends.compute([np.arange(1.0, 33_000)])[0]
    assert len(frames) == 21
    assert frames[[0, 4, 5, 19, 20]].tolist() == [[0, 0], [0, 0], [0, 8000], [1, 24_000], [8001, 32_000]]


def test_the_running_mean_is_of_the_past_and_repeats_what_was_last_read():
    running = RunningCentring.start(Centring(None), width=1, period=5)  # the training mean counts as two steps
    assert running.over(np.array([[3.0], [5], [2]])).ravel().tolist() == [3, 5 - 3 / 3, 2 - 8 / 4]
    assert running.after(np.array([3.0]), 1).after(np.array([99.0]), 0).mean == 6 / 4


@given(seed=st.integers(0, 99), size=st.sampled_from([0.1, 0.9, 3]))
def test_running_centring_ends_where_that_of_the_whole_recording_is(seed, size):
    """So a mood that lasts is kept, and the voice of a recording that swings is removed."""
    x = np.random.default_rng(seed).normal([0.2, 2], 0.05, (900, 2))
    x[:, 0] += size * np.sin(np.arange(900) / 15 + seed)
    centring = Centring(np.array([[1.0], [0]]))
    last = RunningCentring.start(centring, 2, 1.0).over(x)[-1]
    np.testing.assert_allclose(last, centring(x, 1.0)[-1], atol=0.15)
    assert round(last[1]) == {0.1: 2, 0.9: 1, 3: 0}[size]


@given(rate=st.sampled_from([8000, 16000, 44100]), cuts=st.lists(st.floats(0, 1), max_size=6))
@example(rate=16000, cuts=list(np.linspace(0, 1, 700)))
def test_audio_gives_the_rows_of_its_file_however_it_is_cut(root, tracker, rate, cuts):
    samples = (np.outer(swelling(12.03, rate, seed=5)[0], [1, 0.5]) * 2**15).astype(np.int16)
    soundfile.write(root / "whole.wav", samples, rate)
    track = tracker.predict(sliding(LEVELS).compute([read_audio(root / "whole.wav")])[0])
    rows = followed(tracker, np.split(samples, sorted(round(cut * len(samples)) for cut in cuts)), rate)
    np.testing.assert_array_equal(rows.times, np.arange(121) / 10)
    np.testing.assert_allclose(rows.values, track.values[0], atol=1e-6)
    np.testing.assert_array_equal(rows.updated, track.updated[0])


def test_a_row_is_due_when_its_time_has_come_and_later_audio_never_changes_it(tracker):
    samples, stream = swelling(12)[0], Stream(tracker)
    assert [len(stream.feed_audio(block, 16000).times) for block in np.split(samples[:3200], [0, 1, 1600])] == [
        0,
        1,
        0,
        1,
    ]
    same, changed = (
        tracker.predict(frames).values[0]
        for frames in sliding(LEVELS).compute([samples, np.r_[samples[:96_000], 4 * samples[96_000:]]])
    )
    assert np.array_equal(same[:61], changed[:61]) and not np.allclose(same, changed)


def test_the_baseline_of_a_live_model_hears_no_later_frame(root, tracker):
    corpus = read_corpus(root / "data", features="egemaps", live=True)
    whole = corpus.devel[0]
    changed = whole._replace(features=np.concatenate([whole.features[:101], whole.features[101:] + 1]))
    before, after = ridge_predictions(tracker.frontend, corpus.train, [whole, changed])
    np.testing.assert_array_equal(before[:101], after[:101])
    assert (before[105:] != after[105:]).any()


def test_predict_encodes_only_updates_and_equals_the_predictions_of_train(root, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "devel_1.wav").symlink_to(root / "data" / "audio" / "devel_1.wav")
    (tmp_path / "in" / "broken.wav").write_text("not audio")
    WINDOWS.clear()
    table, saved = (
        predicted(root, tmp_path / "in", output=tmp_path / "a.csv"),
        pd.read_csv(root / "run/predictions.csv"),
    )
    assert len(WINDOWS) == saved["updated"].sum() / 5 < 0.35 * 40
    pd.testing.assert_frame_equal(table[saved.columns][:-1], saved, check_dtype=False, atol=1e-6)
    assert table["problem"].iloc[0] == "no speech" and "broken.wav cannot be read" in table["problem"].iloc[-1]
    corpus = predicted(root, root / "data", output=tmp_path / "a.html").query("recording == 'devel_1'")
    np.testing.assert_allclose(corpus["arousal"], saved["arousal"], atol=1e-6)
    assert not corpus["speech"].any()
    assert (tmp_path / "a.html").read_text().count(">no speech</td>") == 3


@pytest.mark.parametrize("given", [{"cell": "random_gru", "seeds": 2}, {"pool": 2, "linear": 0.5, "delay": 0.2}])
@pytest.mark.slow
def test_other_live_models_stream_as_they_predict(given):
    features = [np.random.default_rng(seed).normal(seed, 1, (90, 3)) for seed in range(2)]
    tracker = fit(features, [np.sin(np.arange(90) / 5)] * 2, **SMALL | given)
    stream, skip, values, fed = Stream(tracker), 0, [], []
    for frame in features[1]:
        fed.append(not skip)
        value, skip = stream.feed(None if skip else frame)
        values.append(value)
    track = tracker.predict(features[1])
    np.testing.assert_allclose(values, track.values.mean(axis=0), atol=1e-5)
    np.testing.assert_array_equal(fed, track.updated.any(axis=0) | ("pool" in given))
    with pytest.raises(UserError, match="cannot follow audio"):
        stream.feed_audio(np.zeros(9), 16000)


def pipe(monkeypatch, data, on_read=lambda: None):
    source = io.BytesIO(data)
    buffer = SimpleNamespace(read1=lambda size: on_read() or source.read(min(size, 3000)))
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=buffer, isatty=lambda: False))


@pytest.mark.parametrize("size", [b"\xff\xff\xff\xff", b"\0\0\0\x80"], ids=["ffmpeg", "arecord"])
def test_standard_input_is_printed_as_it_comes(root, tmp_path, monkeypatch, capsys, size):
    wav, printed = (root / "data" / "audio" / "devel_1.wav").read_bytes(), []
    pipe(monkeypatch, b"RIFF" + size + wav[8:40] + size + wav[44:], lambda: printed.append(capsys.readouterr().out))
    predicted(root, "-", output=tmp_path / "kept.csv")
    assert 95 <= "".join(printed[: len(wav) // 6000]).count("\n") <= 102  # halfway
    table = pd.read_csv(io.StringIO("".join(printed) + capsys.readouterr().out))
    pd.testing.assert_frame_equal(table, pd.read_csv(tmp_path / "kept.csv"))
    pd.testing.assert_frame_equal(table, pd.read_csv(root / "run/predictions.csv").assign(recording="stdin"), atol=1e-6)


def test_what_cannot_be_followed_is_refused(root, tracker, monkeypatch):
    for data in (b"", bytes(9000)):
        pipe(monkeypatch, data)
        with pytest.raises(UserError, match=r"Standard input .* -f wav"):
            predicted(root, "-")
    pipe(monkeypatch, (root / "data" / "audio" / "devel_1.wav").read_bytes()[:44])
    with pytest.raises(UserError, match="Standard input"):
        predicted(root, "-")
    wrong = {"shape": np.zeros((2, 800)), "int64": [1, 2], "not finite": [np.nan], "unknown scale": [2e4]}
    for message, samples in wrong.items():
        with pytest.raises(UserError, match=message):
            Stream(tracker).feed_audio(samples, 16000)
    with pytest.raises(UserError, match="rate in Hz"):
        Stream(tracker).feed_audio([0.1], 16)
    (stream := Stream(tracker)).finish()
    with pytest.raises(UserError, match="finished"):
        stream.feed_audio([0.1], 16000)
    for name, value in {"delay": -1.0, "context": "context3", "interpolate": True}.items():
        with pytest.raises(UserError, match=f"{name}={value} would look ahead"):
            TrainConfig(preset="live", **{name: value})
    with pytest.raises(UserError, match="preset=live is not known"):
        SweepConfig(preset="live")


@pytest.mark.parametrize("features", ["whisper-tiny", "egemaps"])
@pytest.mark.slow
def test_the_script_follows_a_pipe_with_a_real_encoder_until_it_is_stopped(root, tmp_path, start, request, features):
    request.getfixturevalue("tiny_whisper") if features == "whisper-tiny" else pytest.importorskip("opensmile")
    settings = [f"--{name}={value}" for name, value in SMALL.items()]
    train = start(
        "run_avec.py", f"--data={root / 'data'}", f"--workdir={tmp_path}/run", f"--features={features}", *settings
    )
    assert not train.communicate()[1]
    command = [sys.executable, "run_avec.py", "predict", f"--model={tmp_path}/run", "--input=-"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [*command, f"--output={tmp_path}/kept.csv"], cwd=Path(__file__).parents[2], **pipes
    ) as process:
        process.stdin.write((root / "data" / "audio" / "devel_1.wav").read_bytes()[: 44 + 10 * 32000])
        process.stdin.flush()
        table = pd.read_csv(io.BytesIO(b"".join(process.stdout.readline() for _ in range(96))))
        process.terminate()
        assert (process.wait(), process.stderr.read().decode()) == (0, f"Wrote {tmp_path}/kept.csv.\n")
    saved = pd.read_csv(tmp_path / "run" / "predictions.csv")[:95].assign(recording="stdin")
    pd.testing.assert_frame_equal(table, saved, atol=1e-5)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "kept.csv")[:95], table)
