import dataclasses
import tracemalloc

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from common.errors import UserError
from common.metrics import ccc
from common.training.packing import train_packed
from skipemo import SkipRNN, TrainConfig, apply_context
from skipemo.commands.fit import prepare, search_and_train
from skipemo.corpora.recording import Clock, Corpus, Modality, Recording
from skipemo.corpora.synthetic import synthetic_corpus
from skipemo.evaluation.scoring import pooled_ccc
from skipemo.evaluation.search import STOPS, is_settled
from skipemo.inputs.frontend import View
from skipemo.nn.regressor import Regressor, _kept
from skipemo.training.model import build_model
from skipemo.training.sampling import Batch, random_crops, record, whole_recordings
from skipemo.training.trainer import Knobs, Trainer

CORPUS = synthetic_corpus(("audio",), ("arousal",))
PLAIN = View("original", 1, delay=0, centre=False)


def paper(**given):
    return TrainConfig.create(**{"preset": "paper", "hidden": 8, "engine": "scan"} | given)  # scan compiles sooner


def trained(config, corpus=CORPUS):
    tracker, history, _ = search_and_train(config, corpus)[0]
    return tracker, pd.DataFrame(history)


def fit_frontend(config, corpus, view):
    given = view._asdict() | {"delay": view.delay * corpus.clock.period, "epochs": 1}
    return prepare(dataclasses.replace(config, **given), corpus)[0].frontend


def corpus_of(recordings, period):
    return Corpus(recordings, [], [], Clock(period, 0), (Modality("x", "x", recordings[0].features.shape[1], ()),), "")


def small_batch():
    rng = np.random.default_rng(0)
    return Batch(rng.normal(size=(2, 20, 3)), rng.normal(size=(2, 20, 1)), np.array([20, 9]))


@pytest.mark.parametrize(("loss", "stack"), [("ccc", 1), ("mse", 4)])
def test_the_loss_is_as_defined_and_ignores_padding(loss, stack):
    trainer, batch = Trainer(Regressor(SkipRNN(4, gate_bias=0.0)), 20, loss, stack=stack), small_batch()
    params = trainer.init(0, Knobs(gate_bias=0.0), np.ones(2, bool), width=3).params
    objective = jax.jit(
        jax.value_and_grad(lambda params, batch: trainer.objective(params, batch, Knobs(budget=0.01), None)[0])
    )
    alone = [
        trainer.model.apply({"params": params}, apply_context(x[:length], "context1", stack)[None])
        for x, _, length in zip(*batch, strict=True)
    ]
    predicted, updates = (np.concatenate([result[i][0] for result in alone]) for i in (0, 1))
    gold = np.r_[batch.labels[0], batch.labels[1, :9]]
    error = 1 - ccc(predicted, gold) if loss == "ccc" else np.mean((predicted - gold) ** 2)
    expected = objective(params, batch)
    assert expected[0] == pytest.approx(error + 0.01 * updates.sum() / 2, rel=1e-5)

    padded = Batch(
        *(np.pad(a, [(0, 1), (0, 5), (0, 0)][: a.ndim], constant_values=9) for a in batch[:2]), np.array([20, 9, 0])
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), objective(params, padded), expected)


@pytest.mark.parametrize("rate", [0.5, 0.2])
def test_dropout_keeps_units_independently_at_its_rate(rate):
    kept = np.array(_kept(jax.random.key(0), rate, (4, 2000, 40))).reshape(-1, 40)
    np.testing.assert_allclose(kept.mean(axis=0), 1 - rate, atol=0.025)
    np.testing.assert_allclose(np.corrcoef(kept.T), np.eye(40), atol=0.05)


def test_labels_move_earlier_for_training_and_predictions_move_back():
    times, labels = np.arange(7) / 2, np.array([0.0, 0, 1, 3, 5, 7, 9])
    recording = Recording("train", times, times[:, None], times, labels[:, None])
    frontend = fit_frontend(paper(), corpus_of([recording], 0.5), View("context3", 2, delay=2, centre=False))
    targets = frontend.targets(recording.labels)
    np.testing.assert_allclose(targets[:, 0] * labels.std() + labels.mean(), [2, 6, 9, np.nan], atol=1e-5)
    np.testing.assert_allclose(frontend.to_frames(targets, 7)[:, 0], [2, 2, 2, 2, 6, 6, 9], atol=1e-5)


def test_the_paper_reduces_only_visual_features_also_when_fused():
    fused = synthetic_corpus(("audio", "visual"), ("arousal",))
    for recording in fused.train:
        recording.features[:, 12:] += 3 * recording.features[:, 12:13]
    frontend, features = (
        fit_frontend(paper(modality="audio+visual"), fused, PLAIN),
        np.concatenate([r.features for r in fused.train]),
    )
    scaled = StandardScaler().fit_transform(features)
    expected = np.hstack([scaled[:, :12], PCA(0.9).fit_transform(scaled[:, 12:])])
    assert frontend.width == expected.shape[1] < 20
    np.testing.assert_allclose(frontend.inputs(features), expected, atol=2e-3)


def test_one_model_learns_two_targets_on_their_own_scales():
    both = synthetic_corpus(("audio", "visual"), ("arousal", "valence"))
    train, devel = ([r._replace(labels=r.labels * [[1, 50]] + [[0, 7]]) for r in part] for part in both[:2])
    train[0].labels[:, 0] = np.nan
    config = paper(target="arousal+valence", epochs=15, learning_rate=0.02)
    tracker, _ = trained(config, both._replace(train=train, devel=devel))
    values = np.concatenate([tracker.predict(r.features).values[0] for r in devel])
    assert min(map(ccc, values.T, np.concatenate([r.labels for r in devel]).T, strict=True)) > 0.6


@pytest.mark.parametrize(
    ("given", "message"), [({"window": 1000}, "limit is 250,000"), ({"batch_size": 9999}, "A batch")]
)
def test_a_model_past_the_limits_is_refused_before_anything_is_built(given, message):
    wide = corpus_of([r._replace(features=np.tile(r.features, 25)) for r in CORPUS.train], 0.1)
    tracemalloc.start()
    with pytest.raises(UserError, match=message):
        trained(paper(**{"context": "context4", "window": 50, "crop": 48} | given), wide)
    assert tracemalloc.get_traced_memory()[1] < 50e6
    tracemalloc.stop()


def test_shuffling_the_development_labels_changes_no_weight():
    rng = np.random.default_rng(0)
    shuffled = CORPUS._replace(devel=[r._replace(labels=rng.permutation(r.labels)) for r in CORPUS.devel])
    config = TrainConfig.create(hidden=8, window=3, batch_size=4, engine="scan")
    (first, history), (second, other_history) = trained(config), trained(config, shuffled)
    jax.tree.map(np.testing.assert_array_equal, first.params, second.params)
    np.testing.assert_equal(*(tracker.predict(CORPUS.devel[0].features) for tracker in (first, second)))
    assert (history["devel_ccc"] != other_history["devel_ccc"]).all()


@pytest.mark.parametrize("context", ["original", "context1", "context2", "context3", "context4"])
def test_every_context_learns_and_predicts_as_it_was_watched(context):
    tracker, history = trained(paper(context=context, window=3, epochs=15, learning_rate=0.01))
    score = pooled_ccc(CORPUS.devel, [tracker.predict(r.features).values[0] for r in CORPUS.devel])
    assert score == pytest.approx(history["devel_ccc"].iloc[-1], abs=1e-4)
    assert score > 0.45


def test_a_long_recording_is_predicted_in_chunks_as_if_at_once():
    tracker, _ = trained(paper(context="context1", window=4, epochs=1, gate_bias=-0.5))
    features = np.concatenate([recording.features for recording in CORPUS.train])
    x = apply_context(tracker.frontend.frames(features), "context1", 4)[None]
    values, updates, _ = tracker.model.apply({"params": tracker.params[0]}, x)
    track = tracker.predict(features)
    np.testing.assert_allclose(
        track.values[0], tracker.frontend.to_frames(np.array(values[0]), len(features)), atol=1e-5
    )
    np.testing.assert_array_equal(track.updated, updates)


@pytest.mark.parametrize(
    ("engine", "together"),
    [("sparse", False), *(pytest.param(name, True, marks=pytest.mark.slow) for name in ("sparse", "scan"))],
)
def test_a_packed_epoch_equals_the_same_epoch_alone(engine, together):
    trainer = Trainer(build_model(paper(engine=engine)), steps=400)
    data = record([r.features for r in CORPUS.train[:4]], [r.labels for r in CORPUS.train[:4]], 2000)
    settings = [(0, 0.01, 0), (1, 0.003, 1e-3), (2, 0, 0)]  # seed, learning rate, budget
    members = [trainer.init(seed, Knobs(*knobs), np.arange(4) != seed, 12) for seed, *knobs in settings]
    packed = train_packed(trainer, members, data, 1, lambda index, *_: {"index": index}, together=together)
    for member, result in zip(members, packed, strict=True):
        alone = jax.jit(trainer.epoch)(member, data)[0]
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), result.member, alone)
    assert [one.history for one in packed] == [({"index": i},) for i in range(3)]


def test_recordings_of_new_lengths_compile_nothing(caplog):
    tracker, _ = trained(paper(epochs=1, context="context4", window=5))
    features = np.concatenate([recording.features for recording in CORPUS.train])
    jax.clear_caches()
    with jax.log_compiles():
        tracker.predict(features)
        assert "Compiling" in caplog.text
        caplog.clear()
        for frames in (1, 50, 777, 3333):
            tracker.predict(features[:frames])
    assert "Compiling" not in caplog.text


def test_looking_ahead_and_interpolating_stay_on_the_labels_clock():
    times = np.arange(12.0)
    recording = Recording("train", times, times[:, None], times, times[:, None])
    frontend = fit_frontend(TrainConfig(), corpus_of([recording], 1.0), View("context3", 2, delay=-2, centre=False))
    targets = frontend.targets(recording.labels)
    assert np.isnan(targets[:, 0]).tolist() == [True] + [False] * 5
    np.testing.assert_allclose(frontend.to_frames(targets, 12)[1:9, 0], times[1:9], atol=1e-5)


def test_batches_come_only_from_allowed_recordings():
    lengths, allowed, key = [30, 5, 50, 20], np.array([True, True, False, True]), jax.random.key(0)
    tape = record([np.full((n, 1), i) for i, n in enumerate(lengths)], [np.arange(n)[:, None] for n in lengths], 160)
    starts, sizes = whole_recordings(key, tape, jax.numpy.array(allowed), 3)
    assert sorted(zip(starts[0].tolist(), sizes[0].tolist(), strict=True)) == [(0, 30), (30, 5), (85, 20)]
    assert not sizes[1].any()
    crops = tape.cut(*(a[0] for a in random_crops(key, tape, allowed, (1, 300), 8)), 8)
    seen = {
        (x[0, 0], *labels[:n, 0]) for x, labels, n in zip(*jax.device_get(crops), strict=True) if np.ptp(x[:n]) == 0
    }
    possible = {(i, *range(n)[at : at + 8]) for i, n in enumerate(lengths) if allowed[i] for at in range(max(1, n - 7))}
    assert seen == possible


@pytest.mark.parametrize("rate", [0.15, 0.4, 0.75])
def test_an_update_rate_is_aimed_at_from_either_side(rate):
    tracker, _ = trained(paper(epochs=40, update_rate=rate))
    assert np.mean([tracker.predict(r.features).updated.mean() for r in CORPUS.devel]) == pytest.approx(rate, abs=0.06)


def test_a_budget_lowers_the_rate_in_place_of_the_presets_aim():
    assert TrainConfig.create(budget=1e-3).update_rate is None
    free, costly = (trained(paper(epochs=40, budget=cost))[1]["update_rate"].iloc[-1] for cost in (0, 3e-3))
    assert costly < free - 0.25


def test_the_raters_delay_is_found_without_the_development_set():
    rng = np.random.default_rng(0)

    def late(x):
        times = np.arange(len(x)) * 0.1
        return Recording("train", times, x[:, None], times, np.roll(x, 20)[:, None])

    recordings = [late(rng.normal(size=100).repeat(4)) for _ in range(2)]  # fewer than there are folds
    config = TrainConfig(context="original", centre=False, hidden=8, crop=8, epochs=10, learning_rate=0.02)
    choice = prepare(config, corpus_of(recordings, 0.1))[1]
    assert (choice.view.delay, choice.epochs, len(choice.trials)) == (20, 10, 4)


@pytest.mark.parametrize(
    ("scores", "rival", "settled"),
    [
        ([0.8, 0.7], [], False),
        ([0.8, 0.7, 0.79], [], True),
        ([0.8, 0.7, 0.81], [], False),
        ([0.1, -0.1, 0.0], [], False),  # a slow start
        ([0.5, 0.6, 0.7, 0.69], [], False),  # 7 epochs after its peak
        ([0.5, 0.6, 0.7, 0.8, 0.79], [], True),  # 8 epochs after
        ([0.5], [0.6, 0.7], False),
        ([0.5, 0.69], [0.6, 0.7], True),
        ([0.5, 0.71], [0.6, 0.7, 0.9], False),  # the rival had more epochs
        ([0.0, 0.05], [0.1, 0.15, 0.3], False),  # neither has started
    ],
)
def test_a_trial_ends_once_it_is_past_its_peak_or_behind(scores, rival, settled):
    assert is_settled(*(dict(zip(STOPS, curve, strict=False)) for curve in (scores, rival))) == settled


def test_centring_removes_a_voice_but_keeps_a_lasting_mood():
    rng = np.random.default_rng(0)

    def spoken(mood):
        features = np.column_stack([mood, -mood]) + rng.normal(scale=0.3, size=(600, 2)) + rng.normal(scale=0.3, size=2)
        return Recording("train", np.arange(600) * 0.1, features, np.arange(600) * 0.1, mood[:, None])

    swinging = np.sin(np.arange(600) * 2 * np.pi / 200)
    frontend = fit_frontend(
        TrainConfig(), corpus_of([spoken(swinging) for _ in range(8)], 0.1), PLAIN._replace(centre=True)
    )
    np.testing.assert_allclose(frontend.frames(spoken(swinging).features + 1).mean(axis=0), 0, atol=1e-5)
    lasting = spoken(np.ones(600)).features
    np.testing.assert_array_equal(frontend.frames(lasting), frontend.scaler(lasting))
