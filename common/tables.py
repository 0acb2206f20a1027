"""The one reader and the one writer of tables."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float

from common.errors import UserError
from common.files import replacing

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_SEPARATORS = ",;\t| "
_HEADER_SEARCH_LINES = 50
_MISSING = ("", "?", "na", "n/a", "#n/a", "nan", "-nan", "-nan(ind)", "null", "none")


def plain_name(name: str) -> str:
    """A column's name without case, blanks or punctuation: `Time (s)` gives `times`."""
    return re.sub(r"[\W_]+", "", name.casefold())


def find_column(table: pd.DataFrame, names: Sequence[str]) -> str | None:
    """The column that has the earliest of `names`, however it is spelled."""
    columns = {plain_name(column): column for column in reversed(table.columns)}
    return next((columns[plain_name(name)] for name in names if plain_name(name) in columns), None)


def read_table(path: Path, keys: Sequence[str], as_text: bool = False) -> pd.DataFrame:
    """Reads a table whose header has one of the columns `keys`. The index holds line numbers.

    That header shows the separator and where the table starts. Empty rows and unnamed columns are dropped.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    header_line, separator, names = _find_header(path, text, keys)
    if (
        repeated := [name for name in names if name and names.count(name) > 1][:1]
        if len(set(names)) < len(names)
        else []
    ):
        raise UserError(f"{path} has two columns named {repeated[0]!r}. Rename or remove one.")
    lines = text.split("\n")
    # Blank lines and comments are taken out here, so that the others keep their numbers.
    numbers = [n for n in range(header_line + 1, len(lines)) if lines[n].strip() and not lines[n].startswith("# ")]
    try:
        table = pd.read_csv(
            io.StringIO("\n".join([separator.join('""' for _ in range(len(names) + 1)), *(lines[n] for n in numbers)])),
            sep=separator,
            header=None,
            skipinitialspace=True,
            dtype=str if as_text else None,
            keep_default_na=not as_text,
            na_values=[""],
            low_memory=False,
        ).iloc[1:]
    except pd.errors.ParserError:
        table = None
    if table is None or table.iloc[:, -1].notna().any():
        raise UserError(
            f"{path}: a row has an unclosed quote, or more than the header's {len(names)} cells. "
            "If numbers have decimal commas, separate the cells with semicolons."
        )
    table = table.iloc[:, :-1].set_axis(names, axis=1).set_axis(np.array(numbers[: len(table)], int) + 1)
    table = table.loc[:, [bool(name) and not name.startswith("Unnamed: ") for name in names]]
    if as_text:
        table = table.fillna("").apply(lambda column: column.str.strip())
    table = table[(table != "").any(axis=1)] if as_text else table.dropna(how="all")
    if table.empty:
        raise UserError(f"{path} has a header but no rows. Export it again, or remove it.")
    return table


def _find_header(path: Path, text: str, keys: Sequence[str]) -> tuple[int, str, list[str]]:
    wanted, found = {plain_name(key) for key in keys}, []
    for number, line in enumerate(itertools.islice(io.StringIO(text), _HEADER_SEARCH_LINES)):
        # Blanks separate cells only where nothing else does: a title has blanks too.
        for separator in _SEPARATORS:
            if separator == " " and any(other in line for other in _SEPARATORS[:-1]):
                continue
            if separator not in line and len(line) > csv.field_size_limit():
                continue
            cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
            if wanted & {plain_name(cell) for cell in cells}:
                found.append(((separator != " ", sum(map(bool, cells)), -number), number, separator, cells))
    if not found:
        raise UserError(
            f"{path} has no header with a column named {keys[0]!r}. Add one (also known: {', '.join(keys[1:])})."
        )
    return max(found, key=lambda candidate: candidate[0])[1:]


def numbers_of(path: Path, table: pd.DataFrame, columns: Collection[str]) -> Float[np.ndarray, "rows columns"]:
    """The `columns` as float64, with decimal points or decimal commas. Missing and infinite values become NaN."""
    table = table[list(columns)]
    as_text = [name for name, dtype in table.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)]
    cells = {
        name: table[name].fillna("").astype(str).str.strip().str.replace("\N{MINUS SIGN}", "-") for name in as_text
    }
    has_points = any(column.str.contains(".", regex=False).any() for column in cells.values()) or (
        bool(cells) and bool((table.drop(columns=as_text).astype(float) % 1 > 0).any(axis=None))
    )
    parsed = {}
    for name, column in cells.items():
        # Beside decimal points, a comma might group thousands, so it is not guessed at.
        parsed[name] = pd.to_numeric(column if has_points else column.str.replace(",", "."), errors="coerce")
        wrong = column[parsed[name].isna() & ~column.str.lower().isin(_MISSING)]
        if len(wrong):
            raise UserError(
                f"{path}, line {wrong.index[0]}: {wrong.iloc[0]!r} in column {name!r} is not a number. "
                "Write plain numbers with one kind of decimal mark, or remove the row or column."
            )
    values = pd.concat([table.drop(columns=as_text), pd.DataFrame(parsed, index=table.index)], axis=1)
    array = values[list(columns)].to_numpy(np.float64)
    return np.where(np.isfinite(array), array, np.nan)


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Writes a CSV whole or not at all. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value

    safe = table.apply(lambda column: column if pd.api.types.is_numeric_dtype(column) else column.map(as_text))
    with replacing(path) as scratch:
        safe.rename(columns=as_text).to_csv(scratch, index=False)
