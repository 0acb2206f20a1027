"""Recordings to predict: a file, a folder or a corpus."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from common.errors import UserError
from common.features.feature_set import FeatureSet
from common.io.audio import AUDIO_SUFFIXES
from common.io.messages import say
from common.io.tables import TABLE_SUFFIXES
from skipemo.corpora.clock import fuse
from skipemo.corpora.features import is_audio, read_features, with_columns
from skipemo.corpora.folders import data_files, id_of, key_of, unused_in
from skipemo.corpora.labels import label_files, read_labels
from skipemo.corpora.layouts import GENERIC, Layout, feature_folder, recognise
from skipemo.corpora.recording import Clock, Modality, Recording, Series, Unusable


def read_inputs(
    path: Path,
    modalities: tuple[Modality, ...],
    targets: tuple[str, ...],
    feature_set: Callable[[], FeatureSet],
    clock: Clock,
    frame_rate: float | None = None,
) -> tuple[list[Recording | Unusable], dict[str, np.ndarray]]:
    """One item for each recording, and by name the `speech` of audio. Readable labels give predictions their times."""
    corpus = recognise(path) if path.is_dir() else None
    root, layout = corpus or (path, GENERIC)
    needs_folder = corpus is not None or len(modalities) > 1
    named = [_files_of(root, layout, modality, targets[0], needs_folder) for modality in modalities]
    names = {key_of(name): name for _, files in named for name in files}
    labels = _labels_of(root, layout, targets, names) if corpus else {}

    read = []
    for modality, (folder, files) in zip(modalities, named, strict=True):
        if modality.columns and (audio := next(filter(is_audio, files.values()), None)):
            raise UserError(f"{audio} is audio, but the model was trained on feature tables. Give it such a table.")
        paths = {key_of(name): file for name, file in files.items()}
        read.append(read_features(paths, labels, feature_set, clock, frame_rate))
        for line in unused_in(folder, files.values(), (name for one in _series(read[-1:]) for name in one.unused)):
            say(line)
    if frame_rate and not any(series.retimed for series in _series(read)):
        say("Not used, as no input is OpenFace's table with frame numbers: --frame_rate")
    speech = {
        names[key]: series.speech
        for own in read
        for key, series in own.items()
        if isinstance(series, Series) and series.speech is not None
    }

    def one(key: str) -> Recording | Unusable:
        try:
            parts = []
            for modality, own in zip(modalities, read, strict=True):
                series = own.pop(key, UserError(f"{root} has no {modality.name} features of {names[key]}. Add them."))
                if isinstance(series, UserError):
                    raise series
                parts.append(with_columns(series, modality.columns))
            return fuse(names[key], parts, labels.get(key), clock.period)
        except UserError as error:
            return Unusable(names[key], str(error))

    return [one(key) for key in names], speech


def loose_audio(path: Path, modality: Modality, target: str) -> dict[str, Path]:
    """By name, the files of an input that is audio alone. A corpus has none, as its labels set its clocks."""
    if path.is_dir() and recognise(path):
        return {}
    folder, files = _files_of(path, GENERIC, modality, target, needs_folder=False)
    if not all(map(is_audio, files.values())):
        return {}
    for line in unused_in(folder, files.values(), ()):
        say(line)
    return files


def _series(read: Sequence[Mapping[str, Series | UserError]]) -> list[Series]:
    return [one for own in read for one in own.values() if isinstance(one, Series)]


def _files_of(
    root: Path, layout: Layout, modality: Modality, target: str, needs_folder: bool
) -> tuple[Path, dict[str, Path]]:
    """The folder, and its files by recording's name: the file's id or, if ids repeat, its path."""
    # An absolute path names the training data, and not this input.
    places = [place for place in (modality.folder, modality.name) if ".." not in place and not Path(place).anchor]
    places += [Path(modality.folder).name] if not places else []
    suffixes = TABLE_SUFFIXES if modality.columns else AUDIO_SUFFIXES
    folder = feature_folder(root, layout, places, target, suffixes) if root.is_dir() else None
    if folder is None and needs_folder:
        raise UserError(f"{root} has no folder {places[0]!r} of features. Name a folder with one for each modality.")
    folder = folder or root
    paths = data_files(folder, suffixes) if folder.is_dir() else [folder]
    if not paths:
        raise UserError(f"{folder} has no {'feature tables' if modality.columns else 'audio'}, which this model reads.")
    unique = len({key_of(id_of(file)) for file in paths}) == len(paths)
    return folder, {id_of(file) if unique else file.relative_to(folder).as_posix(): file for file in paths}


def _labels_of(root: Path, layout: Layout, targets: tuple[str, ...], names: dict[str, str]) -> dict[str, Series]:
    """A prediction needs no labels, so it goes on without those that cannot be read."""
    labels, problems = {}, []
    try:
        files = label_files(root, layout, targets)
    except UserError as error:
        files, problems = {}, [error]
    for key in [key for key in names if key in files]:
        try:
            labels[key] = read_labels(files[key], targets, layout)
        except UserError as error:
            problems.append(error)
    if problems:
        say(f"Where labels cannot be read, every frame is predicted. {problems[0]}")
    return labels
