"""What the work says as it goes: messages and progress bars. Users' text is never read as markup."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic

from rich.console import Console
lazy from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from common.errors import spelled

_SECONDS_BETWEEN_LINES = 10
_console = ContextVar("console", default=Console(markup=False, highlight=False, emoji=False))  # noqa: B039


@contextmanager
def quiet() -> Iterator[None]:
    """Nothing is printed inside this block. A run's report still has all that was said about its data."""
    with _console.set(Console(quiet=True, force_terminal=False)):
        yield


def say(message: str) -> None:
    console = _console.get()  # whose encoding may be ASCII
    console.print(
        spelled(message).encode(console.encoding, "backslashreplace").decode(console.encoding), soft_wrap=True
    )


@contextmanager
def progress(description: str, total: int, logged: bool = False) -> Iterator[Callable[[float], None]]:
    """Yields a function that advances a bar. Outside a terminal, one that is `logged` is a line now and then."""
    console, columns = _console.get(), (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task, due = bar.add_task(description, total=total), 0.0

        def advance(done: float) -> None:
            nonlocal due
            bar.advance(task, done)
            if logged and not console.is_terminal and (monotonic() >= due or bar.finished):
                due = monotonic() + _SECONDS_BETWEEN_LINES
                say(f"{description}: {bar.tasks[0].completed:.0f} of {total} done.")

        yield advance
