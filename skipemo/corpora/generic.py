"""The generic layout: `labels/<id>.csv` beside `<modality>/<id>.*`, where an id starts with its split."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np

from common.audio import AUDIO_SUFFIXES
from common.console import say
from common.errors import UserError
from common.features import frame_extractor
from common.features.cache import Extractor
from common.files import files_under
from common.tables import TABLE_SUFFIXES
from skipemo.corpora.recording import Clock, Corpus, Recording, Series, align, clock_of
from skipemo.corpora.series import read_features, read_labels, with_columns

_SPLITS = {"train": "train", "dev": "devel", "test": "test"}


def read_corpus(root: Path, modality: str, target: str, feature_set: str) -> Corpus:
    label_folder, feature_folder = subfolder(root, "labels"), subfolder(root, modality)
    if label_folder is None:
        raise UserError(f"{root} has no labels folder. A corpus is labels/<id>.csv beside {modality}/<id>.*.")
    if feature_folder is None or feature_folder == label_folder:
        others = sorted(path.name for path in root.iterdir() if path.is_dir() and path != label_folder)
        raise UserError(f"{root} has no features in {modality!r}. Set --modality to one of: {', '.join(others)}.")
    label_paths, feature_paths = (
        _by_id(label_folder, TABLE_SUFFIXES),
        _by_id(feature_folder, TABLE_SUFFIXES + AUDIO_SUFFIXES),
    )
    for key in sorted(label_paths.keys() | feature_paths.keys()):
        path, split = feature_paths.get(key) or label_paths[key], _split_of(key)
        if split is None:
            say(f"Left out {path}: its name does not start with train, devel or test.")
        elif key not in feature_paths:
            raise UserError(f"{path} has no features in {feature_folder}. Add them, or remove the labels.")
        elif key not in label_paths and split != "test":
            raise UserError(f"{path} has no labels in {label_folder}. Add them, or start its name with 'test'.")
    ids = [key for key in feature_paths if _split_of(key)]
    labels = {key: read_labels(label_paths[key], target) for key in ids if key in label_paths}
    training = [key for key in ids if _split_of(key) == "train"]
    _check_learnable(root, target, [labels[key] for key in training])
    clock = _shared_clock(labels[training[0]], list(labels.values()))

    features, extractor = {}, cache(partial(frame_extractor, feature_set))
    for key, series in zip(ids, read_features([feature_paths[key] for key in ids], extractor), strict=True):
        if isinstance(series, UserError):
            raise series
        features[key] = series
    columns = features[training[0]].columns
    splits: dict[str | None, list[Recording]] = {split: [] for split in _SPLITS.values()}
    for key in ids:
        series = with_columns(features.pop(key), columns)
        splits[_split_of(key)].append(align(series.path.stem, series, labels.get(key), clock))
    return Corpus(
        splits["train"], splits["devel"], splits["test"], clock, columns, None if columns else extractor().weights
    )


def read_inputs(
    path: Path, modality: str, target: str, extractor: Callable[[], Extractor], clock: Clock, columns: tuple[str, ...]
) -> list[Recording | UserError]:
    """The recordings of a file, a folder or a corpus. A corpus's labels give their times to the predictions."""
    label_paths, paths = {}, [path]
    if path.is_dir():
        folder = subfolder(path, modality)
        if folder and (label_folder := subfolder(path, "labels")):
            label_paths = _by_id(label_folder, TABLE_SUFFIXES)
        folder = folder or path
        paths = files_under(folder, TABLE_SUFFIXES if columns else AUDIO_SUFFIXES)
        if not paths:
            raise UserError(f"{folder} has no {'feature tables' if columns else 'audio'}, which this model reads.")
    unique = len({file.stem for file in paths}) == len(paths)
    results: list[Recording | UserError] = []
    for file, series in zip(paths, read_features(paths, extractor), strict=True):
        try:
            if isinstance(series, UserError):
                raise series
            label_path = label_paths.get(file.stem.casefold())
            labels = read_labels(label_path, target) if label_path else None
            name = file.stem if unique else file.relative_to(path).as_posix()
            results.append(align(name, with_columns(series, columns), labels, clock))
        except UserError as error:
            results.append(error)
    return results


def subfolder(root: Path, name: str) -> Path | None:
    if not root.is_dir():
        raise UserError(f"{root} is a file. Name the corpus's folder.")
    candidates = [root / name, *(path for path in root.iterdir() if path.name.casefold() == name.casefold())]
    return next((path for path in candidates if path.is_dir()), None)


def _split_of(key: str) -> str | None:
    return next((split for prefix, split in _SPLITS.items() if key.startswith(prefix)), None)


def _by_id(folder: Path, suffixes: tuple[str, ...]) -> dict[str, Path]:
    paths: dict[str, Path] = {}
    for path in files_under(folder, suffixes):
        if (other := paths.setdefault(path.stem.casefold(), path)) != path:
            raise UserError(f"{other} and {path} are the same recording. Keep one of them in {folder}.")
    return paths


def _check_learnable(root: Path, target: str, labels: list[Series]) -> None:
    if not labels:
        raise UserError(f"{root} has no training recordings. Start their file names with 'train'.")
    values = np.concatenate([series.values for series in labels])
    if len(np.unique(values[~np.isnan(values)])) < 2:
        raise UserError(f"{target} never varies in the training labels of {root}. Choose another --target.")


def _shared_clock(first: Series, labels: list[Series]) -> Clock:
    clock = clock_of(first)
    for series in labels:
        if abs((period := clock_of(series).period) / clock.period - 1) > 0.01:
            raise UserError(
                f"{series.path} has a label every {period:g} s, but {first.path} every {clock.period:g} s. "
                "Give all labels one rate, with times in seconds."
            )
    return clock
