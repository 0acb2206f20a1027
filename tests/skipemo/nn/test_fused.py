"""The fused engine against `scan`. Its kernels run on a GPU if there is one, and always on a `lax.scan` twin."""

import subprocess
import sys
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.custom_batching import sequential_vmap
from jax.experimental.pallas import run_state

from common.errors import UserError
from skipemo import Carry, SkipRNN
from skipemo.nn.cells import CELLS
from skipemo.nn.engines import ENGINES, resolve_engine
from skipemo.nn.engines.fused import fused, support
from skipemo.nn.engines.fused.machine import BOARD, WIDTHS, Machine
from skipemo.nn.gate import bias_for_period
from tests.skipemo.nn.test_engines import BIAS_FOR_RATE, assert_same, differentiated, problem


def launch_in_turn(kernel, units, shared, own, shapes):
    """One thread, and all frames in one chunk."""

    def write(ref, value):
        ref[...] = value

    def run(refs):
        board, *arguments = refs
        machine = Machine(
            scan_frames,
            read=lambda ref: ref[...],
            write=write,
            hold=lambda ref: lambda: list(ref[...]),
            in_every_row=lambda ref: ref[...][None],
            total=lambda ref: ref[...].sum(),
            board=board,
            barrier=lambda: None,
        )
        kernel(machine, *arguments)

    @sequential_vmap
    def one(shared, own):
        unwritten = jax.tree.map(lambda a: jnp.full(a.shape[1:], jnp.nan), shapes)
        return run_state(run)((jnp.full((2, BOARD, units), jnp.nan), shared, own, unwritten))[-1]

    return lax.map(partial(one, shared), own)


def scan_frames(step, state, inputs, outputs, reverse):
    def frame(state, t):
        return step(*jax.tree.map(lambda ref: ref.at[t], (inputs, outputs)), state), None

    return lax.scan(frame, state, jnp.arange(jax.tree.leaves(inputs)[0].shape[0]), reverse=reverse)[0]


@pytest.fixture
def pretend_hopper(monkeypatch):
    monkeypatch.setattr(support, "gpu_generation", lambda: support.HOPPER)


@pytest.fixture(params=["twin", "hardware"])
def same(request, monkeypatch):
    """Runs `fused` on one machine, and compares within that machine's error: a GPU's tanh promises only 11 bits."""
    if request.param == "twin":
        request.getfixturevalue("pretend_hopper")
        monkeypatch.setitem(ENGINES, "fused", partial(fused, launch=launch_in_turn))
    elif reason := support.obstacle():
        pytest.skip(f"the fused engine {reason}")
    with jax.default_matmul_precision("highest"):
        yield partial(assert_same, share=1e-4 if request.param == "twin" else 1e-3)


def fused_and_scan(hidden, **options):
    return [SkipRNN(hidden, engine=engine, **options) for engine in ("fused", "scan")]


def some_carry(hidden, probabilities, cell="lstm"):
    state = np.random.default_rng(3).uniform(-1, 1, (CELLS[cell].state_arrays, len(probabilities), hidden))
    return Carry((tuple(np.float32(state)),), np.float32(probabilities))


@pytest.mark.parametrize(("cell", "hidden"), [("lstm", 7), ("gru", 70)])
def test_fused_equals_scan_with_a_drive(same, cell, hidden):
    rnns = fused_and_scan(hidden, cell=cell, gate_bias=-2.0)
    variables, x, lengths = problem(rnns[1], 40)
    same(*(differentiated(rnn, driven=True)(variables, x, None, lengths) for rnn in rnns))


@pytest.mark.parametrize(("cell", "hidden", "frames"), [("lstm", 64, 130), ("gru", 7, 32), ("lstm", 128, 47)])
def test_fused_equals_scan_at_every_update_rate(same, cell, hidden, frames):
    rnns = fused_and_scan(hidden, cell=cell)
    variables, x, lengths = problem(rnns[1], frames)
    x[np.arange(frames) >= lengths[:, None]] = np.nan
    (tested, expected), rates = map(differentiated, rnns), []
    for bias in BIAS_FOR_RATE.values():
        variables["params"]["gate_bias"] = np.float32(bias)
        result = tested(variables, x, None, lengths)
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(result))
        same(result, expected(variables, x, None, lengths))
        rates.append(result[1].updates[0].mean())
    assert rates[0] < 0.17
    assert rates[-1] == pytest.approx(1)


@pytest.mark.parametrize(("cell", "biases"), [("lstm", (-1.5, 1.0)), ("gru", ())])  # at 1.0, min(d, 1 - p) binds
def test_fused_equals_scan_from_a_carry(same, cell, biases):
    rnns = fused_and_scan(20, cell=cell, skip=bool(biases))
    variables, x, lengths = problem(rnns[1], 40)
    tested, expected = map(differentiated, rnns)
    for change in [{"gate_bias": np.float32(bias)} for bias in biases] or [{}]:
        arguments = {"params": variables["params"] | change}, x, some_carry(20, [0.1, 0.45, 0.9, 0.3], cell), lengths
        same(tested(*arguments), expected(*arguments))


def test_packed_runs_each_have_their_own_weights(same):
    rnns = fused_and_scan(8, gate_bias=-0.5)
    variables, x, lengths = problem(rnns[1], 70)
    stacked = jax.tree.map(lambda a: np.stack([a, 1.3 * a, -a]), variables)
    same(*(jax.vmap(differentiated(rnn), (0, None, None, None))(stacked, x, None, lengths) for rnn in rnns))


@pytest.mark.parametrize("same", ["hardware"], indirect=True)
@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("hidden", WIDTHS)
def test_more_sequences_than_multiprocessors_at_avecs_length(same, cell, hidden):
    rnns = fused_and_scan(hidden, cell=cell, gate_bias=bias_for_period(2))
    variables, x, _ = problem(rnns[1], 1756, features=88, batch=140)
    variables["params"]["gate_kernel"] *= 0.05  # keeps p away from 0.5, where rounding decides
    tested, expected = (partial(differentiated(rnn), variables, x, None, 1756 - 12 * np.arange(140)) for rnn in rnns)
    first = tested()
    same(first, expected())
    for _ in range(5):  # a missing barrier would show as a result that varies
        jax.tree.map(np.testing.assert_array_equal, tested()[1], first[1])


@pytest.mark.slow
def test_the_real_kernels_in_pallass_interpreter(pretend_hopper):
    """Adds the grid, the chunks and their copies to what the twin checks. It has no threads or layouts either."""
    if jax.default_backend() != "cpu":
        pytest.skip("needs Pallas's GPU interpreter, on a CPU")
    from jax._src.pallas.mosaic_gpu.interpret import params

    rnns = fused_and_scan(20, gate_bias=-1.0)
    variables, x, lengths = problem(rnns[1], 40, batch=2)  # three chunks, so that a buffer is used again
    arguments = variables, x, some_carry(20, [0.3, 0.9]), lengths
    with params.force_gpu_interpret_mode(params.InterpretGPUParams(inline_mgpu="ignore")):
        result = jax.block_until_ready(differentiated(rnns[0])(*arguments))
    assert_same(result, differentiated(rnns[1])(*arguments))


@pytest.mark.parametrize("generation", [None, "8.0"])
def test_fused_is_refused_without_a_hopper_gpu(monkeypatch, generation):
    monkeypatch.setattr(support, "gpu_generation", lambda: generation)
    with pytest.raises(UserError, match=r"needs an NVIDIA Hopper GPU.*engine to auto"):
        resolve_engine("fused")


@pytest.mark.parametrize(
    ("options", "dtype", "message"),
    [
        ({"cell": nn.LSTMCell(3)}, np.float32, "on the scan engine"),
        ({"layers": 2}, np.float32, "one layer, not 2"),
        ({"hidden": 129}, np.float32, "at most 128 units, not 129"),
        ({}, np.float64, "float32, not float64"),
    ],
)
def test_a_model_that_fused_cannot_run_is_refused(pretend_hopper, options, dtype, message):
    with jax.enable_x64(dtype == np.float64), pytest.raises(UserError, match=message):
        SkipRNN(engine="fused", **options).init(jax.random.key(0), np.ones((1, 2, 3), dtype))


def test_auto_takes_fused_only_where_it_has_passed(pretend_hopper, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(support, "PASSED_ON_HARDWARE", set())
    assert resolve_engine("auto") == "scan"
    support.PASSED_ON_HARDWARE.add((support.HOPPER, "lstm"))
    assert resolve_engine("auto") == "fused"
    assert {resolve_engine("auto", **model) for model in ({"cell": "gru"}, {"hidden": 129}, {"layers": 2})} == {"scan"}


def test_pallas_is_not_imported_until_a_kernel_is_needed():
    code = "import sys, skipemo.nn.rnn; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "skipemo.nn.engines.fused" in loaded
    assert "jax.experimental.pallas" not in loaded
