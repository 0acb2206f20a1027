"""Runs a feature set over audio files, on all cores, keeping every result on disk."""

import hashlib
import itertools
import json
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import platformdirs

from common.errors import UserError
from common.features.feature_set import FeatureSet
from common.io import audio, containers, decoding
from common.io.audio import Excerpt
from common.io.files import digest_of, replacing, require_space
from common.io.messages import progress, say
from common.numerics.cores import core_count, thread_pool

Result = np.ndarray | UserError
_GROUP_SECONDS = 100  # enough clips to fill batches, and few enough to keep every core busy


class _Job(NamedTuple):
    excerpt: Excerpt
    seconds: float
    file_seconds: float
    entry: Path


def extract(feature_set: FeatureSet, paths: Sequence[Path]) -> list[Result]:
    """Each file's features, or the reason why it has none."""
    results = dict(extract_each(feature_set, [Excerpt(path) for path in paths]))
    return [results[index] for index in range(len(paths))]


def extract_each(feature_set: FeatureSet, excerpts: Sequence[Excerpt]) -> Iterator[tuple[int, Result]]:
    """Yields each excerpt's index and result as it is ready, and keeps none in memory."""
    folder = platformdirs.user_cache_path("skipemo") / "features" / _recipe_key(feature_set)
    paths, missing, counts = list(dict.fromkeys(e.path for e in excerpts)), {}, Counter[str]()
    with thread_pool() as pool:
        digests = dict(zip(paths, pool.map(lambda path: _attempt(_digest, path), paths), strict=True))
        seconds_of = cache(lambda path: _attempt(decoding.audio_seconds, path))
        for index, excerpt in enumerate(excerpts):
            if isinstance(digest := digests[excerpt.path], UserError):
                yield index, digest
                continue
            entry = folder / f"{digest}{'' if excerpt.whole else f'-{excerpt.start}-{excerpt.end}'}.npz"
            if (features := _stored(entry)) is not None:
                counts["cached"] += 1
                yield index, features
            elif isinstance(job := _attempt(_job, feature_set, excerpt, entry, seconds_of(excerpt.path)), UserError):
                yield index, job
            else:
                missing[index] = job
        faults = list[OSError]()  # once there is one, nothing more is written
        if missing and _kept(folder / "empty.npz", np.empty(0), faults):
            require_space(folder, sum(round(4 * feature_set.values(job.seconds)) + 4096 for job in missing.values()))

        def prepared(source: Path | Result) -> Result:
            samples = audio.read_audio(source) if isinstance(source, Path) else source
            return samples if isinstance(samples, UserError) else feature_set.prepare(samples)

        def compute(group: dict[int, Path | Result]) -> list[tuple[int, Result]]:
            results = {index: _attempt(prepared, source) for index, source in group.items()}
            clips = {index: samples for index, samples in results.items() if isinstance(samples, np.ndarray)}
            for index, features in zip(clips, feature_set.compute(list(clips.values())), strict=True):
                _kept(missing[index].entry, features, faults)
                results[index] = features
            return list(results.items())

        with progress(f"Extracting {feature_set.name}", len(missing)) as advance:
            groups = _groups(missing, _GROUP_SECONDS if feature_set.batched else 0.01)
            for results in pool.map(compute, groups, buffersize=2 * core_count()):
                counts["extracted"] += sum(isinstance(result, np.ndarray) for _, result in results)
                advance(len(results))
                yield from results
    say(f"{feature_set.name} features: {counts['extracted']} extracted, {counts['cached']} from the cache.")
    if faults:
        say(
            f"Warning: the cache {folder.parent} cannot be written ({faults[0].strerror}), so the next run will "
            "extract these features again. Set XDG_CACHE_HOME to a folder that can."
        )


def _attempt[T](function: Callable[..., T], *arguments: Any) -> T | UserError:
    try:
        return function(*arguments)
    except UserError as error:
        return UserError(*error.args)  # without its traceback, which would keep the audio alive


def _digest(path: Path) -> str:
    with decoding.opened_file(path):  # which names what is wrong with it
        return digest_of(path)


def _job(feature_set: FeatureSet, excerpt: Excerpt, entry: Path, file_seconds: float | UserError) -> _Job | UserError:
    if isinstance(file_seconds, UserError):
        return file_seconds
    feature_set.check_length(excerpt, seconds := excerpt.seconds(file_seconds))
    return _Job(excerpt, seconds, file_seconds, entry)


def _kept(entry: Path, features: np.ndarray, faults: list[OSError]) -> bool:
    try:
        if not faults:
            with replacing(entry) as scratch:
                np.savez(scratch, features=features)
    except OSError as error:
        faults.append(error)
    return not faults


def _stored(entry: Path) -> np.ndarray | None:
    """None if it is absent or damaged. Reading an archive verifies its checksum."""
    try:
        with entry.open("rb") as file:
            return np.load(file)["features"]
    except OSError, ValueError, EOFError, LookupError, RuntimeError, zipfile.BadZipFile:
        return None


def _groups(jobs: Mapping[int, _Job], seconds: float) -> Iterator[dict[int, Path | Result]]:
    """Clips of like length, about `seconds` to a group. The longest files go first, so the cores finish together.

    A whole file is left for its worker to read. The parts of one are cut as it is decoded.
    """
    group, total = dict[int, Path | Result](), 0.0
    order = sorted(jobs, key=lambda i: (-jobs[i].file_seconds, *jobs[i].excerpt[:2]))
    for path, own in itertools.groupby(order, lambda index: jobs[index].excerpt.path):
        excerpts = {index: jobs[index].excerpt for index in own}
        parts = list(excerpts.values())
        for index, source in zip(
            excerpts, [path] if parts == [Excerpt(path)] else audio.cut_each(path, parts), strict=True
        ):
            group[index], total = source, total + jobs[index].seconds
            if total >= seconds or index == order[-1]:
                yield group
                group, total = {}, 0.0


def _recipe_key(feature_set: FeatureSet) -> str:
    """Changes with any setting, any library on the way, and the code that reads and extracts."""
    readers = (Path(str(module.__file__)) for module in (audio, containers, decoding))
    numerics = (Path(__file__).parents[1] / "numerics" / name for name in ("compiling.py", "rounding.py"))  # load JAX
    code = [digest_of(path) for path in (*readers, *numerics, *sorted(Path(__file__).parent.rglob("*.py")))]
    recipe = [feature_set.name, dict(feature_set.settings), code, [version(name) for name in ("av", "soxr")]]
    return hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()[:20]
