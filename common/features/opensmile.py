"""IS10 and sliding eGeMAPS, from the optional `opensmile` package."""

import tempfile
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
lazy import opensmile

from common.errors import UserError
from common.features.feature_set import FeatureSet
from common.features.spans import FRAME_SAMPLES, FRAME_SECONDS, Segments
from common.io.audio import RATE

_LONGEST_IS10_CLIP = 300  # seconds; openSMILE's IS10 holds about 300 MB for each minute, on every core


def is10(segments: Segments) -> FeatureSet:
    """The 1582 INTERSPEECH 2010 features of a clip and of each of its segments."""

    def compute(samples: np.ndarray) -> Float[np.ndarray, "1+segments 1 1582"]:
        samples = _within_int16(samples)
        return np.stack([_is10()(samples[start:stop], RATE)[:, :, 0] for start, stop in segments.spans(len(samples))])

    settings, values = {"opensmile": _installed_version(), "segments": segments}, (1 + segments.parts) * 1582
    return FeatureSet(
        "is10", settings, lambda clips: list(map(compute, clips)), values=lambda _: values, longest=_LONGEST_IS10_CLIP
    )


def egemaps(seconds: float = 4.0, frames_per_pass: int = 6000) -> FeatureSet:
    """The 88 eGeMAPS functionals over the `seconds` up to the end of each 100 ms frame.

    openSMILE copies its input several times, so it gets a long recording in passes.
    """

    def heard(samples: np.ndarray, first: int, frames: int) -> np.ndarray:
        start = (first + 1) * FRAME_SAMPLES - round(seconds * RATE)
        stop = (first + frames + 2) * FRAME_SAMPLES  # openSMILE drops a window unless a little signal follows it
        return np.pad(_within_int16(samples[max(start, 0) : stop]), (max(-start, 0), max(stop - len(samples), 0)))

    def compute(samples: np.ndarray) -> Float[np.ndarray, "frames 88"]:
        features = np.empty((-(-len(samples) // FRAME_SAMPLES), 88), np.float32)
        with tempfile.TemporaryDirectory() as folder:
            options = Path(folder, "window.inc")
            options.write_text(
                f"frameMode = fixed\nframeSize = {seconds}\nframeStep = {FRAME_SECONDS}\nframeCenterSpecial = left\n"
            )
            smile = _smile("eGeMAPSv02", frameModeFunctionalsConf=str(options))
            for first in range(0, len(features), frames_per_pass):
                rows = features[first : first + frames_per_pass]
                rows[:] = smile(heard(samples, first, len(rows)), RATE)[0].T[: len(rows)]
        return features

    settings = {"opensmile": _installed_version(), "seconds": seconds, "frames_per_pass": frames_per_pass}
    return FeatureSet(
        "egemaps", settings, lambda clips: list(map(compute, clips)), values=lambda time: 88 * time / FRAME_SECONDS
    )


def egemaps_of_window() -> FeatureSet:
    """The 88 eGeMAPS functionals of a short clip."""
    settings, smile = {"opensmile": _installed_version(), "window": True}, _smile("eGeMAPSv02")

    def compute(clips: list[np.ndarray]) -> list[np.ndarray]:
        return [smile(_within_int16(clip), RATE).ravel() for clip in clips]

    return FeatureSet("egemaps", settings, compute, values=lambda _: 88)


def _installed_version() -> str:
    try:
        return version("opensmile")
    except PackageNotFoundError:
        raise UserError(
            "These features need openSMILE, which is licensed for research only. "
            "To install it: pip install 'opensmile>=2.6'"
        ) from None


def _smile(name: str, **options: str) -> Any:
    return opensmile.Smile(opensmile.FeatureSet[name], opensmile.FeatureLevel.Functionals, options=options)


@cache
def _is10() -> Any:
    return _smile("IS10")


def _within_int16(samples: np.ndarray) -> np.ndarray:
    return np.clip(samples, -1, 32767 / 32768)  # openSMILE wraps +1 round to -1
