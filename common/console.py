"""Messages, tables and progress bars. Users' text is never read as markup."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Column, Table

_console = Console(markup=False, highlight=False, emoji=False)
_unwrapped = Console(markup=False, highlight=False, emoji=False, width=1000)  # for logs and pipes


def say(message: str) -> None:
    _console.print(message, soft_wrap=True)


def cell_text(value: Any) -> str:
    if value is None or value != value:
        return ""
    return f"{value:.3f}" if isinstance(value, float) else str(value)


def show_table(title: str, rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> None:
    table = Table(*(Column(name, overflow="fold") for name in columns), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(cell_text(row[column]) for column in columns))
    say(title)
    (_console if _console.is_terminal else _unwrapped).print(table)


@contextmanager
def progress(description: str, total: int, logged: bool = False) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances a bar. Outside a terminal, each advance is a line if `logged`."""
    columns = *Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=_console, transient=True, disable=not _console.is_terminal) as bar:
        task = bar.add_task(description, total=total)

        def advance(done: int) -> None:
            bar.advance(task, done)
            if logged and not _console.is_terminal:
                say(f"{description}: {bar.tasks[0].completed:.0f} of {total} done.")

        yield advance
