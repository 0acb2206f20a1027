import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, balanced_accuracy_score, confusion_matrix
from sklearn.neighbors import NearestCentroid

import common
import msda
from common.errors import UserError
from msda import MatrixConfig, PredictConfig, TrainConfig, run_matrix, run_prediction, run_training
from msda.commands import matrix
from msda.corpora.clips import CLASSES, Clip
from msda.corpora.stored import save_corpus
from msda.corpora.synthetic import synthetic_pair
from msda.evaluation.attempt import Attempt
from msda.evaluation.pairs import Pair
from msda.evaluation.scoring import Trial
from msda.methods.table import PAPER_METHODS, FitSettings
from msda.report.published import published
from msda.report.tables import score_tables

SMALL = {"epochs": 2, "channels": 4, "local_units": 2, "seeds": 2}


@pytest.fixture(scope="module")
def corpora(tmp_path_factory):
    """Two labelled corpora of different sizes, one smaller than a batch, and an unlabelled one."""
    root, (a, _), (c, b) = tmp_path_factory.mktemp("matrix"), synthetic_pair(48), synthetic_pair(60)
    c = c._replace(clips=[Clip(clip.file) for clip in c.clips], features=c.features + 1)
    for name, corpus in {"a": a, "b": b, "c": c}.items():
        save_corpus(root / name, corpus._replace(name=name))
    return tuple(str(root / name) for name in "abc")


@pytest.fixture
def pages(monkeypatch):
    """The notes, tables and figures of each report, which is not drawn."""
    written = []
    monkeypatch.setattr(
        "common.runs.lifecycle.write_report", lambda _, page: written.append(([*page.answer, *page.notes], *page[2:4]))
    )
    return written


@pytest.mark.slow
def test_every_pair_is_scored_as_train_would_and_kept_models_predict(corpora, tmp_path, pages):
    run = tmp_path / "run"
    results = run_matrix(MatrixConfig(corpora=corpora, method=("local_d",), keep_models=True, workdir=run, **SMALL))
    assert ",".join(results.columns).startswith("source,target,method,features,seed,ua,wa")
    assert (results["source"] + results["target"] + results["seed"]).tolist() == [
        pair + seed for pair, seed in itertools.product(("ab", "ac", "ba", "bc"), ("0", "1", "ensemble"))
    ]
    assert (results["ua"].isna() == (results["target"] == "c")).all()
    alone = run_training(TrainConfig(source=corpora[0], target=corpora[1], method="local_d", workdir=tmp_path, **SMALL))
    pd.testing.assert_frame_equal(alone, results[:3])

    predictions = pd.read_csv(run / "predictions.csv").query("source == 'b' and target == 'c'")
    again = run_prediction(
        PredictConfig(model=run / "models/b-c-local_d", input=corpora[2], output=tmp_path / "out.csv")
    )
    np.testing.assert_allclose(again.filter(like="p_"), predictions.filter(like="p_"), atol=1e-6)
    assert len(list((run / "models").iterdir())) == 4

    (_, tables, figures), (_, own_tables, own_figures) = pages
    assert list(own_figures) == [
        "Methods side by side",
        "Speakers",
        "Reliability",
        "Confusion",
        "Training",
        "Embeddings",
        "Attention",
    ]
    assert [name.split()[0] for name in figures if name.endswith("a to c")] == list(own_figures)[4:]
    assert tables["Predicted classes"].filter(like="clips").astype(int).sum(axis=1).tolist() == [60] * 4
    ua = 100 * results["ua"][:2]
    assert (
        tables["Scores"]["local_d UA"][0]
        == own_tables["Scores"]["local_d UA"][0]
        == f"{ua.mean():.1f}" + f" ± {ua.std():.1f}" * bool(ua.std())
    )


def test_an_interrupted_matrix_carries_on_and_says_that_it_is_synthetic(tmp_path, monkeypatch, capsys):
    train, trained = matrix.attempt_pair, []

    def failing_once(config, pair, *options):
        trained.append((config.method, pair.name))
        if len(trained) == 4:
            raise KeyboardInterrupt
        return train(config, pair, *options)

    monkeypatch.setattr(matrix, "attempt_pair", failing_once)
    config = MatrixConfig(method=("linear", "self_training"), workdir=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        run_matrix(config)
    assert run_matrix(config)["ua"].between(0.3, 1).tolist() == [True] * 4
    assert trained[4:] == [trained[3]]
    assert "these are synthetic" in capsys.readouterr().out
    assert "these are synthetic" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "figures" / "ua_by_source_and_target.png").exists()
    assert not (tmp_path / "models").exists()


def test_a_diverged_model_is_named_and_never_scored(corpora, tmp_path, pages):
    config = MatrixConfig(corpora=corpora[:2], method=("dann", "tca"), learning_rate=1e38, workdir=tmp_path, **SMALL)
    results, ((notes, tables, _),) = run_matrix(config).set_index("method"), pages
    assert results["ua"]["dann"].isna().tolist() == [True] * 4
    assert results["problem"]["dann"].str.startswith("diverged").all()
    assert results["ua"]["tca"].notna().all()
    assert sum(note.startswith("Not scored: dann") for note in notes) == 4
    assert set(tables["Scores"]["dann UA"]) == {"diverged"}
    assert "dann" not in set(tables["Intervals"]["method"])


@pytest.mark.parametrize(
    ("given", "title", "said"),
    [
        ({}, "Table 2: MSDA and the baselines", "without the teacher"),
        ({"teacher": True}, "Scores", "copies the teacher"),
    ],
)
def test_networks_that_copy_the_teacher_fill_none_of_the_papers_tables(
    tmp_path, monkeypatch, pages, given, title, said
):
    taught, attempt_pair = set(), matrix.attempt_pair

    def linear_instead(settings, *rest):
        taught.update([settings.teacher] * (settings.method != "linear"))
        return attempt_pair(FitSettings(method="linear"), *rest)

    monkeypatch.setattr(matrix, "attempt_pair", linear_instead)
    run_matrix(MatrixConfig(method=("tca", "dann", "msda"), workdir=tmp_path, **given))
    ((notes, tables, _),) = pages
    assert taught == {bool(given)}
    assert [name for name in tables if name.startswith(("Table", "Scores"))] == [title]
    assert any(said in note for note in notes)
    assert MatrixConfig().teacher
    assert MatrixConfig(method="msda").teacher


@pytest.mark.slow
def test_a_network_that_has_not_fitted_its_source_says_so(tmp_path, capsys, pages):
    for epochs in (1, 30):
        run_training(TrainConfig(preset="paper", method="dann", epochs=epochs, workdir=tmp_path / str(epochs)))
        for text in (capsys.readouterr().out, " ".join(pages[-1][0])):
            assert ("has not fitted its source" in text) == (epochs == 1)


def test_one_corpus_is_no_matrix(corpora):
    with pytest.raises(UserError, match="two or more"):
        run_matrix(MatrixConfig(corpora=corpora[:1] * 2))


def made_up_trial(layouts=("synthetic", "synthetic"), methods=PAPER_METHODS):
    """Two seeds of each method, which guess with 60% of the truth. The classes are unbalanced."""
    rng, corpora = np.random.default_rng(0), synthetic_pair(120)
    source, target = (c._replace(layout=layout) for c, layout in zip(corpora, layouts, strict=True))
    pair = Pair(source, target.only((np.arange(120) % 8 != 0).tolist()), CLASSES)
    shape = len(methods), 2, len(pair.gold)
    guesses = np.where(rng.random(shape) < 0.6, pair.gold, rng.integers(4, size=shape))
    return Trial(pair, {m: Attempt(m, [0, 1], [], g, np.eye(4)[g[0]]) for m, g in zip(methods, guesses, strict=True)})


def test_scores_and_intervals_equal_scikit_learn_and_a_plain_bootstrap():
    trial, rng = made_up_trial(), np.random.default_rng(1)
    gold, seeds = trial.pair.gold, trial.attempts["msda"].predictions
    assert trial.scores("msda", "ua")[1] == pytest.approx(balanced_accuracy_score(gold, seeds[1]))
    assert trial.scores("msda", "wa")[1] == pytest.approx(accuracy_score(gold, seeds[1]))
    counts = np.mean([confusion_matrix(gold, seed) for seed in seeds], axis=0)
    np.testing.assert_allclose(trial.confusions("msda").sum(axis=0), counts)
    speakers, plain = trial.pair.task.target.speakers, []
    for _ in range(1000):
        rows = np.concatenate([np.flatnonzero(speakers == drawn) for drawn in rng.integers(6, size=6)])
        right = (seeds[:, rows] == gold[rows]).mean(axis=0)
        plain.append([np.mean([right[gold[rows] == label].mean() for label in range(4)]), right.mean()])
    ends = (0.025, 0.975)
    np.testing.assert_allclose(*(np.quantile(draws, ends, axis=0) for draws in (trial.draws("msda"), plain)), atol=0.01)


def test_the_papers_figures_appear_only_beside_its_corpora():
    config = MatrixConfig.create(preset="paper")
    assert (config.seeds, config.part(FitSettings, method="dann").epochs) == (5, 500)
    tables = score_tables([made_up_trial(("IEMOCAP", "MSP-IMPROV"), config.method)])
    second, third, fourth = (table.set_index("figures") for name, table in tables.items() if name.startswith("Table"))
    assert second.loc["the paper's"].dropna().tolist()[2:] == ["30.21", "28.25", "33.25", "30.03", "43.43", "34.59"]
    assert third["local_d UA"]["the paper's"] == "33.05"
    assert list(fourth.columns[2::2]) == ["chance", "linear UA", "hybrid_no_d UA", "msda_lambda0 UA", "msda UA"]
    for layouts in (("EmoDB", "CASIA"), ("IEMOCAP#impro", "CASIA")):
        assert not any("figures" in table for table in score_tables([made_up_trial(layouts)]).values())
    pair = made_up_trial(("IEMOCAP", "CASIA")).pair
    assert published(pair)
    assert not published(pair._replace(classes=CLASSES[:3]))


class Centroids(msda.Method):
    def fit(self, task, seed):
        return {"means": task.one_hot.T @ task.source.utterances / task.one_hot.sum(axis=0)[:, None]}

    def logits(self, model, clips):
        return -((clips.utterances[:, None] - model["means"]) ** 2).sum(axis=2)


def test_a_method_of_the_users_own_is_scored_beside_ours(tmp_path, pages):
    config = MatrixConfig(method="mixture", workdir=tmp_path)
    results = run_matrix(config, methods={"mine": Centroids()})
    a, b = (corpus.features[:, 0, 0] for corpus in synthetic_pair())
    labels = np.arange(240) % 4
    assert results.query("method == 'mine'")["wa"].iloc[0] == NearestCentroid().fit(a, labels).score(b, labels)
    assert {"mine UA", "mixture UA", "linear UA"} <= set(pages[0][1]["Scores"])
    with pytest.raises(UserError, match=r"another run.*method mine"):
        run_matrix(config)
    with pytest.raises(UserError, match="under a new name"):
        run_matrix(config, methods={"linear": Centroids()})


def test_a_quiet_run_tells_its_folder_and_returns_what_it_wrote(tmp_path, monkeypatch, capsys, pages):
    monkeypatch.chdir(tmp_path)
    with common.quiet():
        results = run_matrix(MatrixConfig(method="mixture", seeds=2, epochs=7))
    assert capsys.readouterr().out == ""
    pd.testing.assert_frame_equal(results, pd.read_csv(f"{results.attrs['folder']}/results.csv"))
    notes, tables, _ = pages[0]
    assert notes[-2:] == [
        "The default preset, changed by --seeds=2 --method=mixture",
        "Not used, as they do not apply to this run: --epochs=7",
    ]
    assert "epochs" not in set(tables["Settings given"]["setting"])
    assert "±" not in "".join(tables["Scores"]["mixture UA"])
