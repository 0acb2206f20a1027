"""Any audio file as 16 kHz mono."""

from pathlib import Path

import numpy as np
import soundfile
import soxr
from jaxtyping import Float

from common.errors import UserError

RATE = 16_000
AUDIO_SUFFIXES = (".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff", ".au", ".sph")
_SHORTEST_SECONDS = 0.1


def read_audio(path: Path) -> Float[np.ndarray, " samples"]:
    """Mixes the channels and resamples to `RATE`. The result is float32 within [-1, 1]."""
    try:
        with path.open("rb") as file:
            if file.read(23) == b"version https://git-lfs":
                raise UserError(f"{path} is a Git LFS pointer, not audio. Run `git lfs pull`.")
        with soundfile.SoundFile(path) as sound:
            rate = sound.samplerate
            blocks = [block.mean(axis=1) for block in sound.blocks(1 << 20, dtype="float32", always_2d=True)]
    except soundfile.LibsndfileError as error:
        raise UserError(f"{path} cannot be read as audio ({error.error_string}) Save it as WAV or FLAC.") from None
    samples = np.concatenate([np.zeros(0, np.float32), *blocks])
    if len(samples) < _SHORTEST_SECONDS * rate:
        raise UserError(f"{path} lasts {len(samples) / rate:.3f} s. Audio must last {_SHORTEST_SECONDS} s or more.")
    if not np.isfinite(samples).all():
        raise UserError(f"{path} has samples that are not finite. Export it again.")
    if np.ptp(samples) == 0:
        raise UserError(f"{path} is silent, or its channels cancel out. Replace or remove it.")
    # Float files may hold any scale, such as that of 16-bit integers, which clipping would destroy.
    samples /= max(1.0, float(np.abs(samples).max()))
    return np.clip(samples if rate == RATE else soxr.resample(samples, rate, RATE), -1, 1)
