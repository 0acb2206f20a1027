"""The generic layout, with files as people save them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.errors import UserError
from common.features.feature_set import FeatureSet
from skipemo.corpora import Absent, Clock, Modality, read_corpus, read_inputs, synthetic_corpus, write_submission
from skipemo.corpora.clock import on_clock
from skipemo.corpora.recording import Series

NAN = np.nan
LABELS = "time,arousal\n1,0.1\n2,0.2\n3,0.3\n"
FEATURES = "time,a,b\n0.5,9,9\n1,1,10\n1.5,3,\n2,5,20\n2.99,7,40\n4,0,0\n"
FRAMES = [[9, 9], [2, 10], [6, 30], [7, 40], [0, 0]]


def read(root, modalities=("audio",), targets=("arousal",), **files):
    for name, text in ({"labels__train_1": LABELS, "audio__train_1": FEATURES} | files).items():
        path = root / f"{name.replace('__', '/')}.csv"
        path.parent.mkdir(exist_ok=True, parents=True)
        path.write_text(text, encoding="utf-8")
    return read_corpus(root, modalities, targets, "egemaps")


def inputs(path, corpus):
    return read_inputs(path, corpus.modalities, ("arousal",), None, corpus.clock)[0]


def test_features_are_averaged_over_each_labels_period(tmp_path):
    corpus = read(tmp_path, audio__test_1=FEATURES)
    (recording,) = corpus.train
    assert recording.times.tolist() == [0, 1, 2, 3, 4]
    assert recording.features.tolist() == FRAMES
    assert recording.features.dtype == np.float32
    np.testing.assert_equal(recording.frame_labels(1)[:, 0], [NAN, 0.1, 0.2, 0.3, NAN])
    assert (corpus.layout, corpus.modalities) == ("generic", (Modality("audio", "audio", 2, ("a", "b")),))
    assert not write_submission(tmp_path / "out", corpus, ("arousal",), [np.zeros((5, 1))])
    assert not (tmp_path / "out").exists()


@given(st.sets(st.integers(0, 400), min_size=2, max_size=80), st.integers(1, 70))
def test_each_frame_is_the_mean_of_the_known_values_within_it(ticks, width):
    ticks = np.array(sorted({tick + offset for tick in ticks for offset in (0, 1)}))  # steps well under a period
    rng = np.random.default_rng(0)
    values = np.where(rng.random((len(ticks), width)) < 0.2, NAN, rng.normal(size=(len(ticks), width)))
    result = on_clock(Series(None, ticks / 100, values, ()), None, Clock(0.1, 0.0))
    for frame in set(ticks // 10) if np.median(np.diff(ticks)) < 7 else ():
        expected = np.ma.masked_invalid(values[ticks // 10 == frame]).mean(axis=0).filled(NAN)
        np.testing.assert_allclose(result.values[frame - ticks[0] // 10], expected, atol=1e-6)


def test_a_long_gap_is_missing_and_not_held(tmp_path):
    (recording,) = read(tmp_path, audio__train_1="time,a\n0,1\n1,2\n2,3\n3,4\n8,5\n").train
    np.testing.assert_equal(recording.features[:, 0], [1, 2, 3, 4, 4, 4, NAN, NAN, 5])


def test_order_repeats_units_and_letter_case_change_nothing(tmp_path):
    untidy = (
        "B;Time (ms);A;Rater says;Spare\n20;2000;5;2nd take\n9;500;9\n10;1000;1\n10;1000;1\n;1500;3\n"
        "40;2990;7,0\n0;4000;0\n"
    )
    corpus = read(tmp_path, audio__Dev_1=untidy, labels__DEV_1="Arousal,Time\n0.3,0:00:03\n0.1,0:00:01\n0.2,0:00:02\n")
    np.testing.assert_equal(corpus.devel[0][1:], corpus.train[0][1:])


def test_a_feature_named_t_does_not_replace_the_milliseconds(tmp_path):
    (recording,) = read(tmp_path, audio__train_1="t,time_ms\n30,1000\n20,2000\n10,3000\n").train
    assert recording.features.tolist() == [[30], [20], [10]]


def test_slow_labels_are_read_once_their_unit_is_named(tmp_path):
    corpus = read(tmp_path, labels__train_1="time_s,arousal\n0,1\n30,2\n", audio__train_1="Time (s),a\n0,1\n30,2\n")
    assert corpus.clock.period == 30


def test_paths_may_hold_blanks_brackets_and_either_spelling_of_an_accent(tmp_path):
    files = {"labels__dev Zoe\u0308": LABELS, "声 [1]__dev Zo\u00eb": FEATURES, "声 [1]__train_1": FEATURES}
    (recording,) = read(tmp_path / "mön corpus", ("声 [1]",), **files).devel
    assert (recording.name, recording.features.tolist()) == ("dev Zo\u00eb", FRAMES)


def test_infinite_features_are_missing_and_constant_ones_are_kept(tmp_path):
    (recording,) = read(tmp_path, audio__train_1="time,a,b,c\n1,inf,7,\n2,1e300,7,nan\n3,1,7,\n").train
    np.testing.assert_equal(recording.features, [[NAN, 7, NAN], [NAN, 7, NAN], [1, 7, NAN]])


@pytest.mark.parametrize(("period", "start", "digits"), [(0.1, 0, 6), (0.04, 0, 2), (1 / 30, 0, 3), (0.25, 1.125, 3)])
def test_rounded_times_keep_their_own_frames(tmp_path, period, start, digits):
    rows = "".join(f"{start + i * period:.{digits}f},{i}\n" for i in range(3000))
    (recording,) = read(tmp_path, labels__train_1="time,arousal\n" + rows, audio__train_1="time,a\n" + rows).train
    assert recording.features[:, 0].tolist() == recording.frame_labels(period)[:, 0].tolist() == list(range(3000))


def test_modalities_are_fused_by_time_and_targets_kept_in_order(tmp_path):
    files = {"labels__train_1": "time,arousal,valence\n1,1,4\n2,2,5\n3,3,6\n", "Face__train_1": "t,a\n2,1\n3,2\n5,3\n"}
    corpus = read(tmp_path, ("face", "audio"), ("valence", "arousal"), **files)
    expected = [[NAN, 9, 9], [NAN, 2, 10], [1, 6, 30], [2, 7, 40], [2, 0, 0], [3, NAN, NAN]]
    np.testing.assert_equal(corpus.train[0].features, expected)
    assert corpus.train[0].labels.tolist() == [[4, 1], [5, 2], [6, 3]]
    assert corpus.modalities[0] == Modality("face", "Face", 1, ("a",))

    (tmp_path / "audio" / "lone.csv").write_text(FEATURES)
    fused, lone = inputs(tmp_path, corpus)
    np.testing.assert_equal(fused.features, expected)
    assert lone.name == "lone" and "no face features" in lone.problem
    with pytest.raises(UserError, match="one for each modality"):
        inputs(tmp_path / "audio" / "lone.csv", corpus)
    (tmp_path / "Face" / "lone.csv").write_text("t,a\n100,1\n101,2\n")
    assert "one clock" in inputs(tmp_path, corpus)[0].problem


FAULTS = [
    (LABELS, None, "has no features"),
    (None, FEATURES, "has no labels"),
    ("time,arousal\n1,\n2,nan\n", FEATURES, "no value of arousal"),
    ("time,valence\n1,1\n2,2\n", FEATURES, "Set target to one of: valence"),
    ("time,arousal\n1,1\n", FEATURES, "only one time"),
    (LABELS + "3,0.9\n", FEATURES, "lines 4 and 5"),
    (LABELS + ",0.9\n", FEATURES, "line 5: the time is missing"),
    ("time,arousal\n01:30,1\n01:31,2\n", FEATURES, "'01:30' is not a time"),
    ("time,arousal\n1,1\n1.5,2\n", FEATURES, "every 0.5 s"),
    ("time,arousal\n1000,1\n2000,2\n", "time,a,b\n1000,1,1\n2000,2,2\n", "looks like milliseconds"),
    ("'x';1;0.1\n'x';2;0.2\n", FEATURES, "no header to name"),
    (LABELS, "time,a,b\n" + "".join(f"{ms},1,2\n" for ms in range(0, 3000, 5)), "milliseconds time_ms"),
    (LABELS, "time,a,b\n0,1,1\n0.5,2,2\n1,3,3\n", "runs from 0 to 1 s"),
    (LABELS, "time,a,b\n1,,inf\n3,nan,\n", "times but no features"),
    (LABELS, "time,a,c\n1,1,1\n3,1,1\n", "only one of them has 'b'"),
    (LABELS, "time,a,b,c\n1,1,1,1\n3,1,1,1\n", "3 features and the training data 2"),
    (LABELS, "Zeit,0,1\n1,1,1\n3,1,1\n", "no header with a column named 'time'"),
    (LABELS, "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
]


@pytest.mark.parametrize(("labels", "features", "message"), FAULTS, ids=[fault[-1] for fault in FAULTS])
def test_a_fault_leaves_a_training_recording_out_but_stops_the_score(tmp_path, capsys, labels, features, message):
    def corpus_with(name):
        files = {f"labels__{name}": labels, f"audio__{name}": features}
        files |= {
            f"{kind}__train_{i}": text for i in (1, 2) for kind, text in (("labels", LABELS), ("audio", FEATURES))
        }
        return read(tmp_path / name, **{name: text for name, text in files.items() if text})

    corpus = corpus_with("train_0")
    assert [recording.name for recording in corpus.train] == ["train_1", "train_2"]
    ((name, problem),) = corpus.left_out
    assert name == "train_0" and "train_0.csv" in problem and message in problem
    assert f"Left out train_0: {problem}\nLeft out 1 of 3 recordings." in capsys.readouterr().out
    with pytest.raises(UserError, match=rf"devel_0\.csv.*{message}") as caught:
        corpus_with("devel_0")
    assert not isinstance(caught.value, Absent)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"audio__train_1": ""}, "train_1.csv is empty"),
        ({"labels__train_1": "time,arousal\n1,1\n2,1\n"}, "never varies in the training"),
        ({"labels__dev": "time,arousal\n1,1\n2,1\n", "audio__dev": FEATURES}, "never varies in the development"),
        ({"audio__train_1": LABELS}, "hold the labels, as 'arousal'"),
        ({"audio__copy__train_1": FEATURES}, "are the same recording"),
        ({"partition": "id,split\ntrain_1,train\ngone,devel\n"}, "lists gone, which has no files"),
        ({"partition": "id,split\ntrain_1,train\nTrain_1,devel\n"}, "line 3: .* in another split"),
        ({"partition": "id,split\ntrain_1,tarin\n"}, "'tarin' is no split"),
    ],
)
def test_a_corpus_that_cannot_be_used_is_explained(tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, **files)


@pytest.mark.parametrize(("name", "used"), [("val_1", 1), ("Valid2", 1), ("validation", 1), ("valerie", 0)])
def test_validation_is_another_word_for_development(tmp_path, name, used):
    corpus = read(tmp_path, **{f"labels__{name}": LABELS.replace("time", "Second"), f"audio__{name}": FEATURES})
    assert [recording.label_times.tolist() for recording in corpus.devel] == [[1, 2, 3]] * used


def test_another_models_estimate_may_be_named_like_the_target(tmp_path):
    corpus = read(tmp_path, audio__train_1="time,arousal\n1,0.2\n2,0.2\n3,0.4\n")
    assert corpus.modalities[0].columns == ("arousal",)


def test_what_a_corpus_lacks_is_absent_and_the_choices_are_listed(tmp_path):
    with pytest.raises(Absent, match=r"Set modality to one of: audio\.$"):
        read(tmp_path, ("labels",))
    with pytest.raises(Absent, match=r"Set target to one of: arousal\.$"):
        read(tmp_path, targets=("time",), labels__dev=LABELS, audio__dev=FEATURES)
    with pytest.raises(Absent, match="audio or visual"):
        synthetic_corpus(("text",), ("arousal",))


def test_each_input_gets_features_or_a_reason(tmp_path, write_voice):
    corpus = read(tmp_path, new__a=FEATURES, new__b="time,a\n0,1\n", new__more__a="b,time,a\n1,0,2\n")
    first, narrow, swapped = inputs(tmp_path / "new", corpus)
    assert (first.name, first.features.tolist(), first.label_times) == ("a.csv", FRAMES, None)
    assert "b.csv has 1 features and the training data 2" in narrow.problem
    assert (swapped.name, swapped.features.tolist()) == ("more/a.csv", [[2, 1]])
    with pytest.raises(UserError, match="is audio, but"):
        inputs(write_voice(tmp_path / "a.wav"), corpus)


def test_labels_give_a_prediction_its_times_but_are_not_needed(tmp_path):
    corpus = read(tmp_path)
    assert inputs(tmp_path, corpus)[0].label_times.tolist() == [1, 2, 3]
    (tmp_path / "labels" / "train_1.csv").write_text("time,valence\n1,1\n")
    (recording,) = inputs(tmp_path, corpus)
    assert (recording.label_times, recording.features.tolist()) == (None, FRAMES)


def test_audio_is_fused_with_tables(tmp_path, write_voice, monkeypatch):
    counter = FeatureSet(
        "counter", {"weights": "w"}, lambda clips: [np.arange(len(c) // 1600.0)[:, None] for c in clips]
    )
    monkeypatch.setattr("skipemo.corpora.corpus.frame_feature_set", lambda *_: counter)
    write_voice(tmp_path / "voice" / "train_1.wav", seconds=4)
    corpus = read(tmp_path, ("voice", "audio"))
    np.testing.assert_equal(corpus.train[0].features[:, :2], [[4.5, 9], [14.5, 2], [24.5, 6], [34.5, 7], [NAN, 0]])
    assert (corpus.modalities[0], corpus.pretrained_weights) == (Modality("voice", "voice", 1, ()), "w")


def test_the_synthetic_modalities_do_not_depend_on_each_other():
    both = synthetic_corpus(("visual", "audio"), ("valence", "arousal")).devel[-1]
    audio = synthetic_corpus(("audio",), ("arousal",)).devel[-1]
    np.testing.assert_equal((both.features[:, 8:], both.labels[:, 1:]), (audio.features, audio.labels))
