import numpy as np
import pandas as pd

from common.metrics import ccc
from common.report.page import Page
from skipemo.corpora import read_corpus
from skipemo.evaluation.results import score_tracks
from skipemo.report.comparisons import with_answer
from skipemo.tracker import Track


def test_the_answer_admits_a_loss_to_ridge_and_gives_the_raters_ceiling(tmp_path):
    times, rng = np.arange(50) * 0.04, np.random.default_rng(0)
    first, second = np.sin(5 * times) + rng.normal(scale=0.3, size=(2, 50))
    tables = {"RECOLA-Annotation/emotional_behaviour/arousal": {"FM1": first, "FF1": second}, "audio": {"F0": first}}
    for folder, columns in tables.items():
        (tmp_path / folder).mkdir(parents=True)
        for index, name in enumerate(("train_1", "dev_1")):
            own = {key: values[:: 1 - 2 * index] for key, values in columns.items()}
            pd.DataFrame({"time": times} | own).to_csv(tmp_path / folder / f"{name}.csv", index=False)
    corpus = read_corpus(tmp_path, ("audio",), ("arousal",))
    recordings = corpus.train + corpus.devel
    tracks = [Track(-recording.labels[None], np.ones((1, 50))) for recording in recordings]
    scored = score_tracks(recordings, tracks, [0], ("arousal",), [recording.labels for recording in recordings])
    page = with_answer(Page("", corpus.remarks(), {}, {}), corpus, scored, "lstm", "these")
    mean = (first + second) / 2
    assert f"lstm is {1 - ccc(-mean, mean):.3f} behind ridge on average, which could be chance" in page.answer[0]
    assert "no test can find a difference" in page.answer[1]
    assert f"a CCC of {ccc(first, second):.3f}: the human ceiling" in page.answer[2]
    assert page.answer[2] not in page.notes
