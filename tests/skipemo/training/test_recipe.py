"""Each part of the default recipe, from its setting to its effect."""

import dataclasses

import flax.linen
import jax
import numpy as np
import pytest

from skipemo import Tracker, TrainConfig, fit
from skipemo.commands.fit import prepare, search_and_train
from skipemo.corpora import synthetic_corpus
from skipemo.evaluation.search import make_folds
from skipemo.inputs.centring import Centring
from skipemo.inputs.context import trailing_mean
from skipemo.training import members
from skipemo.training.sampling import Batch

CORPUS = synthetic_corpus(("audio",), ("arousal",))
GIVEN = {"context": "context2", "window": 6, "delay": 0, "centre": True, "epochs": 1}  # 72 inputs
CONFIG = TrainConfig(hidden=4, engine="scan", crop=8, batch_size=4, **GIVEN)


@pytest.fixture(scope="module")
def begun():
    """The trainer and the member with which the default preset starts."""

    def stop(trainer, starts, *_):
        raise InterruptedError(trainer, starts[0])

    with pytest.MonkeyPatch.context() as patch, pytest.raises(InterruptedError) as caught:
        patch.setattr(members, "train_packed", stop)
        search_and_train(CONFIG, CORPUS)
    return caught.value.args


@pytest.fixture(scope="module")
def steps(begun):
    trainer, member = begun
    x, step, history = np.random.default_rng(0).normal(size=(4, 8, 72)), jax.jit(trainer.step), [member]
    for _ in range(3):
        history.append(step(history[-1], Batch(x, x[..., :1], np.full(4, 8)))[0])
    return history


def test_the_running_average_weighs_each_step_by_its_age(steps):
    kernels = [member.params["readout"]["kernel"] for member in steps[1:]]
    expected = np.average(kernels, axis=0, weights=[0.95**2, 0.95, 1])
    np.testing.assert_allclose(steps[-1].average["readout"]["kernel"], expected, atol=1e-5)


def test_the_tracker_predicts_with_the_average(monkeypatch):
    trained, train = [], members.train_packed
    monkeypatch.setattr(members, "train_packed", lambda *given: trained.extend(train(*given)) or trained)
    (params,) = search_and_train(CONFIG, CORPUS)[0].tracker.params
    jax.tree.map(np.testing.assert_array_equal, params, trained[0].member.average)


def test_the_gate_reads_the_input_alone_and_warms_up_to_a_tenth_of_the_rate(steps):
    assert not steps[0].params["drive_kernel"].any() and not steps[-1].params["rnn"]["gate_kernel"].any()
    assert np.abs(steps[1].params["drive_kernel"]).max() == pytest.approx(3e-4 / 100**2, rel=0.01)


def test_the_price_of_an_update_follows_the_miss(begun):
    trainer, member = begun
    x = np.random.default_rng(0).normal(size=(4, 8, 72))
    member = member._replace(knobs=member.knobs._replace(update_rate=np.float32(0.25)))  # it updates on 4 of 8
    after, info = jax.jit(trainer.step)(member, Batch(x, x[..., :1], np.full(4, 8)))
    assert info.miss == pytest.approx((4 - 0.75 / 2) / 2 - 1)
    assert after.knobs.price == pytest.approx(0.005 * info.miss)


def test_a_gate_that_reads_the_state_starts_small_and_learns_at_a_tenth_of_the_rate(begun):
    trainer = dataclasses.replace(begun[0], model=begun[0].model.clone(reads_input=False))
    member, x = trainer.init(0, begun[1].knobs, begun[1].allowed, 72), np.random.default_rng(0).normal(size=(4, 8, 72))
    stepped = jax.jit(trainer.step)(member, Batch(x, x[..., :1], np.full(4, 8)))[0]
    before, after = member.params["rnn"], stepped.params["rnn"]
    assert np.abs(before["gate_kernel"]).max() <= 0.1 * np.sqrt(6 / 5)  # Glorot's bound
    for name, rate in {"gate_kernel": 3e-4, "input_kernel_0": 3e-3}.items():  # Adam's first step is the rate
        assert np.abs(after[name] - before[name]).max() == pytest.approx(rate, rel=0.01)


@pytest.mark.parametrize(("rate", "context"), [(0.05, "original"), (0.4, "context1")])
def test_the_rate_is_kept_after_one_epoch(rate, context):
    config = dataclasses.replace(CONFIG, update_rate=rate, context=context, window=3)
    tracker = search_and_train(config, CORPUS)[0].tracker
    assert np.mean([tracker.predict(r.features).updated.mean() for r in CORPUS.train]) == pytest.approx(rate, rel=0.05)


def test_the_gate_learns_to_rest_in_pauses():
    rng = np.random.default_rng(0)
    speaking = np.tile(np.arange(40) < 10, 40)
    labels = rng.normal(size=(5, 40)).repeat(40, axis=1)
    features = [np.column_stack([y * speaking, *[speaking] * 15]) for y in labels]
    given = GIVEN | {"context": "original", "centre": False, "epochs": 25, "window": 1}
    tracker = fit(features[:4], labels[:4], hidden=4, engine="scan", update_rate=0.1, pool=1, **given)
    assert speaking[tracker.predict(features[4]).updated[0] > 0].mean() > 0.5  # a clock would have a quarter


def test_an_input_is_the_mean_of_the_last_steps():
    np.testing.assert_allclose(trailing_mean(np.array([[4.0], [0], [2], [6], [8]]), 4)[:, 0], [4, 2, 2, 3, 4])
    configs = [TrainConfig(update_rate=rate) for rate in (0.5, 0.25, 0.05)]
    configs += [TrainConfig(cell="lstm"), TrainConfig(preset="paper", update_rate=0.1)]
    assert [prepare(dataclasses.replace(c, **GIVEN), CORPUS)[0].frontend.pool for c in configs] == [2, 4, 5, 1, 1]


def test_the_linear_path_takes_over_from_a_cell_that_learns_nothing_and_is_saved(tmp_path):
    config = dataclasses.replace(CONFIG, learning_rate=0, delay=-2, centre=None)
    tracker, recording = search_and_train(config, CORPUS)[0].tracker, CORPUS.devel[0]
    values = tracker.predict(recording.features).values
    assert tracker.frontend.linear.share == 0.75
    assert np.corrcoef(values[0, :, 0], recording.labels[:, 0])[0, 1] > 0.7
    tracker.save(tmp_path / "run")
    np.testing.assert_allclose(Tracker.load(tmp_path / "run").predict(recording.features).values, values, atol=1e-4)


def test_half_of_the_inputs_are_dropped_and_each_crop_gets_one_offset(begun):
    trainer, member = begun
    seen = []

    def spy(call, arguments, options, context):
        if (context.module.name, context.method_name) == ("rnn", "__call__"):
            seen.append(np.array(arguments[0]))
        return call(*arguments, **options)

    with flax.linen.intercept_methods(spy):
        for key in (jax.random.key(0), None):
            trainer.apply(member.params, Batch(np.full((30, 8, 72), 50.0), None, np.full(30, 8)), key)
    noisy, plain = seen[0], seen[-1]
    kept = noisy > 50
    offsets = noisy - 100 * kept
    assert kept.mean() == pytest.approx(0.5, abs=0.02)
    assert offsets.std() == pytest.approx(0.25, abs=0.02) and np.ptp(offsets, axis=1).max() < 1e-4
    assert (plain == 50).all()


def test_a_folds_probe_never_sees_its_labels_and_centres_what_it_learns_from():
    frontend = prepare(CONFIG, CORPUS)[0].frontend
    plain, recordings = frontend._replace(centring=None), [half for r in CORPUS.train[:4] for half in r.halves()]
    relabelled = [r._replace(labels=-r.labels[::-1]) if i % 4 == 0 else r for i, r in enumerate(recordings)]
    folds, others = (make_folds(plain, own, 0, centre=True) for own in (recordings, relabelled))
    assert [np.array_equal(a.centring.probe, b.centring.probe) for a, b in zip(folds, others, strict=True)] == [
        1,
        0,
        0,
        0,
    ]

    start, _, centring = folds[0]
    assert start.shifts.any()
    shared, own = (
        members.train_members(
            CONFIG,
            prepare(CONFIG, CORPUS)[0].model,
            frontend._replace(centring=how),
            recordings,
            [start._replace(shifts=shifts)],
            1,
            lambda *_: {},
        )[0].member.params
        for how, shifts in ((Centring(None), start.shifts), (centring, None))
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), shared, own)
