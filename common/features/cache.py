"""Runs an extractor over audio files, on all cores, keeping every result on disk."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import platformdirs

from common import audio
from common.console import progress, say
from common.cores import thread_pool
from common.errors import UserError
from common.files import digest_of, replacing

_GROUP_BYTES = 4_000_000  # enough clips to fill batches, and few enough to keep every core busy


class Extractor(NamedTuple):
    name: str
    settings: Mapping[str, Any]  # everything but the audio and our own code that the result depends on
    compute: Callable[[list[np.ndarray]], list[np.ndarray]]  # from 16 kHz clips; called from several threads
    batched: bool = False  # gains from getting several clips of about one length

    @property
    def weights(self) -> str | None:
        """The hash of any pretrained weights."""
        return self.settings.get("weights")

    def checked_against(self, weights: str | None) -> "Extractor":
        if self.weights != weights:
            raise UserError(f"{self.name} is not what the run was trained with. Set --features to those very weights.")
        return self


def extract(extractor: Extractor, paths: Sequence[Path]) -> list[np.ndarray | UserError]:
    """Each file's features, or the reason why it has none."""
    folder = platformdirs.user_cache_path("skipemo") / "features" / _recipe_key(extractor)
    entries: dict[Path, Path] = {}
    results: dict[Path, np.ndarray | UserError] = {}

    def look_up(path: Path) -> None:
        try:
            entries[path] = folder / f"{digest_of(path)}.npy"
        except OSError as error:
            results[path] = UserError(f"{path} cannot be opened: {error.strerror}. Check the path.")
            return
        with suppress(OSError, ValueError, EOFError):  # absent or damaged
            results[path] = np.load(entries[path])

    def compute(group: list[Path]) -> int:
        clips = {}
        for path in group:
            try:
                clips[path] = audio.read_audio(path)
            except UserError as error:
                results[path] = error
        for path, features in zip(clips, extractor.compute(list(clips.values())), strict=True):
            with replacing(entries[path]) as scratch:
                np.save(scratch, features)
            results[path] = features
        return len(group)

    def usable() -> int:
        return sum(isinstance(result, np.ndarray) for result in results.values())

    with thread_pool() as pool:
        list(pool.map(look_up, paths))
        cached, missing = usable(), [path for path in dict.fromkeys(paths) if path not in results]
        with progress(f"Extracting {extractor.name}", len(missing)) as advance:
            for done in pool.map(compute, _groups(missing, _GROUP_BYTES if extractor.batched else 1)):
                advance(done)
    say(f"{extractor.name} features: {usable() - cached} extracted, {cached} from the cache.")
    return [results[path] for path in paths]


def _groups(paths: list[Path], size: int) -> list[list[Path]]:
    """Files of like size, about `size` bytes to a group. The largest go first, so that the cores finish together."""
    sizes = {path: path.stat().st_size for path in paths}
    groups, total = defaultdict(list), 0
    for path in sorted(paths, key=sizes.__getitem__, reverse=True):
        groups[total // size].append(path)
        total += sizes[path]
    return list(groups.values())


def _recipe_key(extractor: Extractor) -> str:
    """Changes with any setting, any library on the way, and the code that reads and extracts."""
    code = [digest_of(path) for path in (Path(audio.__file__), *sorted(Path(__file__).parent.rglob("*.py")))]
    recipe = [extractor.name, dict(extractor.settings), code, version("soundfile"), version("soxr")]
    return hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()[:20]
