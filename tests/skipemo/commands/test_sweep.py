import flax.linen as nn
import numpy as np
import pandas as pd
import pytest

from common.errors import UserError
from common.metrics import ccc
from skipemo import PredictConfig, SweepConfig, Tracker, TrainConfig, run_prediction, run_sweep, run_training
from skipemo.commands.sweep import _grid
from skipemo.corpora import synthetic_corpus

SMALL = {"preset": "paper", "hidden": 8, "epochs": 4, "seeds": 2, "engine": "scan", "gate_bias": 0.0}


@pytest.fixture(scope="module")
def swept(tmp_path_factory, write_corpus):
    root = tmp_path_factory.mktemp("sweep")
    given = {
        "data": write_corpus(root / "data"),
        "context": ("original", "context3"),
        "window": (3,),
        "budget": (0, 0.01),
    }
    config = SweepConfig.create(workdir=root / "run", keep_models=True, **given, **SMALL)
    return config, root, run_sweep(config)


def test_a_sweep_scores_a_setting_as_train_does_and_keeps_its_model(swept):
    config, root, results = swept
    alone = run_training(
        TrainConfig.create(data=config.data, workdir=root / "one", context="context3", window=3, **SMALL)
    )
    rows = results.query("cell == 'skip_lstm' and context == 'context3'").reset_index(drop=True)
    pd.testing.assert_frame_equal(rows, alone)
    model = root / "run" / "models" / "audio-arousal-skip_lstm-context3-3"
    table = run_prediction(PredictConfig(model=model, input=config.data, output=root / "out.csv"))
    np.testing.assert_allclose(
        table["arousal"][table["recording"].str.startswith("devel")],
        pd.read_csv(root / "one" / "predictions.csv")["arousal"],
        atol=1e-6,
    )
    with pytest.raises(UserError, match="whose keep_models"):
        run_prediction(PredictConfig(model=root / "run", input=config.data, output=root / "out.csv"))


def test_the_controls_update_as_often_as_the_gate(swept):
    _, root, results = swept
    rates = results.query("context == 'original' and seed == 'ensemble'").groupby("cell")["update_rate"].agg(list)
    assert len(rates["skip_lstm"]) == 2
    np.testing.assert_allclose(rates["periodic_lstm"], rates["skip_lstm"], atol=0.005)
    np.testing.assert_allclose(rates["random_lstm"], rates["skip_lstm"], atol=0.06)
    assert pd.read_csv(root / "run" / "tables" / "paired_tests.csv")["over"].nunique() == 3  # the grid, and each rate
    assert len(list((root / "run" / "figures").glob("*.png"))) == 4


def test_a_modality_that_was_asked_for_must_be_there(tmp_path, write_corpus):
    given = {"data": write_corpus(tmp_path / "data"), "modality": ("audio", "visual")}
    with pytest.raises(UserError, match="visual"):
        run_sweep(SweepConfig.create(workdir=tmp_path / "run", **given, **SMALL))


def test_a_model_that_diverges_is_named_and_the_rest_is_compared(tmp_path, monkeypatch):
    """The settings share one compiled program and nothing is drawn, which keeps this sweep quick."""
    pages = []
    monkeypatch.setattr("common.runs.lifecycle.write_report", lambda _, page: pages.append(page))
    given = {"modality": "audio", "target": "arousal", "cell": "skip_lstm", "context": "original", "budget": (0, 1e38)}
    results = run_sweep(SweepConfig.create(workdir=tmp_path, **given, **SMALL))
    assert results["ccc"].notna().tolist() == [True] * 3 + [False] * 2
    assert results["problem"][3:].tolist() == ["diverged in epoch 1"] * 2
    tables, answer = pages[0].tables, " ".join(pages[0].answer)
    assert len(tables["Problems: these have no score"]) == 2
    assert tables["Paired tests"][["method", "against", "recordings"]].values.tolist() == [["skip_lstm", "ridge", 4]]
    assert f"skip_lstm has a CCC of {results['ccc'][:2].mean():.3f}" in answer
    assert f"{results['ridge_ccc'][0]:.3f} for ridge" in answer


def test_the_papers_grid_is_whole():
    grid = list(_grid(SweepConfig.create(preset="paper"), "audio", "arousal", {}, SweepConfig().cells))
    assert len([one for one in grid if not one.budget]) == 2 * (1 + 4 * 6)
    assert {(one.seeds, one.epochs, one.update_rate, one.features) for one in grid} == {(5, 100, None, "egemaps")}


@pytest.mark.slow
def test_a_users_own_cell_is_trained_beside_ours_and_loads_again(tmp_path):
    given = {"modality": "audio", "target": "arousal", "cell": "lstm", "context": "original", "keep_models": True}
    config = SweepConfig(workdir=tmp_path, **given, **SMALL | {"seeds": 1, "learning_rate": 0.03})
    results = run_sweep(config, cells={"my_cell": nn.SimpleCell(5)}).set_index("cell")
    assert results.index.tolist() == ["lstm", "my_cell", "skip_my_cell"]
    assert results["update_rate"]["my_cell"] == 1 > results["update_rate"]["skip_my_cell"]
    assert pd.read_csv(tmp_path / "tables" / "intervals.csv")["gain"].notna().tolist() == [False, False, True]
    assert "do not apply" not in (tmp_path / "report.html").read_text()  # its gate took gate_bias

    model, devel = (
        tmp_path / "models" / "audio-arousal-skip_my_cell-original-1",
        synthetic_corpus(("audio",), ("arousal",)).devel,
    )
    tracker = Tracker.load(model, cell=nn.SimpleCell(5))
    values = np.concatenate([tracker.predict(r.features).values[0] for r in devel])
    assert ccc(values, np.concatenate([r.labels for r in devel])) == pytest.approx(results["ccc"]["skip_my_cell"])
    with pytest.raises(UserError, match=r"Tracker\.load\(path, cell="):
        Tracker.load(model)
    for cells, message in (({"my_cell": nn.SimpleCell(6)}, "cell my_cell"), ({"gru": nn.GRUCell(5)}, "cannot name")):
        with pytest.raises(UserError, match=message):
            run_sweep(config, cells)
