"""The last step of training a gate that reads the input: its bias is set so that it keeps the rate asked for."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from skipemo.nn.gate import binarize, next_probability
from skipemo.nn.regressor import drive_of
from skipemo.training.sampling import Tape

_WIDEST_MOVE, _HALVINGS = 8.0, 24  # early in the warm-up, the whole drive is under 0.001


def bias_for_rate(params: Any, tape: Tape, rate: Float[ArrayLike, ""]) -> Float[Array, ""]:
    """The bias at which the gate updates on a share `rate` of the tape, found by bisection.

    Such a gate does not read the state, so no cell has to run.
    """
    steps, width = tape.x.shape
    # Context1 is too large to build, but the drive is linear: add up each neighbour's part of it.
    parts = drive_of(tape.x, params["drive_kernel"].reshape(-1, width).T)
    drive = sum(jnp.roll(part, len(parts.T) // 2 - i) for i, part in enumerate(parts.T))
    recorded = jnp.arange(steps) < tape.lengths.sum()

    def step(p: Array, logit: Array) -> tuple[Array, Array]:
        return next_probability(u := binarize(p), p, logit), u

    def halve(i: Array, bias: Array) -> Array:
        updates = jax.lax.scan(step, jnp.ones_like(bias), bias + drive)[1]
        return bias + jnp.where(updates.mean(where=recorded) < rate, 1, -1) * _WIDEST_MOVE / 2.0 ** (i + 1)

    return jax.lax.fori_loop(0, _HALVINGS, halve, params["rnn"]["gate_bias"])
