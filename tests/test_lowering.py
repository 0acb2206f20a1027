"""Lowers the accelerators' programs without the hardware. Nothing here runs them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from skipemo.commands.timing import Case
from skipemo.nn.engines import resolve_engine
from skipemo.nn.engines.fused import support
from skipemo.training.trainer import Knobs


def lowered(platform, function, *arguments):
    return jax.jit(function).trace(*arguments).lower(lowering_platforms=(platform,)).as_text()


def shapes_of_member(case, trainer):
    return jax.eval_shape(lambda: trainer.init(0, Knobs(), np.ones(case.batch, bool), case.features))


@pytest.fixture
def hopper(monkeypatch):
    monkeypatch.setattr(support, "gpu_generation", lambda: support.HOPPER)
    if reason := support.obstacle():
        pytest.skip(f"the fused engine {reason}")


@pytest.fixture
def tpu(monkeypatch):
    """Code that asks for the backend takes the path that it would take on a TPU."""
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    monkeypatch.setattr(support, "gpu_generation", lambda: None)
    jax.clear_caches()  # no trace may pass between the two paths
    yield
    jax.clear_caches()


@pytest.mark.parametrize(
    ("case", "cell", "runs"),
    [(Case(), "lstm", 40), (Case(hidden=128), "lstm", 0), (Case(frames=5, batch=1, hidden=100), "gru", 0)],
    ids=["packed", "wide", "short"],
)
def test_both_fused_kernels_lower_for_cuda(hopper, case, cell, runs):
    """Mosaic checks the layouts and the budget of shared memory as it lowers."""
    trainer = case.trainer(cell, "fused")
    step, member = trainer.step, shapes_of_member(case, trainer)
    if runs:
        step = jax.vmap(step, (0, None))
        member = jax.tree.map(lambda a: jax.ShapeDtypeStruct((runs, *a.shape), a.dtype), member)
    text = lowered("cuda", step, member, case.data())
    assert text.count("custom_call @mosaic_gpu") == 2


def test_the_skip_rnns_train_step_lowers_for_tpu(tpu):
    case = Case(frames=20)
    text = lowered("tpu", case.trainer().step, shapes_of_member(case, case.trainer()), case.data())
    assert resolve_engine("auto") == "scan"
    assert "stablehlo.while" in text
    assert "xla_cpu" not in text


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("extractor", ["conv1d", "conv"])
def test_msdas_train_step_lowers_for_tpu(tpu, extractor, precision):
    from msda.commands.config import TrainConfig
    from msda.methods.network.trainer import Examples, Trainer
    from msda.nn.wiring import NETWORKS

    config = TrainConfig.create(preset="paper", extractor=extractor, channels=4, batch_size=2, precision=precision)
    trainer, batch = (
        Trainer.of(NETWORKS["msda"], config, classes=4),
        Examples(jnp.ones((4, 6, 64)), jnp.eye(4), jnp.ones(4)),
    )
    text = lowered("tpu", trainer.step, jax.eval_shape(trainer.init, 0, batch.clips), batch, 0.5)
    assert ("stablehlo.convolution" in text) == (extractor == "conv")
    assert ("xbf16>" in text) == (precision == "bfloat16")
