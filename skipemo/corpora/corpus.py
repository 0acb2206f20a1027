"""A corpus of any layout, for training."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from common.errors import UserError
from common.features import frame_feature_set
from common.io.files import existing
from common.io.messages import say
from skipemo.corpora.checks import check_corpus
from skipemo.corpora.clock import clock_of, fuse
from skipemo.corpora.features import read_features, with_columns
from skipemo.corpora.folders import FEATURE_SUFFIXES, files_by_id, key_of, unused_in
from skipemo.corpora.labels import label_files, read_labels
from skipemo.corpora.layouts import Layout, feature_choices, feature_folder, label_folders, recognise
from skipemo.corpora.recording import Absent, Clock, Corpus, Modality, Recording, Series, Unusable
from skipemo.corpora.splits import Roll, partition_file, roll_of
lazy from common.metrics import ccc_of_moments


def read_corpus(
    root: str | Path,
    modalities: str | Sequence[str] = "audio",
    targets: str | Sequence[str] = "arousal",
    features: str = "whisper-small",
    frame_rate: float | None = None,
    raters: str = "mean",
    split: bool = True,
    live: bool = False,
) -> Corpus:
    """Fuses the `modalities` on the labels' clock. Unusable training and test recordings are left out by name.

    `raters` is "mean" or "ewe". Without `split`, every labelled recording is for training. With `live`, the features
    of audio hear only the past.
    """
    if raters not in ("mean", "ewe"):
        raise UserError(f"--raters={raters} is not known. Choose mean or ewe.")
    modalities, targets = (names.split("+") if isinstance(names, str) else names for names in (modalities, targets))
    root, layout = _corpus_at(existing(root, "data"), modalities[0])
    label_paths = label_files(root, layout, targets)
    folders = [_folder_of(root, layout, modality, targets[0]) for modality in modalities]
    feature_paths = [files_by_id(folder, FEATURE_SUFFIXES) for folder in folders]
    roll = roll_of(root, layout, [*feature_paths, {key: paths[0] for key, paths in label_paths.items()}], split)
    labels: dict[str, Series] = {}

    def label(key: str) -> None:
        known = next((paths[key] for paths in feature_paths if key in paths), label_paths.get(key, [None])[0])
        if known is None:
            raise UserError(
                f"{partition_file(root, layout)} lists {key}, which has no files. Add them, or remove its row."
            )
        for folder, paths in zip(folders, feature_paths, strict=True):
            if key not in paths:
                raise UserError(f"{known} has no features in {folder}. Add them, or remove the recording.")
        if key in label_paths:
            labels[key] = read_labels(label_paths[key], targets, layout, raters == "ewe")
        if roll.splits[key] != "test":
            if key not in labels:
                raise UserError(f"{known} has no labels in {root}. Add them, or make it a test recording.")
            if (empty := np.isnan(labels[key].values).all(axis=0)).any():
                raise UserError(
                    f"{labels[key].path} has no value of {targets[int(empty.argmax())]}. Add some, or remove it."
                )
        if key in labels:
            clock_of(labels[key])

    roll.each(label)
    clock = _shared_clock(roll, labels)

    unused, retimed = list(roll.passed_over), False
    for place in dict.fromkeys(label_folders(root, layout, target)[0] for target in targets):
        files = [path for paths in label_paths.values() for path in paths]
        unused += unused_in(place, files, (name for series in labels.values() for name in series.unused))

    if moments := [series.agreement for series in labels.values() if series.agreement is not None]:
        unused += [
            f"On {target}, one rater agrees with the mean of the others at a CCC of {score:.3f}: the human ceiling."
            for target, score in zip(targets, ccc_of_moments(np.sum(moments, axis=0)), strict=True)
            if score == score
        ]

    feature_set, found = cache(partial(frame_feature_set, features, live)), []
    parts: dict[str, list[Series]] = {key: [] for key in roll.in_use()}
    for name, folder, paths in zip(modalities, folders, feature_paths, strict=True):
        read = read_features({key: paths[key] for key in roll.in_use()}, labels, feature_set, clock, frame_rate)
        first = _add_modality(roll, read, parts)
        own = [parts[key][-1] for key in roll.in_use()]
        unused += unused_in(folder, paths.values(), (name for series in own for name in series.unused))
        retimed |= any(series.retimed for series in own)
        del own  # fusing frees each part
        place = folder.relative_to(root) if folder.is_relative_to(root) else folder
        found.append(Modality(name, place.as_posix(), first.values.shape[1], first.columns))
    recordings: dict[str, Recording] = {}
    roll.each(
        lambda key: recordings.update({key: fuse(roll.names[key], parts.pop(key), labels.get(key), clock.period)})
    )
    train, devel, test = ([recordings[key] for key in roll.in_use(split)] for split in ("train", "devel", "test"))
    left_out = tuple(Unusable(roll.names[key], str(problem)) for key, problem in roll.problems.items())
    tabled = all(modality.columns for modality in found)
    corpus = Corpus(
        *(train, devel, test, clock, tuple(found), layout.name, None if tabled else feature_set().weights),
        *(
            left_out,
            root,
            tuple(unused),
            ("features",) * tabled + ("frame_rate",) * (not retimed) + ("raters",) * (not layout.has_raters),
        ),
    )
    for line in corpus.remarks():
        say(line)
    if left_out:
        say(f"Left out {len(left_out)} of {len(roll.splits)} recordings.")
    owners = [paths for paths, modality in zip(feature_paths, found, strict=True) for _ in range(modality.width)]
    check_corpus(
        corpus,
        targets,
        lambda recording: " or ".join(map(str, label_paths[key_of(recording.name)])),
        lambda recording, column: owners[column][key_of(recording.name)],
    )
    return corpus


def _corpus_at(given: Path, modality: str) -> tuple[Path, Layout]:
    if not given.is_dir():
        raise UserError(f"{given} is not a folder. Name the corpus's folder.")
    if (found := recognise(given)) is None:
        raise UserError(f"{given} has no labels folder with tables. Put labels/<id>.csv beside {modality}/<id>.*.")
    return found


def _folder_of(root: Path, layout: Layout, modality: str, target: str) -> Path:
    if folder := feature_folder(root, layout, [modality], target):
        return folder
    choices = ", ".join(feature_choices(root, layout, target))
    cure = f"Set --modality to one of: {choices}" if choices else "Add that folder, with audio or feature tables"
    raise Absent(f"{root} has no features in {modality!r}. {cure}.")


def _shared_clock(roll: Roll, labels: Mapping[str, Series]) -> Clock:
    """The clock of most training labels."""
    clocks = {key: clock_of(labels[key]) for key in roll.in_use() if key in labels}
    middle = np.quantile([clocks[key].period for key in roll.in_use("train")], 0.5, method="lower")
    fitting = {key for key, clock in clocks.items() if abs(clock.period / middle - 1) <= 0.01}
    first = next(key for key in roll.in_use("train") if key in fitting)

    def check(key: str) -> None:
        if key in clocks and key not in fitting:
            raise UserError(
                f"{labels[key].path} has a label every {clocks[key].period:g} s, but {labels[first].path} every "
                f"{clocks[first].period:g} s. Give all labels one rate."
            )

    roll.each(check)
    return clocks[first]


def _add_modality(roll: Roll, read: dict[str, Series | UserError], parts: Mapping[str, list[Series]]) -> Series:
    """Appends each recording's series, with the columns of most training recordings. Returns one of those."""
    training = [series for key in roll.in_use("train") if isinstance(series := read[key], Series)]
    kinds = [frozenset(name.casefold() for name in series.columns) for series in training]
    first = training[kinds.index(Counter(kinds).most_common(1)[0][0])] if training else None

    def add(key: str) -> None:
        if isinstance(series := read.pop(key), UserError):
            raise series
        parts[key].append(with_columns(series, (first or series).columns))

    roll.each(add)
    assert first is not None  # or no training recording was left
    return first
