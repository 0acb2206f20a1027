"""Cells as numbers."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float

from common.errors import UserError

MISSING = ("", "?", "na", "n/a", "#n/a", "nan", "-nan", "-nan(ind)", "nan(ind)", "null", "none")
_LARGEST = float(np.finfo(np.float32).max)


def numbers_of(path: Path, table: pd.DataFrame, columns: Collection[str]) -> Float[np.ndarray, "rows columns"]:
    """The `columns` as float64, with decimal points or decimal commas. What float32 cannot hold becomes NaN."""
    table = table[list(columns)]
    is_text = np.array([dtype.kind not in "fiub" for dtype in table.dtypes], bool)
    numbers = table.loc[:, ~is_text].to_numpy(np.float64)
    if is_text.any():
        parsed = _parse(path, table.loc[:, is_text], has_points=bool((np.abs(np.modf(numbers)[0]) > 0).any()))
        numbers = np.hstack([numbers, parsed])[:, np.argsort(np.argsort(is_text, kind="stable"))]
    return np.where(np.abs(numbers) <= _LARGEST, numbers, np.nan)


def _parse(path: Path, table: pd.DataFrame, has_points: bool) -> Float[np.ndarray, "rows columns"]:
    written = pd.Series(table.to_numpy(object).ravel()).fillna("").astype(str).str.strip()
    cells = written.str.lower().str.replace("\N{MINUS SIGN}", "-").replace({"true": "1", "false": "0"})
    # A comma may group thousands beside decimal points, or if three digits follow every one. It is not guessed at.
    with_comma = cells[cells.str.contains(",", regex=False)]
    may_group = with_comma.str.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+").all()
    if not (has_points or may_group or cells.str.contains(".", regex=False).any()):
        cells = cells.str.replace(",", ".")
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if len(wrong := np.flatnonzero(np.isnan(numbers) & ~cells.isin(MISSING))):
        row, column = divmod(wrong[0], table.shape[1])
        raise UserError(
            f"{path}, line {table.index[row]}: {written[wrong[0]][:40]!r} in column {table.columns[column]!r} is not a "
            "number. Write plain numbers, with one kind of decimal mark in the file and no thousands separators or "
            "units, or remove the row or column."
        )
    return numbers.reshape(table.shape)
