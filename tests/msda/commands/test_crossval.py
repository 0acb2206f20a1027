import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, f1_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import msda
from common.errors import UserError
from msda.corpora.stored import save_corpus
from msda.corpora.synthetic import synthetic_pair

FIRST, SECOND = synthetic_pair(features=24)


@pytest.fixture
def crossval(tmp_path, monkeypatch):
    monkeypatch.setattr("common.runs.lifecycle.write_report", lambda *_: None)

    def run(*corpora, **given):
        paths = [tmp_path / str(index) for index in range(len(corpora))]
        for path, corpus in zip(paths, corpora, strict=True):
            save_corpus(path, corpus._replace(name=path.name * 2 + "c"))
        results = msda.run_crossval(msda.CrossvalConfig(corpora=paths, workdir=tmp_path / "run", **given))
        return results, pd.read_csv(tmp_path / "run" / "predictions.csv")

    return run


def test_leaving_out_speakers_equals_scikit_learns_loop_even_where_one_alone_shows_a_class(crossval, capsys):
    corpus = FIRST.only([clip.emotion != "angry" or clip.speaker.endswith("2") for clip in FIRST.clips])
    results, predictions = crossval(corpus, method="mixture")
    assert predictions.groupby("method")["file"].agg(list).tolist() == [[clip.id for clip in corpus.clips]] * 2
    own = predictions[predictions["method"] == "source_only"]
    expected = cross_val_predict(
        msda.Classifier(), corpus.features, own["truth"], groups=own["speaker"], cv=LeaveOneGroupOut()
    )
    assert own["prediction"].tolist() == expected.tolist()
    scores = balanced_accuracy_score(own["truth"], expected), f1_score(own["truth"], expected, average="macro")
    assert tuple(results.set_index("method").loc["source_only", ["ua", "f1"]]) == pytest.approx(scores)
    assert "Never saw the scored clips: source_only." in capsys.readouterr().out


@pytest.mark.parametrize("protocol", [{}, {"folds": 2}, {"leave_out": "corpus"}], ids=str)
@pytest.mark.parametrize("shuffled", [False, True])
def test_shuffled_labels_score_chance_and_true_ones_far_more(crossval, protocol, shuffled):
    def labelled(corpus, rng):
        emotions = rng.permutation([clip.emotion for clip in corpus.clips]).tolist()
        return corpus._replace(clips=[c._replace(emotion=e) for c, e in zip(corpus.clips, emotions, strict=True)])

    corpora = [labelled(c, np.random.default_rng(i)) if shuffled else c for i, c in enumerate((FIRST, SECOND))]
    scores = crossval(*corpora, **protocol)[0].groupby("method")["ua"].mean()
    assert scores.between(0.19, 0.31).all() if shuffled else scores["mixture"] > 0.4


def test_a_table_of_speaker_folds_names_each_corpus_once(crossval, monkeypatch, tmp_path):
    monkeypatch.undo()  # so that the report is written
    crossval(FIRST, SECOND, folds=2, method="source_only")
    table = pd.read_csv(tmp_path / "run" / "tables" / "scores.csv")
    assert table.iloc[:, :2].to_dict("list") == {"corpus": ["00c", "11c", "mean"], "chance": [25.0] * 3}


def test_each_corpus_is_predicted_from_all_the_others(crossval):
    results, _ = crossval(FIRST, SECOND, synthetic_pair(48, 24)[1], leave_out="corpus", method="source_only")
    assert (results["source"] + ">" + results["target"]).tolist() == ["11c+22c>00c", "00c+22c>11c", "00c+11c>22c"]


def test_speakers_must_be_known_and_enough(crossval):
    with pytest.raises(UserError, match="has 6 speakers, and 0 clips"):
        crossval(FIRST, folds=7)
    with pytest.raises(UserError, match="and 1 clips without one"):
        crossval(FIRST._replace(clips=[FIRST.clips[0]._replace(speaker=None), *FIRST.clips[1:]]))
