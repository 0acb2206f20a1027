"""Work on every CPU core."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def thread_pool(workers: int | None = None, wait: bool = True) -> Iterator[ThreadPoolExecutor]:
    """Threads suffice, as openSMILE and XLA release the GIL. An error or Ctrl-C drops the work still queued."""
    pool = ThreadPoolExecutor(workers or core_count())
    try:
        yield pool
    finally:
        pool.shutdown(wait, cancel_futures=True)
