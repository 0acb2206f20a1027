"""What a target's labels may and may not do, and runs without a target."""

import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score

import common
import msda
from common.errors import UserError
from msda.briefing import READY_MODEL, briefed
from msda.corpora.synthetic import synthetic_pair
from msda.methods.source_only import source_scores
from msda.methods.table import FitSettings
from tools.telephone_copies import write_call

SOURCE, TARGET = (
    pd.DataFrame(c.features[:, 0, 0]).add_prefix("x").assign(**pd.DataFrame(c.clips)[["file", "emotion", "speaker"]])
    for c in synthetic_pair(120)
)
MIXED = TARGET.assign(emotion=TARGET["emotion"].mask(np.arange(120) % 5 == 0, "fear"))


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.setattr("common.runs.lifecycle.write_report", lambda *_: None)

    def run(target, source=SOURCE, **given):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        tables = {"source": source, "target": target, "target_labels": given.pop("target_labels", None)}
        paths = {name: folder / f"{name}.csv" for name, table in tables.items() if table is not None}
        for name, path in paths.items():
            tables[name].to_csv(path, index=False)
        results = msda.run_training(msda.TrainConfig(workdir=folder / "run", features="own", **paths, **given))
        return results, None if target is None else pd.read_csv(folder / "run" / "predictions.csv")

    return run


def test_labels_of_other_emotions_remove_no_clip_unless_the_set_is_closed(train, capsys):
    results, predictions = train(MIXED)
    for labels in ("", MIXED["emotion"].sample(frac=1, random_state=0).to_numpy()):
        pd.testing.assert_frame_equal(
            *(t.filter(regex="^p") for t in (train(MIXED.assign(emotion=labels))[1], predictions))
        )
    scored = MIXED["emotion"] != "fear"
    assert results["wa"][0] == pytest.approx(
        accuracy_score(MIXED["emotion"][scored], predictions["prediction"][scored])
    )
    assert "closed_set" not in capsys.readouterr().out
    assert train(MIXED, closed_set=True)[1]["file"].tolist() == MIXED["file"][scored].tolist()
    assert "closed_set is on" in capsys.readouterr().out
    assert msda.TrainConfig(preset="paper").closed_set and msda.MatrixConfig(preset="paper").closed_set


def test_all_classes_are_those_of_the_source(train):
    columns = train(TARGET, MIXED, classes="all")[1].filter(like="p_").columns
    assert columns.tolist() == ["p_neutral", "p_angry", "p_happy", "p_sad", "p_fear"]


def test_given_labels_are_learned_from_and_never_scored(train):
    results, predictions = train(TARGET, target_labels=TARGET[["file", "emotion"]][:40])
    right, before = (table["prediction"] == TARGET["emotion"] for table in (predictions, train(TARGET)[1]))
    assert results["wa"][0] == pytest.approx(right[40:].mean())
    assert right[:40].mean() > before[:40].mean()
    with pytest.raises(UserError, match="labels other, which names no clip"):
        train(TARGET, target_labels=pd.DataFrame({"file": ["other"], "emotion": ["sad"]}))
    with pytest.raises(UserError, match="no teacher"):
        train(TARGET, target_labels=TARGET[["file", "emotion"]][:4], method="linear")


@pytest.mark.parametrize("columns", [slice(None), ["file", "emotion"]])
def test_labels_may_be_typed_into_a_copy_of_the_predictions(train, capsys, columns):
    parts = TARGET.assign(file="call.wav", start=1.5 * np.arange(120), end=1.5 * np.arange(1, 121))
    typed = train(parts)[1].assign(emotion=TARGET["emotion"][:20])
    assert typed["file"][1] == "call.wav#t=1.5,3"
    expected = train(parts, target_labels=parts[["file", "start", "end", "emotion"]][:20])[1]
    pd.testing.assert_frame_equal(train(parts, target_labels=typed.loc[:, columns])[1], expected)
    assert "features of target_labels.csv" not in capsys.readouterr().out
    with pytest.raises(UserError, match="line 2: the times after #t= are not its start and end"):
        train(parts, target_labels=typed.assign(end=typed["end"] + 1))


def test_without_a_target_the_command_and_fit_give_one_model_that_predict_takes(train, tmp_path):
    x = TARGET.filter(regex=r"^x\d").to_numpy()
    model = msda.fit(SOURCE.filter(regex=r"^x\d"), SOURCE["emotion"])
    model.save(tmp_path / "saved")
    TARGET.to_csv(tmp_path / "new.csv", index=False)
    for folder in (tmp_path / "saved", train(None)[0].attrs["folder"]):
        config = msda.PredictConfig(model=folder, input=tmp_path / "new.csv", output=tmp_path / "out.csv")
        table = msda.run_prediction(config)
        np.testing.assert_allclose(table[[f"p_{name}" for name in model.classes]], model.probabilities(x), atol=1e-4)


def test_the_ready_model_is_small_and_holds_no_clips_features():
    assert sum(path.stat().st_size for path in READY_MODEL.rglob("*")) < 2e6
    (model,), linear = msda.load(READY_MODEL).models, {"scaler", "weights", "bias"}
    assert model.pop("channel").keys() == linear
    assert model.pop("telephone").keys() == model.keys() == linear | {"hashes"}


def test_the_ready_model_does_not_take_a_telephone_for_sadness(real_data, tmp_path):
    for i, path in enumerate(sorted((real_data / "ravdess").rglob("03-01-01-*"))[::4]):
        write_call(path, tmp_path / f"{i}.mp3", "libmp3lame", 16_000)
    table = msda.run_prediction(msda.PredictConfig(input=tmp_path, output=tmp_path / "out.csv"))
    assert (table["prediction"] == "neutral").mean() > 0.6


def test_each_clip_gets_the_weights_of_its_channel():
    def linear(*weights):
        return {"scaler": {"mean": np.zeros(2), "deviation": np.ones(2)}, "weights": np.array(weights), "bias": 0}

    model = linear([0, 0], [1, 2]) | {"telephone": linear([0, 0], [3, 4]), "channel": linear([-1, 1], [0, 0])}
    assert source_scores(model, np.array([[-1.0, 1], [1, 1]])[:, None, None]).tolist() == [[1, 2], [3, 4]]


def test_the_ready_model_labels_a_clip_and_gives_no_opinion_on_its_own_corpus(real_data, tmp_path, capsys):
    new, own = (
        sorted(next((real_data / name).rglob(pattern)).parent.glob(pattern))[0]
        for name, pattern in (("ravdess", "03-01-05-02*"), ("emodb", "03a01W*"))
    )
    msda.run_prediction(msda.PredictConfig(input=shutil.copy(new, tmp_path / "a.flac"), output=tmp_path / "out.csv"))
    assert "a.flac  angry" in capsys.readouterr().out
    for path, used in ((new, True), (own, False)):
        clips = msda.Clips(common.embed(path)[None] * np.float32(1.001), np.array([-1]))
        task, (line,) = briefed(msda.Task(clips, np.zeros(1), clips), FitSettings(), msda.load(READY_MODEL).scope)
        assert (task.opinion is not None, "left out" not in line) == (used, used)
