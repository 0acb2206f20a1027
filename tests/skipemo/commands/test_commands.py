import dataclasses
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile

from common.errors import UserError
from common.metrics import ccc
from skipemo import PredictConfig, TrainConfig, run_prediction, run_training

SETTINGS = {"epochs": 3, "seeds": 2, "context": "context3", "window": 3, "delay": 0.2, "centre": True, "pca": 0.9}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, write_corpus):
    root = tmp_path_factory.mktemp("avec")
    config = TrainConfig.create(data=write_corpus(root / "<b>x"), workdir=root / "run", **SETTINGS)
    return root / "<b>x", root / "run", run_training(config)


def test_the_run_folder_is_complete(trained):
    _, run, results = trained
    assert ",".join(results.columns).startswith("modality,target,cell,context,window,seed,ccc,update_rate")
    assert results["seed"].tolist() == ["0", "1", "ensemble"]
    assert json.loads((run / "config.json").read_text())["engine"] == "sparse"
    page = (run / "report.html").read_text()
    assert "&lt;b&gt;x" in page
    assert "Settings were tried" not in page  # all were given
    assert {path.suffix for path in (run / "figures").iterdir()} == {".png", ".pdf"}


def test_a_moved_run_reproduces_its_score_in_a_new_process(trained, script, tmp_path):
    data, run, results = trained
    shutil.copytree(run, tmp_path / "moved")
    script("run_avec.py", "predict", "--model=moved", f"--input={data / 'audio'}", "--output=out.csv", cwd=tmp_path)
    labels = pd.concat(pd.read_csv(path).assign(recording=path.stem) for path in sorted(data.glob("labels/devel*")))
    joined = labels.merge(pd.read_csv(tmp_path / "out.csv"), on=["recording", "time"], suffixes=("_gold", ""))
    assert len(joined) == len(labels)
    assert ccc(joined["arousal"], joined["arousal_gold"]) == pytest.approx(results["ccc"].iloc[-1], abs=1e-6)
    saved = pd.read_csv(run / "predictions.csv")
    pd.testing.assert_frame_equal(joined[saved.columns], saved)


def test_a_recordings_prediction_does_not_depend_on_the_others(trained, tmp_path):
    data, run, _ = trained
    shutil.copytree(data / "audio", tmp_path / "in")
    (tmp_path / "in" / "broken.csv").write_text("time,other\n0,1\n")
    together = run_prediction(PredictConfig(model=run, input=tmp_path / "in", output=tmp_path / "a.csv"))
    alone = run_prediction(PredictConfig(model=run, input=tmp_path / "in" / "devel_1.csv", output=tmp_path / "a.csv"))
    np.testing.assert_array_equal(together[together["recording"] == "devel_1"][alone.columns], alone)
    assert "broken.csv has 1 features" in together.set_index("recording")["problem"]["broken"]
    with pytest.raises(UserError, match=r"broken\.csv has 1 features and the training data 12"):
        run_prediction(PredictConfig(model=run, input=tmp_path / "in" / "broken.csv", output=tmp_path / "a.csv"))


def test_nothing_is_overwritten(trained):
    data, run, results = trained
    before = {path: path.stat().st_mtime_ns for path in run.parent.rglob("*")}
    with pytest.raises(UserError, match="epochs was 3, now 4"):
        run_training(TrainConfig.create(data=data, workdir=run, **SETTINGS | {"epochs": 4}))
    with pytest.raises(UserError, match="data has changed"):
        run_training(TrainConfig.create(workdir=run, **SETTINGS))
    for output in (data / "labels" / "devel_0.csv", run / "predictions.csv"):
        with pytest.raises(UserError, match="would be lost"):
            run_prediction(PredictConfig(model=run, input=data, output=output))
    pd.testing.assert_frame_equal(run_training(TrainConfig.create(data=data, workdir=run, **SETTINGS)), results)
    assert before == {path: path.stat().st_mtime_ns for path in run.parent.rglob("*")}


def test_the_synthetic_corpus_is_called_synthetic(script, tmp_path):
    done = script("run_avec.py", "--epochs=2", "--window=3", "--engine=scan", "--budget=3e-5", cwd=tmp_path)
    assert "built-in synthetic corpus\nseed" in done.stdout
    assert pd.read_csv(next(tmp_path.glob("runs/*/results.csv")))["data"].tolist() == ["synthetic"]
    page = next(tmp_path.glob("runs/*/report.html")).read_text()
    assert "kept if it added 0.005" in page
    assert ">3e-05</td>" in page


@pytest.mark.parametrize("preset", ["paper", "default"])
@pytest.mark.slow
def test_training_and_predicting_straight_from_audio(tmp_path, write_voice, preset, request):
    if preset == "paper":
        pytest.importorskip("opensmile")
    given = {"features": request.getfixturevalue("tiny_whisper"), "window": 2} if preset == "default" else {}
    (tmp_path / "labels").mkdir()
    for name, pitch in {"train_1": 100, "train_2": 300, "devel_1": 110, "devel_2": 280}.items():
        write_voice(tmp_path / "audio" / f"{name}.wav", pitch, seconds=3, rate=44100)
        labels = pd.DataFrame({"time": np.arange(12) / 4, "arousal": pitch})
        labels.to_csv(tmp_path / "labels" / f"{name}.csv", index=False)
    results = run_training(
        TrainConfig.create(preset=preset, data=tmp_path, workdir=tmp_path / "run", epochs=20, **given)
    )
    assert results["ccc"][0] > 0.7
    request = PredictConfig(
        model=tmp_path / "run", input=tmp_path / "audio" / "devel_2.wav", output=tmp_path / "out.csv"
    )
    saved = pd.read_csv(tmp_path / "run" / "predictions.csv")
    np.testing.assert_allclose(run_prediction(request)["arousal"], saved["arousal"][12:], rtol=1e-6)
    soundfile.write(hiss := tmp_path / "hiss.wav", np.random.default_rng(0).normal(0, 0.01, 16000), 16000)
    if preset == "default":  # eGeMAPS of hiss are refused as other units
        table = run_prediction(dataclasses.replace(request, input=hiss, output=tmp_path / "out.html"))
        assert (set(table["speech"]), set(table["problem"])) == ({0}, {"no speech"})
        assert "<img" in (tmp_path / "out.html").read_text()
    if preset == "default":
        pytest.importorskip("opensmile")
        with pytest.raises(UserError, match="not what the run was trained with"):
            run_prediction(dataclasses.replace(request, features="egemaps"))


@pytest.mark.slow
def test_arousal_is_learned_on_studyforrest(real_data, tmp_path):
    results = run_training(TrainConfig.create(data=real_data / "studyforrest", workdir=tmp_path))
    assert results["ccc"].iloc[-1] >= 0.27


def test_predict_marks_where_there_is_speech(real_data, tmp_path):
    pytest.importorskip("opensmile")
    clip = soundfile.read(sorted((real_data / "emodb" / "wav").iterdir())[0])[0]
    samples = np.r_[clip, np.random.default_rng(0).normal(0, 1e-3, 6 * 16000 - len(clip))]
    for folder in ("audio", "labels"):
        (tmp_path / folder).mkdir()
    soundfile.write(path := tmp_path / "audio" / "train_1.wav", samples, 16000)
    times = np.arange(24) / 4
    pd.DataFrame({"time": times, "arousal": np.sin(times)}).to_csv(tmp_path / "labels" / "train_1.csv", index=False)
    run_training(TrainConfig(preset="paper", data=tmp_path, workdir=tmp_path / "run", epochs=1, engine="scan"))
    table = run_prediction(PredictConfig(model=tmp_path / "run", input=path, output=tmp_path / "out.csv"))
    assert table["speech"][times < len(clip) / 16000 - 0.25].mean() > 0.7
    assert not table["speech"][times > len(clip) / 16000 + 0.25].any()
    assert "problem" not in table
