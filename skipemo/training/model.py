"""The network that some settings describe, and its predictions for a recording of any length."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array, Bool, Float

from common.numerics.compiling import compiled
from skipemo.corpora.recording import Recording
from skipemo.inputs.centring import RunningCentring
from skipemo.inputs.context import stack_neighbours
from skipemo.inputs.frontend import Frontend, Steps
from skipemo.nn.controls import planned_updates
from skipemo.nn.gate import Carry
from skipemo.nn.names import CONTROLS, gate_of, plain_cell
from skipemo.nn.regressor import Regressor
from skipemo.nn.rnn import SkipRNN, first_carry
from skipemo.training.settings import TrainingSettings

Past = tuple[Carry, RunningCentring]
_CHUNK_NUMBERS = 2**16  # recordings of every length, and blocks of every window, go through one compiled program


def build_model(settings: TrainingSettings, targets: int = 1, cell: nn.RNNCellBase | None = None) -> Regressor:
    """A user's own `cell` brings its size, and runs on scan."""
    gate = gate_of(settings.cell)
    built_in = {"hidden": settings.hidden, "engine": settings.engine, "layers": settings.layers}
    options: dict[str, Any] = built_in | {"cell": plain_cell(settings.cell)} if cell is None else {"cell": cell}
    noise = settings.dropout, settings.input_dropout, settings.offset_noise
    rnn, control = SkipRNN(**options, skip=gate == "skip"), gate if gate in CONTROLS else None
    return Regressor(rnn, targets, control, *noise, reads_input=rnn.skip and settings.gate_reads == "input")


def run_in_chunks(
    model: Regressor, frontend: Frontend, params: Any, steps: Steps, rate: float, seed: int
) -> tuple[Float[np.ndarray, "steps targets"], Float[np.ndarray, " steps"]]:
    """One model's predictions and updates for one recording. `rate` and `seed` make a control's plan."""
    inputs, guesses = steps
    run = compiled(_run_centred_chunk if frontend.centres_as_it_goes else _run_chunk, static_argnames="model")
    size = np.clip(_CHUNK_NUMBERS // frontend.width, 64, 256)
    plan = plan_of(model.control, rate, seed, len(inputs) + size) if model.control else None
    carry: Any
    carry, chunks = first_carry(params["rnn"]["initial_state"], 1) if isinstance(model.rnn.cell, str) else None, []
    carry = (carry, frontend.running) if frontend.centres_as_it_goes else carry
    for start in range(0, len(inputs), size):
        x = stack_neighbours(inputs, np.arange(start, start + size), frontend.stack, len(inputs))[None]
        part = None if plan is None else plan[:, start : start + size]
        *chunk, carry = run(model, params, x, np.array([len(inputs) - start], np.int32), carry, part)
        chunks.append(jax.device_get(chunk))
    values, updates = (np.concatenate(parts, axis=1)[0, : len(inputs)] for parts in zip(*chunks, strict=True))
    if frontend.linear and guesses is not None:
        last_update = np.maximum.accumulate(np.where(updates, np.arange(len(updates)), 0))
        values = frontend.linear.mixed(values, guesses[last_update])
    return values, updates


def plan_of(control: str, rate: float, seed: int, steps: int) -> Bool[np.ndarray, "1 steps"]:
    """Where a control updates when it predicts. A longer plan begins as a shorter one does."""
    return planned_updates(control, rate, np.random.default_rng(seed).random((1, steps)))


def _run_chunk(model: Regressor, params: Any, x: Array, lengths: Array | None, carry: Carry, plan: Array | None) -> Any:
    return model.apply({"params": params}, x, lengths, carry, None, plan)


def _run_centred_chunk(model: Regressor, params: Any, x: Array, _: Array, past: Past, plan: Array | None) -> Any:
    """A step at a time, since what the gate reads makes the mean that centres the next step."""

    def step(past: Past, inputs: Any) -> Any:
        return run_step(model, params, past, *inputs)

    past, news = jax.lax.scan(step, past, (x[0], None if plan is None else plan.T[..., None]))
    return news[0][None], news[1][None], past


def run_step(
    model: Regressor, params: Any, past: Past, x: Float[Array, " width"], plan: Bool[Array, "1 1"] | None = None
) -> tuple[Past, tuple[Float[Array, " targets"], Float[Array, ""]]]:
    """One step of one recording: its prediction, and whether it updated."""
    carry, running = past
    model = model.clone(rnn=model.rnn.clone(engine="scan"))  # one step has nothing to skip over
    values, updates, carry = _run_chunk(model, params, running(x)[None, None], None, carry, plan)
    return (carry, running.after(x, updates[0, 0])), (values[0, 0], updates[0, 0])


def frame_predictions(
    model: Regressor, frontend: Frontend, recordings: Sequence[Recording], rate: float | None
) -> Callable[[Any, int], list[np.ndarray]]:
    """A function from weights and their seed to each recording's predictions, for use at every epoch."""
    steps = cache(lambda: [frontend.steps(recording.features) for recording in recordings])  # after the size check
    return lambda params, seed: [
        frontend.to_frames(run_in_chunks(model, frontend, params, own, rate or 1, seed)[0], len(recording.times))
        for own, recording in zip(steps(), recordings, strict=True)
    ]
