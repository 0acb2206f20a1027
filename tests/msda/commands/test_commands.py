import shutil

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

from common.errors import UserError
from common.runs import folder as runs
from msda import ExtractConfig, PredictConfig, TrainConfig, run_extraction, run_prediction, run_training

PITCHES = {"neutral": 140, "angry": 300, "happy": 210, "sad": 90}
SETTINGS = {
    "default": {"features": "whisper-tiny#whole"},
    "msda": {"features": "is10", "method": "msda", "batch_size": 8},
}


@pytest.fixture(scope="module", params=SETTINGS)
def root(tmp_path_factory, write_voice, request):
    """Two synthetic corpora in which pitch gives the class, and a run from one to the other."""
    root = tmp_path_factory.mktemp("crosscorpus") / request.param
    request.getfixturevalue("tiny_whisper") if request.param == "default" else pytest.importorskip("opensmile")
    for corpus, loudness in (("source", 0.3), ("target", 0.1)):
        rows = [(f"{emotion}{i}.wav", emotion, f"s{i}") for emotion in PITCHES for i in range(3)]
        for file, emotion, speaker in rows:
            write_voice(root / corpus / file, PITCHES[emotion] * (1 + 0.03 * int(speaker[1])), loudness=loudness)
        pd.DataFrame(rows, columns=["file", "emotion", "speaker"]).to_csv(root / corpus / "list.csv", index=False)
    train(root, root / "target" / "list.csv", root / "run")
    return root


def train(root, target, workdir, **given):
    config = {"source": root / "source" / "list.csv", "target": target, "workdir": workdir}
    return run_training(TrainConfig.create(seeds=2, **SETTINGS[root.name] | config | given))


def assert_same_model(first, second):
    jax.tree.map(np.testing.assert_array_equal, *(runs.load(run, "crosscorpus")[1] for run in (first, second)))
    tables = (pd.read_csv(run / "predictions.csv").drop(columns="truth", errors="ignore") for run in (first, second))
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_a_moved_run_reproduces_its_score_in_a_new_process(root, script, tmp_path):
    shutil.copytree(root / "run", tmp_path / "moved")
    manifest = root / "target" / "list.csv"
    done = script("run_crosscorpus.py", "predict", "--model=moved", f"--input={manifest}", cwd=tmp_path)
    assert "0 extracted, 12 from the cache" in done.stdout
    predicted, results = pd.read_csv(tmp_path / "predictions.csv"), pd.read_csv(root / "run" / "results.csv")
    pd.testing.assert_frame_equal(predicted, pd.read_csv(root / "run" / "predictions.csv"))
    assert ",".join(results.columns).startswith("source,target,method,features,seed,ua,wa")
    score = balanced_accuracy_score(pd.read_csv(manifest)["emotion"], predicted["prediction"])
    assert results.set_index("seed")["ua"]["ensemble"] == pytest.approx(score)
    assert score > 0.7


def test_a_clips_prediction_does_not_depend_on_the_others(root, tmp_path):
    shutil.copytree(root / "target", tmp_path / "in")
    (tmp_path / "in" / "empty.wav").touch()
    together, alone = (
        run_prediction(PredictConfig(model=root / "run", input=path, output=tmp_path / "out.csv")).set_index("file")
        for path in (tmp_path / "in", tmp_path / "in" / "sad1.wav")
    )
    np.testing.assert_allclose(together.filter(like="p_").loc["sad1.wav"], alone.filter(like="p_").iloc[0], atol=1e-6)
    assert pd.isna(together["prediction"]["empty.wav"])
    assert "is empty" in together["problem"]["empty.wav"]


@pytest.mark.parametrize("labels", ["shuffled", "absent"])
def test_the_targets_labels_change_no_weight_and_no_prediction(root, tmp_path, labels):
    table = pd.read_csv(root / "target" / "list.csv")
    table["emotion"] = np.random.default_rng(0).permutation(table["emotion"].to_numpy()) if labels == "shuffled" else ""
    table.to_csv(root / "target" / f"{labels}.csv", index=False)
    results = train(root, root / "target" / f"{labels}.csv", tmp_path)
    assert_same_model(tmp_path, root / "run")
    assert (results["ua"] < 0.6).all() if labels == "shuffled" else results["ua"].isna().all()


def test_extracted_features_stand_in_for_the_audio(root, tmp_path):
    for name in ("source", "target"):
        run_extraction(
            ExtractConfig(
                corpora=(str(root / name / "list.csv"),),
                features=SETTINGS[root.name]["features"],
                output=tmp_path / name,
            )
        )
    train(root, tmp_path / "target" / "list", tmp_path / "run", source=tmp_path / "source")
    assert_same_model(tmp_path / "run", root / "run")


def test_a_source_without_usable_labels_is_refused(root, tmp_path):
    (tmp_path / "coded.csv").write_text("file,emotion\na.wav,1\nb.wav,A\n")
    for source, found in ((root / "source", "12 unlabelled"), (tmp_path / "coded.csv", "1 1, 1 a")):
        with pytest.raises(UserError, match=f"found: {found}.*emotion as a word"):
            train(root, root / "target", tmp_path / "run", source=source)


@pytest.mark.slow
def test_the_paper_preset_estimates_its_time(tmp_path, capsys):
    results = run_training(TrainConfig.create(preset="paper", method="dann", epochs=1, channels=4, workdir=tmp_path))
    assert "Estimated training time: 0:00:" in capsys.readouterr().out
    assert results["features"].tolist() == ["synthetic"]


def test_speakers_are_known_by_corpus_and_id_or_by_enrolment(root, tmp_path, write_voice, capsys):
    def predict(folder, **options):
        write_voice(folder / "new.wav", pitch=200)
        (folder / "new.csv").write_text("file,speaker\nnew.wav,s1\n")
        config = PredictConfig(model=root / "run", input=folder / "new.csv", output=tmp_path / "out.csv", **options)
        return run_prediction(config).filter(like="p_").to_numpy(), capsys.readouterr().out

    (known, said), (stranger, said_of_stranger) = predict(root / "target"), predict(tmp_path)
    assert "1 by known speakers" in said
    assert "0 by known speakers" in said_of_stranger
    enrolled, said = predict(tmp_path, enrol=root / "source")
    assert "1 by known speakers" in said
    assert len({known.tobytes(), stranger.tobytes(), enrolled.tobytes()}) == 3
