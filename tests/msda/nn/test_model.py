import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.test_util import check_grads

from common.errors import UserError
from msda import MSDA, TrainConfig, adaptation_schedule, reverse_gradient
from msda.methods.network.trainer import Examples, Trainer, build_model
from msda.nn.extractors import Conv1DExtractor, SegmentLSTM, _lstm
from msda.nn.wiring import NETWORKS, SCALES

KEY = jax.random.key(0)


def test_reversal_is_the_identity_with_a_negated_gradient():
    x = jnp.array([1.0, -2.0])
    assert reverse_gradient(x, 0.3).tolist() == [1, -2]
    gradient = jax.jit(jax.grad(lambda x, scale: (reverse_gradient(x, scale) ** 2).sum(), (0, 1)))(x, 0.25)
    assert (gradient[0].tolist(), gradient[1]) == ([-0.5, 1], 0)


def test_the_schedule_is_tanh_of_half_gamma_p():
    progress = np.linspace(0, 1, 11)
    np.testing.assert_allclose(adaptation_schedule(progress), np.tanh(5 * progress), atol=1e-6)
    assert adaptation_schedule(1, gamma=np.log(3)) == pytest.approx(0.5)


@pytest.mark.parametrize("given", [{}, {"extractor": "conv"}])
def test_the_paper_presets_shapes_are_the_papers(given):
    model = build_model(NETWORKS["msda"], TrainConfig(preset="paper", **given), classes=4)
    outputs, variables = jax.eval_shape(model.init_with_output, KEY, np.zeros((2, 6, 1582)))
    params = jax.tree.map(lambda a: a.shape, variables["params"])
    for name, size in {"global": 5, "hybrid": 10}.items():
        if given:
            assert [params[name][f"kernel_{i}"] for i in (0, 1)] == [(size, size, 1, 128), (3, 3, 128, 128)]
        else:
            assert [params[name][f"Dense_{i}"]["kernel"] for i in (0, 1)] == [(size * 113, 128), (3 * 128, 128)]
    for lstm in (params["local"]["forward"], params["local"]["backward"]):
        assert lstm["input"]["kernel"] == lstm["state"] == (1582, 4 * 1582)
    heads = {
        "classifier": (128, 4),
        "global_discriminator": (128, 2),
        "local_discriminator": (1582, 2),
        "hybrid_discriminator": (128, 2),
    }
    for name, (inputs, classes) in heads.items():
        assert [params[name][f"Dense_{i}"]["kernel"] for i in range(3)] == [(inputs, 128), (128, 64), (64, classes)]
    assert outputs.attention.shape == (2, 5)
    assert round(sum(a.size for a in jax.tree.leaves(variables["params"])) / 1e5) == 407


PARTS = {
    "dann": {"global", "global_discriminator"},
    "local_d": {"local", "local_discriminator"},
    "hybrid_d": {"local", "hybrid", "hybrid_discriminator"},
    "hybrid_no_d": {"local", "hybrid"},
    "msda": {*SCALES, *(f"{scale}_discriminator" for scale in SCALES)},
}


@pytest.mark.parametrize("method", NETWORKS)
def test_each_method_has_the_parts_that_the_paper_gives_it(method):
    model = build_model(NETWORKS[method], TrainConfig(preset="paper"), classes=4)
    params = jax.eval_shape(model.init, KEY, np.zeros((2, 6, 1582)))["params"]
    assert params.keys() == PARTS[method.removesuffix("_lambda0")] | {"classifier"}
    assert params["classifier"]["Dense_0"]["kernel"].shape[0] == (1582 if method == "local_d" else 128)


@pytest.mark.parametrize("reverse", [False, True])
def test_the_segment_lstm_equals_flaxs(reverse):
    x, ours = jax.random.normal(KEY, (2, 5, 3)), SegmentLSTM(4, reverse)
    variables = ours.init(KEY, x)
    params, cell = variables["params"], {}
    for i, gate in enumerate("ifgo"):
        block = slice(4 * i, 4 * i + 4)
        cell[f"i{gate}"] = {"kernel": params["input"]["kernel"][:, block]}
        cell[f"h{gate}"] = {"kernel": params["state"][:, block], "bias": jnp.full(4, float(gate == "f"))}
    theirs = nn.RNN(nn.LSTMCell(4), reverse=reverse, keep_order=True).apply({"params": {"cell": cell}}, x)
    np.testing.assert_allclose(ours.apply(variables, x), theirs, atol=1e-6)


def test_reversal_scales_the_encoders_domain_gradient_and_spares_the_discriminators(monkeypatch):
    model, x = MSDA(extractor="dense", channels=4, local_units=3), jax.random.normal(KEY, (6, 3, 20))
    variables = jax.jit(model.init)(KEY, x)

    def domain_loss(params):
        logits = model.apply(variables | {"params": params}, x, 0.3).domain
        return sum(optax.softmax_cross_entropy_with_integer_labels(logits[s], jnp.arange(6) // 3).sum() for s in SCALES)

    reversed_ = jax.jit(jax.grad(domain_loss))(variables["params"])
    monkeypatch.setattr("msda.nn.model.reverse_gradient", lambda x, scale: x)
    plain = jax.jit(jax.grad(domain_loss))(variables["params"])
    for name in plain.keys() - {"classifier"}:
        got, expected = (np.concatenate([a.ravel() for a in jax.tree.leaves(g[name])]) for g in (reversed_, plain))
        assert np.abs(expected).max() > 1e-3
        np.testing.assert_allclose(got, (1 if "discriminator" in name else -0.3) * expected, atol=1e-5)


@pytest.mark.slow
def test_the_paper_step_is_adadelta_on_the_summed_losses():
    trainer = Trainer.of(
        NETWORKS["msda"], TrainConfig(preset="paper", extractor="dense", channels=4, batch_size=4), classes=4
    )
    x = jax.random.normal(KEY, (8, 3, 10))
    batch, member = Examples(x, np.tile(np.eye(4), (2, 1)), np.repeat([1, 0], 4)), jax.jit(trainer.init)(0, x)
    moved, _ = jax.jit(trainer.step)(member, batch, np.tanh(0.5))

    def loss(params):
        variables, rngs = (
            {"params": params, "batch_stats": member.batch_stats},
            {"dropout": jax.random.split(member.key)[1]},
        )
        out, _ = trainer.model.apply(variables, x, np.tanh(0.5), True, rngs=rngs, mutable="batch_stats")
        terms = [(out.emotion[:4], np.arange(4)), *((out.domain[s], np.arange(8) // 4) for s in SCALES)]
        return -sum(jax.nn.log_softmax(logits)[np.arange(len(gold)), gold].mean() for logits, gold in terms)

    def adadelta(weight, gradient):
        gradient = np.float64(gradient) + 1e-5 * np.float64(weight)
        return np.float64(weight) - 0.01 * gradient * np.sqrt(1e-6 / (0.1 * gradient**2 + 1e-6))

    expected = jax.tree.map(adadelta, member.params, jax.jit(jax.grad(loss))(member.params))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=3e-7), moved.params, expected)


@pytest.mark.parametrize(("vectors", "size"), [(1, 5), (2, 10)])
def test_the_strides_pass_over_no_feature(vectors, size):
    layer, x = Conv1DExtractor(32, 0.0, size), jax.random.normal(KEY, (8, vectors, 30))
    variables = jax.jit(layer.init, static_argnums=2)(KEY, x, False)
    assert jax.jit(jax.grad(lambda x: layer.apply(variables, x, False).sum()))(x).any(axis=0).all()


@pytest.mark.parametrize("extractor", ["conv1d", "dense"])
def test_apart_the_classifier_trains_on_the_sources_statistics_and_keeps_the_targets(extractor):
    model = MSDA(extractor=extractor, channels=4, dropout=0, reads="global", discriminators=("global",))
    source, target = jax.random.normal(KEY, (2, 6, 1, 20)) + jnp.array([0, 3])[:, None, None, None]
    variables = jax.jit(model.init)(KEY, source)

    def run(model, x):
        return jax.jit(lambda: model.apply(variables, x, 0.0, True, mutable="batch_stats"))()

    both, kept = run(model.clone(apart=True), jnp.concatenate([source, target]))
    (first, _), (second, targets) = run(model, source), run(model, target)
    np.testing.assert_allclose(both.emotion, jnp.concatenate([first.emotion, second.emotion]), atol=1e-3)
    for part in ("global", "classifier"):
        pair = (stats["batch_stats"][part] for stats in (kept, targets))
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), *pair)


def test_the_lstms_own_gradient_equals_finite_differences():
    inputs, kernel = jax.random.normal(KEY, (4, 2, 12)), jax.random.normal(jax.random.key(1), (3, 12))
    check_grads(
        lambda *a: _lstm(*a, "float32"), (inputs, kernel), order=1, modes=["rev"], eps=1e-2, atol=2e-3, rtol=2e-3
    )


@pytest.mark.parametrize(
    "given", [{"extractor": "Conv"}, {"precision": "fp16"}, {"reads": "all"}, {"discriminators": "local"}]
)
def test_an_unknown_choice_is_refused(given):
    with pytest.raises(UserError, match=f"{next(iter(given))} has the unknown value"):
        MSDA(**given)
