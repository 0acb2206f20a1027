"""A synthetic workload with a fixed update rate, and honest ways to time it."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from common.numerics.compiling import compiled
from skipemo.nn.gate import bias_for_period
from skipemo.nn.regressor import Regressor
from skipemo.nn.rnn import SkipRNN
from skipemo.training.sampling import Batch
from skipemo.training.trainer import Knobs, Member, Trainer


class Case(NamedTuple):
    """The defaults are AVEC 2017's size and the paper's model."""

    frames: int = 1756
    batch: int = 3
    hidden: int = 64
    features: int = 88
    update_rate: float = 0.5

    def data(self) -> Batch:
        rng = np.random.default_rng(0)
        x = rng.standard_normal((self.batch, self.frames, self.features), np.float32)
        return jax.device_put(Batch(x, x[..., :1], np.full(self.batch, self.frames, np.int32)))  # type: ignore[arg-type]

    def trainer(self, cell: str = "lstm", engine: str = "auto", unroll: int = 1, layers: int = 1) -> Trainer:
        return Trainer(Regressor(SkipRNN(self.hidden, cell, engine=engine, layers=layers, unroll=unroll)), self.frames)

    def member(self, cell: str = "lstm", layers: int = 1) -> Member:
        """A model whose gate updates on every n-th frame, with n the nearest to `1 / update_rate`."""
        knobs = Knobs(gate_bias=bias_for_period(round(1 / self.update_rate)))
        init = compiled(self.trainer(cell, layers=layers).init, static_argnames="width")
        member = init(0, knobs, np.ones(self.batch, bool), width=self.features)
        member.params["rnn"]["gate_kernel"] *= 0
        return member


def seconds_of(call: Callable[[], Any], at_least: float, repeats: int = 3) -> list[float]:
    """Times `call` to completion, after a warm-up, for `at_least` seconds and `repeats` times."""
    jax.block_until_ready(call())
    times: list[float] = []
    while len(times) < repeats or sum(times) < at_least:
        start = time.perf_counter()
        jax.block_until_ready(call())
        times.append(time.perf_counter() - start)
    return times
