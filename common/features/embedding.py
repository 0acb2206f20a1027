"""One clip's features, for use from Python."""

import os
from functools import lru_cache
from pathlib import Path

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from common.errors import UserError
from common.features import clip_feature_set
from common.features.feature_set import FeatureSet
from common.io.audio import MOST_CHANNELS, RATE, Samples, as_mono, checked_rate, read_audio
from common.io.decoding import as_float


def embed(
    path_or_samples: str | os.PathLike | ArrayLike, rate: int | None = None, features: str = "whisper-small"
) -> Float[np.ndarray, "1+segments views width"]:
    """The features that the commands extract. Stacked for several clips, they are what `msda.fit` takes.

    Args:
        path_or_samples: An audio or video file; or `[samples]`, `[samples, channels]` or `[channels, samples]`, as
            floats or as int16, int32 or uint8 at full scale.
        rate: The samples' rate in Hz. A file has its own.
        features: `whisper-tiny`, `whisper-base`, `whisper-small`, a Whisper folder, or `is10`.
    """
    if not isinstance(path_or_samples, str | os.PathLike):
        name, samples = "The clip", _from_memory(np.asarray(path_or_samples), rate)
    elif rate is None:
        name, samples = str(path_or_samples), read_audio(Path(path_or_samples).expanduser())
    else:
        raise UserError(f"{path_or_samples} has its own rate, so leave out rate={rate}.")
    feature_set = _loaded(os.fspath(features), Path.cwd())
    feature_set.check_length(name, len(samples) / RATE)
    if not np.isfinite(result := feature_set.compute([feature_set.prepare(samples)])[0]).all():
        raise UserError(f"{name} has features that are not finite. Replace or remove it.")
    return result


@lru_cache(maxsize=2)
def _loaded(features: str, _relative_to: Path) -> FeatureSet:
    return clip_feature_set(features)


def _from_memory(array: np.ndarray, rate: int | None) -> Samples:
    rate = checked_rate(rate)
    channels = (
        array[:, None] if array.ndim == 1 else array.T if array.ndim == 2 and len(array) < len(array.T) else array
    )
    if channels.ndim != 2 or not channels.size or channels.shape[1] > MOST_CHANNELS:
        raise UserError(
            f"The samples have the shape {array.shape}. Give one clip, as [samples] or [samples, channels]."
        )
    # Wider integers often hold 16 or 24 bits, which would pass for near silence.
    if array.dtype.kind != "f" and not (array.dtype in ("i2", "u1") or (array.dtype == "i4" and array.max() >= 2**23)):
        raise UserError(f"The full scale of these {array.dtype} samples is not known. Give floats within [-1, 1].")
    blocks = np.array_split(channels, 1 + channels.size // 2**20)
    return as_mono("The clip", lambda: ((rate, as_float(block)) for block in blocks))
