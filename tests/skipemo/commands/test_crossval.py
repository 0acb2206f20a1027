import numpy as np
import pandas as pd
import pytest

import skipemo
from common.errors import UserError
from common.metrics import ccc, ccc_of_moments
from skipemo.corpora.raters import agreement, fused

QUICK = {
    "window": 5,
    "delay": 0,
    "centre": False,
    "linear": 0.75,
    "epochs": 3,
    "hidden": 8,
    "engine": "scan",
    "folds": 2,
}


@pytest.fixture
def corpus(write_corpus, tmp_path):
    """Six recordings whose names give no split, of three speakers."""
    root = write_corpus(tmp_path / "corpus")
    for folder in ("audio", "labels"):
        for number, path in enumerate(sorted((root / folder).iterdir())):
            path.rename(path.with_stem(f"P{number}"))
    (root / "speakers.csv").write_text("id,speaker\nP0,a\nP1,a\np2,b\nP3.csv,c\nP4,b\nP5,a\n")
    return root


@pytest.fixture(autouse=True)
def pages(monkeypatch):
    """Each run's report, which is not drawn."""
    pages = []
    monkeypatch.setattr("common.runs.lifecycle.write_report", lambda _, page: pages.append(page))
    return pages


def crossval(root, name, **given):
    results = skipemo.run_crossval(skipemo.CrossvalConfig(data=root, workdir=root.parent / name, **QUICK | given))
    return results, pd.read_csv(root.parent / name / "predictions.csv")


def test_speakers_stay_together_and_a_folds_labels_never_reach_its_predictions(corpus, pages):
    results, predictions = crossval(corpus, "run")
    assert predictions.groupby("recording")["fold"].first().tolist() == [1, 1, 2, 1, 2, 1]
    gold = np.concatenate([pd.read_csv(path)["arousal"] for path in sorted((corpus / "labels").iterdir())])
    assert results["ccc"][0] == pytest.approx(ccc(predictions["arousal"], gold), abs=1e-5)
    assert results["ccc"][0] > 0.5
    opening = " ".join(pages[0].answer)
    assert f"On speakers that it never saw, skip_lstm has a CCC of {results['ccc'][0]:.3f}" in opening
    assert "With only 3 speakers" in opening
    rng = np.random.default_rng(0)
    for path in (corpus / "labels" / f"{name}.csv" for name in ("P2", "P4")):
        table = pd.read_csv(path)
        table.assign(arousal=rng.normal(size=len(table)).clip(-2, 2) * table["arousal"].std()).to_csv(path, index=False)
    again, second = crossval(corpus, "again")[1], predictions["fold"] == 2
    pd.testing.assert_frame_equal(again[second], predictions[second])
    noise = np.concatenate([pd.read_csv(corpus / "labels" / f"{name}.csv")["arousal"] for name in ("P2", "P4")])
    assert abs(ccc(again["arousal"][second], noise)) < 0.1


def test_shuffled_labels_score_chance(corpus):
    rng = np.random.default_rng(0)
    for path in sorted((corpus / "labels").iterdir()):
        table = pd.read_csv(path)
        table.assign(arousal=rng.permutation(table["arousal"] - table["arousal"].mean())).to_csv(path, index=False)
    assert (crossval(corpus, "run")[0][["ccc", "ridge_ccc"]].abs() < 0.07).all(axis=None)


def test_too_many_folds_or_an_unlisted_speaker_is_refused(corpus):
    (corpus / "speakers.csv").unlink()
    with pytest.raises(UserError, match="only 6 recordings"):
        crossval(corpus, "run", folds=7)
    (corpus / "speakers.csv").write_text("id,speaker\nP0,a\n")
    with pytest.raises(UserError, match="names no speaker for P1"):
        crossval(corpus, "run")


def test_raters_are_weighed_by_their_correlation_with_the_mean():
    ratings = np.array([[0, 0, 3], [1, 3, 2], [2, 4, 1], [3, 5, 0.0]])
    weights = np.corrcoef(ratings.mean(axis=1), ratings.T)[0, 1:].clip(0)
    assert weights[2] == 0
    np.testing.assert_allclose(fused(ratings, weighted=True), ratings @ weights / weights.sum(), atol=1e-6)
    np.testing.assert_allclose(ccc_of_moments(agreement(ratings))[0], ccc(ratings[:, 0], ratings[:, 1:].mean(axis=1)))
