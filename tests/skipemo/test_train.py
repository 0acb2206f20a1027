import jax
import numpy as np
import pytest

from common.metrics import ccc
from common.packing import train_packed
from skipemo import SkipRNN, TrainConfig, apply_context
from skipemo.corpora.recording import Recording
from skipemo.corpora.synthetic import synthetic_corpus
from skipemo.fit import fit
from skipemo.frontend import View, fit_frontend
from skipemo.model import Regressor, _kept, build_model
from skipemo.sampling import Batch, random_crops, record, whole_recordings
from skipemo.scoring import pooled_ccc
from skipemo.selection import choose
from skipemo.train import Trainer

CORPUS = synthetic_corpus("arousal")
PLAIN = View("original", 1, delay=0, centre=False)


def paper(**given):
    return TrainConfig.create(preset="paper", hidden=8, **given)


def trained(config, corpus=CORPUS):
    view, epochs, _ = choose(config, corpus.train, corpus.clock.period)
    return fit(config, corpus, view, epochs)


def small_batch():
    rng = np.random.default_rng(0)
    return Batch(rng.normal(size=(2, 20, 3)), rng.normal(size=(2, 20)), np.array([20, 9]))


@pytest.mark.parametrize(("loss", "stack"), [("ccc", 1), ("mse", 4)])
def test_the_loss_is_as_defined_and_ignores_padding(loss, stack):
    trainer, batch = Trainer(Regressor(SkipRNN(4, gate_bias=0.0)), 20, loss, stack=stack), small_batch()
    params = trainer.init(0, 0, 0, np.ones(2, bool), width=3).params
    objective = jax.jit(jax.value_and_grad(lambda params, batch: trainer.objective(params, batch, 0.01, None)[0]))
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
    recording = Recording("train", times, times[:, None], times, labels)
    frontend = fit_frontend(paper(), [recording], 0.5, View("context3", 2, delay=2, centre=False))
    targets = frontend.targets(recording)
    np.testing.assert_allclose(targets * labels.std() + labels.mean(), [2, 6, 9, np.nan], atol=1e-5)
    np.testing.assert_allclose(frontend.to_frames(targets, 7), [2, 2, 2, 2, 6, 6, 9], atol=1e-5)


def test_the_paper_reduces_only_visual_features():
    widths = [
        fit_frontend(paper(modality=name), CORPUS.train, 0.1, PLAIN).inputs(CORPUS.train[0].features).shape[1]
        for name in ("audio", "visual")
    ]
    assert widths[0] == 12 > widths[1]


def test_shuffling_the_development_labels_changes_no_weight():
    rng = np.random.default_rng(0)
    shuffled = CORPUS._replace(devel=[r._replace(labels=rng.permutation(r.labels)) for r in CORPUS.devel])
    config = TrainConfig.create(hidden=8, window=3, batch_size=4)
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
    values, updates, _ = build_model(tracker.config, 48).apply({"params": tracker.params[0]}, x)
    track = tracker.predict(features)
    np.testing.assert_allclose(
        track.values[0], tracker.frontend.to_frames(np.array(values[0]), len(features)), atol=1e-5
    )
    np.testing.assert_array_equal(track.updated, updates)


@pytest.mark.parametrize(("engine", "together"), [("sparse", False), ("sparse", True), ("scan", True)])
def test_a_packed_epoch_equals_the_same_epoch_alone(engine, together):
    trainer = Trainer(build_model(paper(engine=engine), 12), steps=400)
    data = record([r.features for r in CORPUS.train[:4]], [r.labels for r in CORPUS.train[:4]], 2000)
    settings = [(0, 0.01, 0), (1, 0.003, 1e-3), (2, 0, 0)]  # seed, learning rate, budget
    members = [trainer.init(*setting, np.arange(4) != setting[0], 12) for setting in settings]
    heard = []
    packed = train_packed(trainer, members, data, 1, lambda index, info: heard.append(index), together)
    for member, result in zip(members, packed, strict=True):
        alone = jax.jit(trainer.epoch)(member, data)[0]
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), result, alone)
    assert sorted(heard) == [0, 1, 2]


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
    recording = Recording("train", times, times[:, None], times, times)
    frontend = fit_frontend(TrainConfig(), [recording], 1.0, View("context3", 2, delay=-2, centre=False))
    targets = frontend.targets(recording)
    assert np.isnan(targets).tolist() == [True] + [False] * 5
    np.testing.assert_allclose(frontend.to_frames(targets, 12)[1:9], times[1:9], atol=1e-5)


def test_batches_come_only_from_allowed_recordings():
    lengths, allowed, key = [30, 5, 50, 20], np.array([True, True, False, True]), jax.random.key(0)
    tape = record([np.full((n, 1), i) for i, n in enumerate(lengths)], [np.arange(n) for n in lengths], 160)
    starts, sizes = whole_recordings(key, tape, jax.numpy.array(allowed), 3)
    assert sorted(zip(starts[0].tolist(), sizes[0].tolist(), strict=True)) == [(0, 30), (30, 5), (85, 20)]
    assert not sizes[1].any()
    crops = tape.cut(*(a[0] for a in random_crops(key, tape, allowed, (1, 300), 8)), 8)
    seen = {(x[0, 0], *labels[:n]) for x, labels, n in zip(*jax.device_get(crops), strict=True) if np.ptp(x[:n]) == 0}
    possible = {(i, *range(n)[at : at + 8]) for i, n in enumerate(lengths) if allowed[i] for at in range(max(1, n - 7))}
    assert seen == possible


def test_the_update_rate_is_held_to_its_target():
    tracker, _ = trained(
        TrainConfig(
            context="original", delay=0, centre=False, epochs=15, gate_bias=1, update_rate=0.4, learning_rate=0.03
        )
    )
    assert 0.15 < tracker.predict(CORPUS.devel[0].features).updated.mean() < 0.5


def test_the_raters_delay_is_found_without_the_development_set():
    rng = np.random.default_rng(0)

    def late(x):
        times = np.arange(len(x)) * 0.1
        return Recording("train", times, x[:, None], times, np.roll(x, 20))

    recordings = [late(rng.normal(size=100).repeat(4)) for _ in range(2)]  # fewer than there are folds
    config = TrainConfig(context="original", centre=False, hidden=8, crop=8, epochs=10, learning_rate=0.02)
    choice = choose(config, recordings, 0.1)
    assert (choice.view.delay, choice.epochs, len(choice.trials)) == (20, 10, 3)


def test_centring_removes_a_voice_but_keeps_a_lasting_mood():
    rng = np.random.default_rng(0)

    def spoken(mood):
        features = np.column_stack([mood, -mood]) + rng.normal(scale=0.3, size=(600, 2)) + rng.normal(scale=0.3, size=2)
        return Recording("train", np.arange(600) * 0.1, features, np.arange(600) * 0.1, mood)

    swinging = np.sin(np.arange(600) * 2 * np.pi / 200)
    frontend = fit_frontend(TrainConfig(), [spoken(swinging) for _ in range(8)], 0.1, PLAIN._replace(centre=True))
    np.testing.assert_allclose(frontend.frames(spoken(swinging).features + 1).mean(axis=0), 0, atol=1e-5)
    lasting = spoken(np.ones(600)).features
    np.testing.assert_array_equal(frontend.frames(lasting), frontend.scaler(lasting))
