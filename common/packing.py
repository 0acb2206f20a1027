"""Trains many small models of one shape with one compiled program."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import cache
from operator import itemgetter
from typing import Any, Protocol, TypeVar

import jax
import numpy as np

from common.cores import core_count, thread_pool

Member = TypeVar("Member")


class Trainer(Protocol):
    """Frozen, so that equal trainers share one compiled program."""

    def epoch(self, member: Any, data: Any, /) -> tuple[Any, Any]: ...


def stack(members: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *members)


def unstack(packed: Any) -> list[Any]:
    packed = jax.device_get(packed)
    return [jax.tree.map(itemgetter(i), packed) for i in range(len(jax.tree.leaves(packed)[0]))]


def train_packed(
    trainer: Trainer,
    members: Sequence[Member],
    data: Any,
    epochs: int,
    on_epoch: Callable[[int, Any], None],
    together: bool | None = None,
) -> list[Member]:
    """Applies the pure `trainer.epoch(member, data) -> (member, info)` to each member, `epochs` times.

    Each member has its own weights, keys and settings; all share `data`. `on_epoch(index, info)` hears of every epoch
    of every member. On an accelerator the members run `together`, under `vmap`. On a CPU that would waste the skips, so
    the cores take turns at single members instead.
    """
    data = jax.device_put(data)
    if together is None:
        together = jax.default_backend() != "cpu" and len(members) > 1
    if not together:
        return _take_turns(trainer, jax.device_put(list(members)), data, epochs, on_epoch)
    packed, packed_epoch = stack(members), compiled(_packed_epoch, static_argnums=0)
    for _ in range(epochs):
        packed, infos = packed_epoch(trainer, packed, data)
        for index, info in enumerate(unstack(infos)):
            on_epoch(index, info)
    return unstack(packed)


@cache
def compiled(function: Callable, **options: Any) -> Any:
    """`jax.jit`, with the widest vectors on a CPU that has them."""
    wide = {"xla_cpu_prefer_vector_width": 512} if jax.default_backend() == "cpu" else None
    return jax.jit(function, compiler_options=wide, **options)


def _packed_epoch(trainer: Trainer, packed: Any, data: Any) -> tuple[Any, Any]:
    return jax.vmap(trainer.epoch, in_axes=(0, None))(packed, data)


def _take_turns(trainer: Trainer, members: list[Member], data: Any, epochs: int, on_epoch: Callable) -> list[Member]:
    """Queues one epoch at a time, so that five members keep two cores busy to the end."""
    program = compiled(type(trainer).epoch, static_argnums=0).lower(trainer, members[0], data).compile()

    def turn(member: Member) -> tuple[Member, Any]:
        member, info = program(member, data)
        return member, jax.device_get(info)

    with thread_pool(min(core_count(), len(members))) as pool:
        running: dict[Future, tuple[int, int]] = {pool.submit(turn, m): (i, 1) for i, m in enumerate(members)}
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                index, done = running.pop(future)
                members[index], info = future.result()
                if done < epochs:
                    running[pool.submit(turn, members[index])] = index, done + 1
                on_epoch(index, info)
    return jax.device_get(members)
