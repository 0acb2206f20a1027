"""Every engine against `scan`, and `scan`'s gradients against float64 differences."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from skipemo import Carry, SkipRNN

BIAS_FOR_RATE = {0.1: -2.9, 0.25: -1.8, 0.5: -0.6, 0.75: 0.05, 1.0: 4.0}


def problem(rnn, frames, features=5, batch=4):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(batch, frames, features)).astype(np.float32)
    variables = rnn.init(jax.random.key(0), x)
    variables = jax.tree.map(lambda a: a + 0.02 * rng.normal(size=a.shape).astype(np.float32), variables)
    return variables, x, np.array([frames, frames // 2, 1, 0])[:batch]


def differentiated(rnn, driven=False):
    """The output, and the gradient of a random function of every part of it."""

    def loss(variables, x, carry, lengths):
        out = rnn.apply(variables, x, lengths, carry, 1.5 * x[..., 0] if driven else None)
        rng = np.random.default_rng(1)
        return sum((leaf * rng.normal(size=leaf.shape)).sum() for leaf in jax.tree.leaves(out)), out

    return jax.jit(jax.grad(loss, (0, 1, 2), has_aux=True))


def assert_same(result, expected, share=1e-4):
    np.testing.assert_array_equal(result[1].updates, expected[1].updates)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=share * np.abs(b).max() + 1e-6), result, expected)


@pytest.mark.parametrize(
    ("engine", "cell", "hidden", "layers", "frames"),
    [
        ("sparse", "lstm", 64, 1, 700),  # several tiles, each with several blocks of rows
        ("sparse", "gru", 7, 1, 60),
        ("sparse", "lstm", 1, 1, 60),
        ("sparse", "lstm", 12, 2, 60),
        ("sparse", "gru", 12, 3, 60),
        ("sparse", "lstm", 90, 1, 1501),  # the widest that takes its sequences in turn
        ("sparse", "lstm", 260, 1, 301),  # sequences in lockstep
        ("sparse", "gru", 300, 2, 60),
        ("unrolled", "lstm", 6, 1, 7),
        ("unrolled", "gru", 6, 2, 7),
    ],
)
def test_engine_equals_scan_at_every_update_rate(engine, cell, hidden, layers, frames):
    reference = SkipRNN(hidden, cell, engine="scan", layers=layers)
    variables, x, lengths = problem(reference, frames, features=300 if layers == 2 else 5)  # wide inputs are kept
    tested, expected, rates = differentiated(reference.clone(engine=engine)), differentiated(reference), []
    for bias in BIAS_FOR_RATE.values():
        variables["params"]["gate_bias"] = np.float32(bias)
        result = tested(variables, x, None, lengths)
        with jax.enable_x64():  # over many frames, scan's own rounding would pass the tolerance
            exact = jax.device_get(expected(*jax.tree.map(np.float64, (variables, x)), None, lengths))
        assert_same(result, exact)
        rates.append(result[1].updates[0].mean())
    assert rates[0] < 0.17
    assert rates[-1] == pytest.approx(1)


@pytest.mark.parametrize("skip", [True, False])
@pytest.mark.parametrize(
    ("cell", "hidden", "frames", "batch"), [("lstm", 8, 30, 4), ("gru", 300, 30, 1), ("gru", 4, 1, 1)]
)
def test_sparse_equals_scan_from_a_carry(cell, hidden, frames, batch, skip):
    reference = SkipRNN(hidden, cell, gate_bias=-1.5, engine="scan", skip=skip)
    variables, x, lengths = problem(reference, frames, batch=batch)
    carry = Carry(reference.apply(variables, x).carry.state, jnp.array([0.1, 0.45, 0.9, 0.3])[:batch])
    arguments = variables, x, carry, lengths
    assert_same(differentiated(reference.clone(engine="sparse"))(*arguments), differentiated(reference)(*arguments))


@pytest.mark.parametrize(
    ("engine", "hidden", "frames"), [("sparse", 64, 2100), ("sparse", 260, 40), ("unrolled", 6, 7)]
)  # two tiles; sequences in lockstep
def test_engine_equals_scan_with_a_drive(engine, hidden, frames):
    reference = SkipRNN(hidden, gate_bias=-2.0, engine="scan")
    variables, x, lengths = problem(reference, frames)
    result, expected = (
        differentiated(rnn, driven=True)(variables, x, None, lengths)
        for rnn in (reference.clone(engine=engine), reference)
    )
    assert_same(result, expected)


@pytest.mark.parametrize("cell", ["lstm", nn.SimpleCell(3)])
def test_a_drive_opens_the_gate_for_the_next_frame(cell):
    rnn, x = SkipRNN(3, cell, gate_bias=-10.0, engine="scan"), np.ones((1, 8, 2))
    variables, drive = rnn.init(jax.random.key(0), x), np.array([[0, 0, 20, 0, 20, 20, 0, np.nan]])
    assert rnn.apply(variables, x, [7], drive=drive).updates.tolist() == [[1, 0, 0, 1, 0, 1, 1, 0]]
    with pytest.raises(ValueError, match="drive needs"):
        rnn.apply(variables, x, drive=drive[0])


def test_sparse_skips_as_scan_does_where_rounding_decides():
    reference = SkipRNN(2, engine="scan")
    variables, x, _ = problem(reference, 200, batch=1)
    variables["params"]["gate_kernel"] *= 0
    runs = [jax.jit(reference.clone(engine=engine).apply) for engine in ("scan", "sparse")]
    for steps in range(1, 40):  # d = 0.5 / steps puts p on the edge after that many frames
        variables["params"]["gate_bias"] = np.float32(-np.log(2 * steps - 1))
        np.testing.assert_array_equal(*(run(variables, x).updates for run in runs))


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_sparse_compiles_when_its_arguments_are_constants_or_its_results_unused(cell):
    rnn = SkipRNN(4, cell, gate_bias=-0.5)
    variables, x, lengths = problem(rnn, 10)

    def results(rnn):
        return [
            jax.jit(lambda: rnn.apply(variables, x, lengths).updates)(),
            jax.jit(jax.grad(lambda x: rnn.apply(variables, x).carry.probability.sum()))(x),
            jax.jit(lambda: jax.grad(lambda v: rnn.apply(v, x).updates.sum())(variables)["params"]["gate_bias"])(),
        ]

    for got, expected in zip(*(results(rnn.clone(engine=name)) for name in ("sparse", "scan")), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-6)


def test_sparse_works_under_vmap():
    rnn = SkipRNN(8, gate_bias=-0.5, engine="sparse")
    variables, x, lengths = problem(rnn, 20)
    members = [variables, jax.tree.map(lambda a: 1.3 * a, variables)]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *members)
    packed = jax.vmap(differentiated(rnn), (0, None, None, None))(stacked, x, None, lengths)
    for i, member in enumerate(members):
        alone = differentiated(rnn.clone(engine="scan"))(member, x, None, lengths)
        assert_same(jax.tree.map(lambda a, i=i: a[i], packed), alone)


def test_scans_straight_through_gradient_equals_float64_differences():
    """A surrogate in which u moves with p, about the decisions that were made, has that gradient exactly."""
    rnn = SkipRNN(3, gate_bias=-0.7, engine="scan")
    variables, x, _ = problem(rnn, 12, batch=1)
    params = {name: np.float64(value) for name, value in variables["params"].items()}

    def surrogate(w, offsets=None):
        (c, h), p, loss, found = w["initial_state"][0], 1.0, 0.0, []
        for t, frame in enumerate(x[0]):
            found.append((p > 0.5) - p)
            u = p + (offsets or found)[t]
            i, f, g, o = np.split(frame @ w["input_kernel_0"] + w["input_bias_0"] + h @ w["state_kernel_0"], 4)
            new_c = c / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
            c, h = u * new_c + (1 - u) * c, u * np.tanh(new_c) / (1 + np.exp(-o)) + (1 - u) * h
            d = 1 / (1 + np.exp(-c @ w["gate_kernel"][:, 0] - w["gate_bias"]))
            p = u * d + (1 - u) * (p + min(d, 1 - p))
            loss += h.sum() + 0.1 * u
        return loss, found

    def loss(variables):
        out = rnn.apply(variables, x)
        return out.outputs.sum() + 0.1 * out.updates.sum()

    offsets, gradients = surrogate(params)[1], jax.grad(loss)(variables)["params"]
    for name, value in params.items():
        direction = np.random.default_rng(2).normal(size=np.shape(value))
        up, down = (surrogate(params | {name: value + step * direction}, offsets)[0] for step in (1e-6, -1e-6))
        assert np.sum(np.array(gradients[name]) * direction) == pytest.approx((up - down) / 2e-6, rel=1e-3)
