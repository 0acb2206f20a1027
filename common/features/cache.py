"""Runs an extractor over audio files, on all cores, keeping every result on disk."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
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


class Extractor(NamedTuple):
    name: str
    settings: Mapping[str, Any]  # everything but the audio and our own code that the result depends on
    compute: Callable[[np.ndarray], np.ndarray]  # from 16 kHz samples; called from several threads


def extract(extractor: Extractor, paths: Sequence[Path]) -> list[np.ndarray | UserError]:
    """Each file's features, or the reason why it has none."""
    folder = platformdirs.user_cache_path("skipemo") / "features" / _recipe_key(extractor)
    extracted = []

    def one(path: Path) -> np.ndarray | UserError:
        try:
            entry = folder / f"{digest_of(path)}.npy"
        except OSError as error:
            return UserError(f"{path} cannot be opened: {error.strerror}. Check the path.")
        try:
            return np.load(entry)
        except (OSError, ValueError, EOFError):  # absent or damaged
            pass
        try:
            samples = audio.read_audio(path)
        except UserError as error:
            return error
        features = extractor.compute(samples)
        with replacing(entry) as scratch:
            np.save(scratch, features)
        extracted.append(path)
        return features

    results = []
    with thread_pool() as pool, progress(f"Extracting {extractor.name}", len(paths)) as advance:
        for result in pool.map(one, paths):
            results.append(result)
            advance(1)
    cached = sum(isinstance(result, np.ndarray) for result in results) - len(extracted)
    say(f"{extractor.name} features: {len(extracted)} extracted, {cached} from the cache.")
    return results


def _recipe_key(extractor: Extractor) -> str:
    """Changes with any setting, any library on the way, and the code that reads and extracts."""
    code = [digest_of(path) for path in (Path(audio.__file__), *sorted(Path(__file__).parent.glob("*.py")))]
    recipe = [extractor.name, dict(extractor.settings), code, version("soundfile"), version("soxr")]
    return hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()[:20]
