"""A modality's audio files or feature tables, on the labels' clock."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from common.errors import UserError
from common.features.cache import extract
from common.features.feature_set import FeatureSet
from common.features.spans import FRAME_SECONDS
from common.io.audio import AUDIO_SUFFIXES
from common.io.messages import progress
from common.io.tables import find_column
from common.numerics.cores import thread_pool
from skipemo.corpora.clock import on_clock
from skipemo.corpora.openface import is_openface, read_openface, unused_by_openface
from skipemo.corpora.recording import Clock, Series
from skipemo.corpora.series import as_series, read_rows, timed_header, value_columns, without_prose
lazy from common.features.speech import with_speech


def read_feature_table(path: Path, frame_rate: float | None = None) -> Series:
    header = timed_header(path)
    if openface := is_openface(header):
        rows = read_openface(header, frame_rate)
    else:
        rows = read_rows(header, lambda table: without_prose(table, value_columns(header)))
    if not rows.columns or np.isnan(np.fmax.reduce(rows.values, axis=None)):
        raise UserError(f"{path} has times but no features. Add some, or remove it.")
    series = as_series(header, rows)
    retimed = bool(frame_rate and find_column(header.names, ["frame"]))
    return series._replace(unused=unused_by_openface(series.unused), retimed=retimed) if openface else series


def read_features(
    paths: Mapping[str, Path],
    labels: Mapping[str, Series],
    feature_set: Callable[[], FeatureSet],
    clock: Clock,
    frame_rate: float | None,
) -> dict[str, Series | UserError]:
    """Each recording's frames, or the reason why it has none. `feature_set` is only made if there is audio."""
    audio = [path for path in paths.values() if is_audio(path)]
    extracted = dict(zip(audio, extract(with_speech(feature_set()), audio), strict=True)) if audio else {}

    def one(key: str) -> Series | UserError:
        path = paths[key]
        if isinstance(values := extracted.get(path), UserError):
            return values
        try:
            if values is None:
                return on_clock(read_feature_table(path, frame_rate), labels.get(key), clock)
            heard = Series(path, np.arange(len(values)) * FRAME_SECONDS, values[:, :-1], (), speech=values[:, -1] > 0)
            return on_clock(heard, labels.get(key), clock)
        except UserError as error:
            return error.with_traceback(None)  # which would keep the table in memory

    results = {}
    with thread_pool() as pool, progress("Reading features", len(paths)) as advance:
        for key, result in zip(paths, pool.map(one, paths), strict=True):
            results[key] = result
            advance(1)
    return results


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES


def with_columns(series: Series, columns: Sequence[str]) -> Series:
    """Orders a table's columns like the training set's. They match by name, in any letter case that is unambiguous."""
    if series.columns == tuple(columns):
        return series
    if not columns or not series.columns:
        wanted, found = ("feature tables", "audio") if columns else ("audio", "a table")
        raise UserError(f"{series.path} is {found}, but the training data is {wanted}. Use one kind for both.")
    if not any(columns):  # the model was trained on arrays
        if len(series.columns) != len(columns):
            raise UserError(
                f"{series.path} has {len(series.columns)} features and the training data {len(columns)}. Give it a "
                "time column and the same features, in their order."
            )
        return series
    places = {name: i for i, name in enumerate(series.columns)}
    folded = {name.casefold(): i for name, i in places.items()}
    if len(folded) < len(places) or len({name.casefold() for name in columns}) < len(columns):
        folded = {}  # OpenFace has both x_0 and X_0
    order = [places.get(name, folded.get(name.casefold(), -1)) for name in columns]
    spare = sorted(set(places.values()) - set(order))
    odd = [name for name, place in zip(columns, order, strict=True) if place < 0]
    odd += [series.columns[i] for i in spare if not np.isnan(series.values[:, i]).all()]
    if odd:
        raise UserError(
            f"{series.path} has {len(series.columns)} features and the training data {len(columns)}; only one of "
            f"them has {odd[0]!r}. Extract the same features for both."
        )
    unused = (*series.unused, *(series.columns[i] for i in spare))
    return series._replace(values=series.values[:, order], columns=tuple(columns), unused=unused)
