"""The update gate: equations 2 to 5 of Huang, Liu and Tao (2021), for one sequence."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

# One tuple of arrays for each layer. The gate reads the top layer's first array; its last is the output.
State = tuple[Any, ...]
Drive = Float[Array, "batch time"] | None  # added to the gate's logit, so that it can read more than the state


class Gate(NamedTuple):
    kernel: Float[Array, " hidden"]
    bias: Float[Array, ""]


class Carry(NamedTuple):
    """All that the recurrence needs to continue: the state and the next frame's update probability."""

    state: State
    probability: Float[Array, "*batch"]


def is_due(p: Float[Array, "*shape"]) -> Bool[Array, "*shape"]:
    return p > 0.5


@jax.custom_vjp
def binarize(p: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """1 where `p > 0.5`, else 0. Its derivative is taken as 1 (the straight-through estimator)."""
    return jnp.asarray(is_due(p), jnp.result_type(p))


binarize.defvjp(lambda p: (binarize(p), None), lambda _, cotangent: (cotangent,))


def output_of(state: State) -> Float[Array, "... hidden"]:
    return state[-1][-1]


def gate_logit(gate: Gate, state: State, total: Callable[[Array], Array] = jnp.sum) -> Float[Array, ""]:
    return total(state[-1][0] * gate.kernel) + gate.bias


def driven(logit: Float[Array, "*shape"], drive: Float[Array, "*shape"] | None) -> Float[Array, "*shape"]:
    return logit if drive is None else logit + drive


def blend(u: Float[Array, "..."], candidate: State, state: State) -> State:
    # jnp.where would give the same values and no gradient to the gate.
    return jax.tree.map(lambda new, old: u * new + (1 - u) * old, candidate, state)


def next_probability(u: Float[ArrayLike, ""], p: Float[Array, ""], logit: Float[Array, ""]) -> Float[Array, ""]:
    d = jax.nn.sigmoid(logit)
    # jnp.minimum would split the gradient at the tie d = p = 0.5.
    return u * d + (1 - u) * (p + jnp.where(d <= 1 - p, d, 1 - p))


def wait_for_update(
    p: Float[Array, ""], logit_at: Callable[[Array], Array], frame: Int[Array, ""], end: Int[ArrayLike, ""]
) -> tuple[Float[Array, ""], Int[Array, ""]]:
    """`p` and the frame at the next update from `frame` on, or at `end`.

    Accumulating as `skip_step` does, not a closed form, keeps every engine's decisions the same.
    """
    return jax.lax.while_loop(
        lambda at: ~is_due(at[0]) & (at[1] < end),
        lambda at: (next_probability(0, at[0], logit_at(at[1])), at[1] + 1),
        (p, frame),
    )


def bias_for_period(frames: int) -> float:
    """The bias at which a gate without weights updates once in `frames`: one increment fewer stays below a half."""
    d = 0.5 / (frames - 0.6)
    return math.log(d / (1 - d)) if frames > 1 else 1.0


def skip_step(
    gate: Gate | None, carry: Carry, candidate: State, drive: Float[Array, ""] | None = None
) -> tuple[Carry, Float[Array, ""]]:
    """Takes or ignores the cell's `candidate` state. Returns the next carry and `u`.

        u[t]   = binarize(p[t])
        s[t]   = u[t] * candidate + (1 - u[t]) * s[t-1]
        d[t]   = sigmoid(w . s[t] + b + drive[t])
        p[t+1] = u[t] * d[t] + (1 - u[t]) * (p[t] + min(d[t], 1 - p[t]))

    The paper has no `drive`. A plain RNN has no gate and takes every candidate.
    """
    p = carry.probability
    if gate is None:
        return Carry(candidate, p), jnp.ones_like(p)
    u = binarize(p)
    state = blend(u, candidate, carry.state)
    return Carry(state, next_probability(u, p, driven(gate_logit(gate, state), drive))), u
