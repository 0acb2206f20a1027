"""Label files, feature tables and audio files as time series."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from common.audio import AUDIO_SUFFIXES
from common.errors import UserError
from common.features.cache import Extractor, extract
from common.features.spans import FRAME_SECONDS
from common.tables import find_column, numbers_of, plain_name, read_table
from skipemo.corpora.recording import Series

_SECONDS = ("time", "timestamp", "frameTime", "onset", "start", "seconds", "time_s", "time_sec", "time_seconds", "t")
_MILLISECONDS = ("time_ms", "timestamp_ms", "milliseconds", "ms")
_TIMES = _SECONDS + _MILLISECONDS
_BOOKKEEPING = ("name", "file", "recording", "id", "index", "frame", "frameIndex", "end", "segment_id", "Instance_name")


def read_labels(path: Path, targets: Sequence[str]) -> Series:
    table = read_table(path, _TIMES)
    columns = []
    for target in targets:
        if (column := find_column(table, [target])) is None:
            choices = ", ".join(_value_columns(table))
            raise UserError(f"{path} has no column {target!r}. Set --target to one of: {choices}.")
        columns.append(column)
    return _series(path, table, columns)


def read_features(paths: Sequence[Path], extractor: Callable[[], Extractor]) -> list[Series | UserError]:
    """Each file's features, or the reason why it has none. `extractor` is only made if there is audio."""
    audio = [path for path in paths if is_audio(path)]
    extracted = dict(zip(audio, extract(extractor(), audio), strict=True)) if audio else {}

    def one(path: Path) -> Series | UserError:
        if path in extracted:
            values = extracted[path]
            if isinstance(values, UserError):
                return values
            return Series(path, np.arange(len(values)) * FRAME_SECONDS, values, ())
        try:
            table = read_table(path, _TIMES)
            series = _series(path, table, [name for name in _value_columns(table) if not _is_prose(table[name])])
        except UserError as error:
            return error
        return series if np.isfinite(series.values).any() else UserError(f"{path} has times but no features. Add some.")

    return [one(path) for path in paths]


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES


def with_columns(series: Series, columns: Sequence[str]) -> Series:
    """Orders a table's columns like the training set's. They match by name, in any letter case that is unambiguous."""
    if series.columns == tuple(columns):
        return series
    if not columns or not series.columns:
        wanted, found = ("feature tables", "audio") if columns else ("audio", "a table")
        raise UserError(f"{series.path} is {found}, but the training data is {wanted}. Use one kind for both.")
    places = {name.casefold(): i for i, name in enumerate(series.columns)}
    if len(places) < len(series.columns):  # OpenFace has both x_0 and X_0
        places = {}
    order = [series.columns.index(name) if name in series.columns else places.get(name.casefold()) for name in columns]
    if None in order or len(series.columns) != len(columns):
        odd = (
            columns[order.index(None)]
            if None in order
            else next(c for i, c in enumerate(series.columns) if i not in order)
        )
        raise UserError(
            f"{series.path} has {len(series.columns)} features and the training data {len(columns)}; only one of "
            f"them has {odd!r}. Extract the same features for both."
        )
    return series._replace(values=series.values[:, np.array(order)], columns=tuple(columns))


def _value_columns(table: pd.DataFrame) -> list[str]:
    # One-letter and unit names may be features, once another column is the time.
    others = {plain_name(name) for name in (*_SECONDS[:3], *_MILLISECONDS[:2], *_BOOKKEEPING)}
    time = find_column(table, _TIMES)
    return [name for name in table.columns if name != time and plain_name(name) not in others]


def _is_prose(column: pd.Series) -> bool:
    """Remarks beside the features. One cell that starts like a number is enough to hold the rest to that."""
    if pd.api.types.is_numeric_dtype(column):
        return False
    return not column.dropna().astype(str).str.match(r"(?i)\W*(\d|\?|nan|inf|true|false)").any()


def _series(path: Path, table: pd.DataFrame, columns: Sequence[str]) -> Series:
    time = find_column(table, _TIMES)
    assert time is not None  # read_table found the header by it
    numbers = numbers_of(path, table, [time, *columns])
    if np.isnan(numbers[:, 0]).any():
        raise UserError(
            f"{path}, line {table.index[np.isnan(numbers[:, 0])][0]}: the time is missing. Add it, or remove the row."
        )
    order = np.argsort(numbers[:, 0], kind="stable")
    numbers = numbers[order]
    repeats = np.flatnonzero(np.diff(numbers[:, 0]) == 0) + 1
    for row in repeats:
        if not np.array_equal(numbers[row], numbers[row - 1], equal_nan=True):
            raise UserError(
                f"{path}, lines {table.index[order[row - 1]]} and {table.index[order[row]]}: one time has two "
                "different rows. Keep one, or write the times with more decimals."
            )
    numbers = np.delete(numbers, repeats, axis=0)
    unit = 1 if find_column(table, _SECONDS) else 1000
    return Series(path, numbers[:, 0] / unit, numbers[:, 1:], tuple(columns))
