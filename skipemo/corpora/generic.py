"""The generic layout: `labels/<id>.csv` beside `<modality>/<id>.*`, where an id starts with its split."""

from collections.abc import Callable, Sequence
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
from skipemo.corpora.recording import Clock, Corpus, Modality, Recording, Series, Unusable, align, clock_of
from skipemo.corpora.series import read_features, read_labels, with_columns

_SPLITS = {"train": "train", "dev": "devel", "test": "test"}


def read_corpus(
    root: Path, modalities: tuple[str, ...], targets: tuple[str, ...], feature_set: str, frame_rate: float | None = None
) -> Corpus:
    if (label_folder := subfolder(root, "labels")) is None:
        raise UserError(f"{root} has no labels folder. A corpus is labels/<id>.csv beside {modalities[0]}/<id>.*.")
    label_paths, folders, feature_paths = _by_id(label_folder, TABLE_SUFFIXES), [], []
    for modality in modalities:
        folder = subfolder(root, modality)
        if folder is None or folder == label_folder:
            others = sorted(path.name for path in root.iterdir() if path.is_dir() and path != label_folder)
            raise UserError(f"{root} has no features in {modality!r}. Set --modality to one of: {', '.join(others)}.")
        folders.append(folder)
        feature_paths.append(_by_id(folder, TABLE_SUFFIXES + AUDIO_SUFFIXES))
    every = {key: path for paths in (label_paths, *feature_paths) for key, path in paths.items()}
    for key, path in every.items():
        if (split := _split_of(key)) is None:
            say(f"Left out {path}: its name does not start with train, devel or test.")
        elif lacking := [folder for folder, paths in zip(folders, feature_paths, strict=True) if key not in paths]:
            raise UserError(f"{path} has no features in {lacking[0]}. Add them, or remove the labels.")
        elif key not in label_paths and split != "test":
            raise UserError(f"{path} has no labels in {label_folder}. Add them, or start its name with 'test'.")
    ids = [key for key in feature_paths[0] if _split_of(key)]
    labels = {key: read_labels(label_paths[key], targets) for key in ids if key in label_paths}
    training = [key for key in ids if _split_of(key) == "train"]
    _check_learnable(root, targets, [labels[key] for key in training])
    clock = _shared_clock(labels[training[0]], list(labels.values()))

    extractor, found = cache(partial(frame_extractor, feature_set)), []
    features: dict[str, list[Series]] = {key: [] for key in ids}
    for name, folder, paths in zip(modalities, folders, feature_paths, strict=True):
        read = {}
        for key, series in zip(ids, read_features([paths[key] for key in ids], extractor), strict=True):
            if isinstance(series, UserError):
                raise series
            read[key] = series
        first = read[training[0]]
        found.append(Modality(name, folder.name, first.values.shape[1], first.columns))
        for key in ids:
            features[key].append(with_columns(read[key], first.columns))
    splits: dict[str | None, list[Recording]] = {split: [] for split in _SPLITS.values()}
    for key in ids:
        splits[_split_of(key)].append(align(feature_paths[0][key].stem, features.pop(key), labels.get(key), clock))
    weights = None if all(modality.columns for modality in found) else extractor().weights
    return Corpus(splits["train"], splits["devel"], splits["test"], clock, tuple(found), "generic", weights)


def read_inputs(
    path: Path,
    modalities: tuple[Modality, ...],
    targets: tuple[str, ...],
    extractor: Callable[[], Extractor],
    clock: Clock,
    frame_rate: float | None = None,
) -> list[Recording | Unusable]:
    """The recordings of a file, a folder or a corpus. A corpus's labels give their times to the predictions."""
    label_paths, read = {}, []
    for modality in modalities:
        folder = subfolder(path, modality.folder) if path.is_dir() else None
        if folder is None and len(modalities) > 1:
            raise UserError(f"{path} has no folder {modality.folder!r}. This model needs one for each modality.")
        if folder and (label_folder := subfolder(path, "labels")):
            label_paths = _by_id(label_folder, TABLE_SUFFIXES)
        suffixes = TABLE_SUFFIXES if modality.columns else AUDIO_SUFFIXES
        paths = files_under(folder or path, suffixes) if path.is_dir() else [path]
        if not paths:
            raise UserError(f"{path} has no {'feature tables' if modality.columns else 'audio'} for this model.")
        unique = len({file.stem for file in paths}) == len(paths)
        names = [file.stem if unique else file.relative_to(folder or path).as_posix() for file in paths]
        read.append(dict(zip(names, read_features(paths, extractor), strict=True)))
    results: list[Recording | Unusable] = []
    for name in dict.fromkeys(name for own in read for name in own):
        try:
            parts = []
            for modality, own in zip(modalities, read, strict=True):
                series = own.get(name, UserError(f"{name} has no file in {modality.folder}. Add one."))
                if isinstance(series, UserError):
                    raise series
                parts.append(with_columns(series, modality.columns))
            label_path = label_paths.get(name.casefold())
            results.append(align(name, parts, read_labels(label_path, targets) if label_path else None, clock))
        except UserError as error:
            results.append(Unusable(name, str(error)))
    return results


def write_submission(folder: Path, corpus: Corpus, targets: tuple[str, ...], predictions: Sequence[np.ndarray]) -> bool:
    """Writes the challenge's files for `corpus.test`. The generic layout has no such format."""
    return False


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


def _check_learnable(root: Path, targets: Sequence[str], labels: list[Series]) -> None:
    if not labels:
        raise UserError(f"{root} has no training recordings. Start their file names with 'train'.")
    for target, values in zip(targets, np.concatenate([series.values for series in labels]).T, strict=True):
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
