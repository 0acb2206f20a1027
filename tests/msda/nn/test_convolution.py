import jax
import jax.numpy as jnp
import numpy as np
import pytest

from msda import TrainConfig
from msda.methods.network.trainer import Examples, Trainer
from msda.nn.convolution import ConvExtractor
from msda.nn.products import matmul
from msda.nn.wiring import NETWORKS


def random_like(shapes, deviation=0.5):
    """Batch norm's scales get both signs."""
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda a: rng.normal(0, deviation, a.shape).astype(np.float32), shapes)


def assert_close(ours, theirs, tolerance):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=tolerance * np.abs(b).max() + 1e-5), ours, theirs)


@pytest.mark.parametrize(("size", "rows", "columns"), [(10, 28, 17), (5, 14, 13), (10, 12, 12)])
def test_the_form_for_cpus_equals_the_definition(size, rows, columns):
    layer, image = ConvExtractor(6, 0.0, size), np.random.default_rng(1).normal(0.5, 1, (3, rows, columns))
    variables = random_like(jax.eval_shape(lambda: layer.init(jax.random.key(0), jnp.zeros((1, 1, 9)), False)))

    def results(form):
        def loss(params, image):
            pooled, changed = layer.apply(
                variables | {"params": params}, image, True, method=form, mutable="batch_stats"
            )
            stats = jax.tree.map(jnp.abs, changed)
            return jnp.sin(pooled).sum(), (pooled, changed, layer.apply(variables | stats, image, False, method=form))

        return jax.jit(jax.grad(loss, (0, 1), has_aux=True))(variables["params"], image)

    assert_close(results("in_blocks"), results("plain"), 1e-4)


def test_bfloat16_rounds_what_goes_into_each_product_and_nothing_else():
    a, b, gradient = random_like([np.empty(shape) for shape in [(2, 3, 40), (2, 40, 5), (2, 3, 5)]])
    value, pull_back = jax.vjp(lambda a, b: matmul(a, b, "bfloat16"), a, b)
    a16, b16, gradient16 = (np.float64(x.astype(jnp.bfloat16)) for x in (a, b, gradient))
    assert_close((value, *pull_back(gradient)), (a16 @ b16, gradient16 @ b16.mT, a16.mT @ gradient16), 1e-6)
    assert np.abs(value - a @ b).max() > 1e-4


@pytest.mark.parametrize(
    "given", [{"extractor": "conv", "norm_apart": False}, {"local_units": 6}], ids=["square kernels", "the preset's"]
)
def test_loss_and_gradients_equal_those_of_the_benchmarks_pytorch_network(given):
    torch = pytest.importorskip("torch")
    from benchmarks.msda_peers import twin_of, twins

    settings = TrainConfig(preset="paper", channels=5, dropout=0, batch_size=4, **given)
    trainer = Trainer.of(NETWORKS["msda"], settings, classes=4)
    x = np.random.default_rng(1).standard_normal((8, 4, 14 * 13), np.float32)
    member = random_like(jax.eval_shape(trainer.init, 0, x), 0.1)
    batch = Examples(x, np.tile(np.eye(4), (2, 1)), np.repeat([1.0, 0.0], 4))
    (loss, _), gradients = jax.jit(jax.value_and_grad(trainer.objective, has_aux=True))(
        member.params, member.batch_stats, batch, 0.3, jax.random.key(0)
    )
    for hoisted in (False, True):
        network = twin_of(trainer.model, member.params, x.shape[-1], hoisted).double()
        their_loss = network(torch.tensor(x).double(), torch.arange(4), 0.3)
        their_loss.backward()
        pairs = list(twins(network, jax.device_get(gradients)))
        assert len(pairs) == len(jax.tree.leaves(gradients)) == sum(p.requires_grad for p in network.parameters())
        assert loss == pytest.approx(their_loss.item(), rel=1e-5)
        assert_close([ours for _, ours in pairs], [theirs.grad.numpy() for theirs, _ in pairs], 1e-3)
