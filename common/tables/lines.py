"""A table's file as lines of text, and the limits on its size."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from common.errors import UserError

MOST_BYTES = 16 * 10**9
MOST_COLUMNS = 50_000
MOST_ROWS = 10_000_000
MOST_CELLS = 10**9
_LONGEST_LINE = 100 * MOST_COLUMNS


def lines_of(path: Path) -> Iterator[str]:
    """Holds one line at a time, however large the file."""
    try:
        check_size(path, MOST_BYTES)
        with path.open(encoding="utf-8-sig") as file:
            for line in iter(partial(file.readline, _LONGEST_LINE), ""):
                if len(line) == _LONGEST_LINE:
                    raise UserError(
                        f"{path} has a line of over {_LONGEST_LINE:,} characters. "
                        f"Give each row a line, with at most {MOST_COLUMNS:,} columns."
                    )
                yield line.replace("\0", "")  # fixed-width exports pad with NUL
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except OSError as error:
        raise UserError(f"{path} cannot be opened: {error.strerror}. Check the path and its permissions.") from None


def check_size(path: Path, most_bytes: int) -> None:
    if (size := path.stat().st_size) > most_bytes:
        raise UserError(f"{path} holds {size / 1e9:.1f} GB, and the limit is {most_bytes / 1e9:g} GB. Split it.")
