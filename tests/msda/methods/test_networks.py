import dataclasses
import json

import jax
import numpy as np
import pytest

from common.training.seeds import Trained
from msda import Clips, Recognizer, Task, load
from msda.corpora.roster import Roster
from msda.methods.network import method as network
from msda.methods.network.trainer import Plan, Trainer
from msda.methods.settings import NetworkSettings
from msda.methods.table import FitSettings
from msda.nn.wiring import NETWORKS
from msda.recognizer import Inputs, Scope

SCOPE = Scope((0, 1, 2), Roster("", []), Inputs("synthetic"))


def task(sources=12, targets=9, target_seed=1):
    def clips(count, seed):
        features = np.random.default_rng(seed).normal(seed, 1, (count, 4, 1, 7)).astype(np.float32)
        return Clips(features, np.arange(count) % 2)

    return Task(clips(sources, 0), np.arange(sources) % 3, clips(targets, target_seed))


def fit(method, task, **settings):
    small = {"extractor": "dense", "channels": 5, "local_units": 3, "batch_size": 4, "epochs": 2, "learning_rate": 1.0}
    return Recognizer.fit(FitSettings(preset="paper", method=method, **small | settings), task, SCOPE)


def weights(recognizer):
    return np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(recognizer.models[0]["variables"])])


@pytest.mark.slow
def test_pairs_seeds_and_the_control_share_one_compilation():
    compilations = []

    def count(event, seconds, **_):
        if event.endswith("backend_compile_duration"):
            compilations.append(event)

    jax.monitoring.register_event_duration_secs_listener(count)
    try:
        fit("msda", task()).probabilities(task().target.features)
        first = len(compilations)
        fit("msda", task(20, 17), seed=5, seeds=2).probabilities(task(3, 40).target.features)
        fit("msda_lambda0", task(5, 20), epochs=3)
    finally:
        jax.monitoring.unregister_event_duration_listener(count)
    assert len(compilations) == first > 0


def test_lambda_follows_the_schedule_and_stays_zero_in_the_control():
    adapted, control = fit("msda", task()), fit("msda_lambda0", task())
    expected = np.tanh(5 * np.arange(6) / 6).reshape(2, 3).mean(axis=1)  # 12 clips are three steps
    np.testing.assert_allclose([row["lambda"] for row in adapted.history], expected, rtol=1e-5)
    assert [row["lambda"] for row in control.history] == [0, 0]
    assert np.abs(weights(adapted) - weights(control)).max() > 1e-3


def test_the_papers_extractor_learns_classes_that_differ_only_in_which_features_are_high():
    labels, rng = np.arange(120) % 3, np.random.default_rng(0)
    features = rng.normal(0, 1, (2, 120, 1, 1, 280)).astype(np.float32)
    features[:, :, 0, 0] += 2 * (np.arange(280) // 40 == 2 + labels[:, None])
    source, target = (Clips(side, np.zeros(120, int)) for side in features)
    model = Recognizer.fit(FitSettings(preset="paper", method="dann", epochs=30), Task(source, labels, target), SCOPE)
    assert (model.predict(target.features) == labels).mean() > 0.9


def test_any_seed_that_has_not_fitted_its_source_is_remarked_on():
    def remarks(*scores):
        return dataclasses.replace(fitted, models=[{"source_ua": np.array(ua)} for ua in scores]).remarks()

    fitted = fit("dann", task())
    assert remarks(1, 0.9) == []
    assert "is 40.0%" in remarks(1, 0.4)[0]


def test_a_run_from_before_a_setting_loads_without_the_presets_value(tmp_path):
    fit("dann", task()).save(tmp_path)
    record = json.loads((tmp_path / "config.json").read_text())
    assert (record["settings"].pop("init_scale"), record["settings"].pop("norm_apart")) == (0.1, True)
    (tmp_path / "config.json").write_text(json.dumps(record))
    assert (load(tmp_path).settings.init_scale, load(tmp_path).settings.norm_apart) == (1, False)


def test_padding_changes_no_result(monkeypatch):
    padded = weights(fit("dann", task()))
    monkeypatch.setattr("msda.methods.network.inputs._rows", lambda _: 21)
    np.testing.assert_array_equal(weights(fit("dann", task())), padded)


@pytest.mark.parametrize(("balance", "totals"), [(True, [4, 4]), (False, [6, 2])])
def test_balancing_gives_each_class_the_same_weight_in_training(monkeypatch, balance, totals):
    members = []
    monkeypatch.setattr(
        network, "train_packed", lambda _, given, *__, **___: members.extend(given) or [Trained(0, (), True)]
    )
    fit("dann", task(8)._replace(labels=np.array([0] * 6 + [1] * 2)), balance=balance)
    np.testing.assert_allclose(members[0].weights @ members[0].labels, totals, rtol=1e-6)


def test_each_seed_has_its_own_teacher():
    def models(**seeds):
        return fit("dann", unnamed, teacher=True, epochs=1, **seeds).models

    unnamed = task(130, 130)._replace(target=task(130, 130).target._replace(speakers=np.full(130, -1)))
    jax.tree.map(np.testing.assert_array_equal, models(seeds=2)[1], models(seed=1)[0])


@pytest.mark.parametrize(("method", "sees"), [("hybrid_no_d", False), ("msda_lambda0", True)])
def test_only_a_method_with_a_discriminator_sees_the_target(method, sees):
    assert np.array_equal(*(weights(fit(method, task(target_seed=seed))) for seed in (1, 2))) != sees


def test_an_epoch_visits_every_source_clip_and_no_padding(monkeypatch):
    def record(self, member, batch, scale):
        seen = member.params.at[batch.labels, np.arange(8) // 4].add(1)
        return member._replace(params=seen), dict.fromkeys(["loss", "emotion_loss", "lambda", "global_accuracy"], 0.0)

    monkeypatch.setattr(Trainer, "step", record)
    trainer, rows = Trainer.of(NETWORKS["dann"], NetworkSettings(batch_size=4), 2), np.arange(20)
    member = jax.eval_shape(trainer.init, 0, np.zeros((1, 1, 1)))._replace(batch_stats=0, optimizer=0, step=0)
    member = member._replace(params=np.zeros((20, 2)), key=jax.random.PRNGKey(0), labels=rows, weights=rows)
    seen = jax.jit(trainer.epoch)(member, (rows, Plan(np.array([12, 6]), 3, 1, 1.0)))[0].params
    assert seen.T.tolist() == [[1] * 12 + [0] * 8, [0] * 12 + [2] * 6 + [0] * 2]


def test_inspection_shows_each_corpus_through_its_own_scaler():
    def inspect(fitted, features, source=False):
        return fitted.method.inspect(fitted.models[0], features, source)

    source = task().source
    moved = Clips(3 * source.features + 5, source.speakers)
    model = fit("msda", task()._replace(target=moved))
    own, other = inspect(model, source.features, source=True), inspect(model, moved.features)
    assert {name: values.shape for name, values in own.items()} == {"embedding": (12, 5), "attention": (12, 3)}
    np.testing.assert_allclose(own["attention"].sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(own["embedding"], other["embedding"], atol=0.01)
    assert np.abs(inspect(model, source.features)["embedding"] - own["embedding"]).max() > 0.1
    assert inspect(fit("dann", task()), source.features).keys() == {"embedding"}
    assert inspect(fit("linear", task()), source.features) == {}
