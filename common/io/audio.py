"""Any audio as 16 kHz mono."""

import math
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soxr
from jaxtyping import Float

from common.errors import UserError
from common.io.decoding import Channels, as_float, decoded

RATE = 16_000
_EXPORTS = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".aifc", ".au", ".sph", ".w64", ".rf64")
_FROM_PHONES = (".m4a", ".aac", ".amr", ".caf", ".wma", ".3ga", ".weba", ".mka")
_VIDEOS = (".webm", ".mp4", ".m4v", ".mov", ".mkv", ".3gp", ".3gpp", ".3g2", ".avi", ".wmv", ".ogv")
AUDIO_SUFFIXES = _EXPORTS + _FROM_PHONES + _VIDEOS
SHORTEST_SECONDS, MOST_CHANNELS = 0.1, 64
_OVERLOAD = 8  # times full scale; a lossy codec overshoots by far less
_END_SLACK = 0.5  # seconds by which an annotated end may pass the file's
_DEAD = 1e-3  # of the loudest channel's power
_INVERTED = -0.5  # correlation; two microphones in one room stay above it

Samples = Float[np.ndarray, " samples"]
_Blocks = Callable[[], Iterator[tuple[int, Channels]]]


class Excerpt(NamedTuple):
    """A stretch of a file, in seconds. By default, all of it."""

    path: Path
    start: float = 0.0
    end: float | None = None

    @property
    def whole(self) -> bool:
        return not self.start and self.end is None

    def __str__(self) -> str:
        until = "its end" if self.end is None else f"{self.end:g} s"
        return str(self.path) if self.whole else f"{self.path} from {self.start:g} s to {until}"

    def seconds(self, file_seconds: float) -> float:
        """How long it lasts. Refuses times that the file does not have."""
        if max(self.start, (self.end or 0) - _END_SLACK) > file_seconds:
            raise UserError(f"{self} lies past the file's end at {file_seconds:.3f} s. Give the times in seconds.")
        seconds = min(file_seconds, math.inf if self.end is None else self.end) - self.start
        if round(seconds, 6) < SHORTEST_SECONDS:
            raise _too_short(self, seconds)
        return seconds


def without_originals(paths: Sequence[Path]) -> list[Path]:
    """Drops each video or phone recording that lies beside what it was converted to."""
    converted = {path.with_suffix("") for path in paths if path.suffix.lower() in _EXPORTS}
    originals = _FROM_PHONES + _VIDEOS
    return [path for path in paths if path.suffix.lower() not in originals or path.with_suffix("") not in converted]


def read_audio(path: Path) -> Samples:
    """Mixes the channels and resamples to `RATE`. The result is float32 within [-1, 1]."""
    return as_mono(path, lambda: decoded(path))


def as_mono(name: Path | str, blocks: _Blocks) -> Samples:
    """`read_audio` for any source of blocks, each with its rate."""

    def joined(parts: Iterator[Samples]) -> Samples:
        buffer = bytearray()  # grows in place, where joining a list would hold everything twice
        for part in parts:
            buffer += part.data
        return np.frombuffer(buffer, np.float32)

    mixer = _Mixer(name, blocks)
    return mixer.scaled(mixer.settled(joined))


def audio_blocks(path: Path) -> Iterator[Samples]:
    """The samples of `read_audio`, seconds at a time. A first pass finds the level and any fault."""
    mixer = _Mixer(path, lambda: decoded(path))
    mixer.settled(lambda parts: deque(parts, maxlen=0))
    return map(mixer.scaled, mixer.mixed())


def cut_each(path: Path, excerpts: Sequence[Excerpt]) -> Iterator[Samples | UserError]:
    """Excerpts of one file, by rising start, with only one in memory. Seeking is not exact in MP3 and OGG."""
    try:
        blocks = audio_blocks(path)
    except UserError as error:
        yield from [error.with_traceback(None)] * len(excerpts)
        return
    held, read = np.empty(0, np.float32), 0  # `held` ends at sample `read`
    for excerpt in excerpts:
        start, stop = round(excerpt.start * RATE), sys.maxsize if excerpt.end is None else round(excerpt.end * RATE)
        parts = [held[max(start - read + len(held), 0) :]]
        while read < stop and (block := next(blocks, None)) is not None:
            parts.append(block[max(start - read, 0) :].copy())
            read += len(block)
        samples = (held := np.concatenate(parts))[: stop - start]
        silent = not len(samples) or np.ptp(samples) == 0
        yield (
            UserError(f"{excerpt} is silent, so it has no speech. Check the times, or remove the row.")
            if silent
            else samples
        )


class Resampler:
    """To `RATE`, a block at a time. How the blocks are cut changes no sample, and their rate may change midway."""

    def __init__(self) -> None:
        self._rate = RATE
        self._stream: soxr.ResampleStream | None = None

    def feed(self, samples: Samples, rate: int) -> Samples:
        if rate != self._rate:
            rest = self.flush()
            self._rate, self._stream = rate, None if rate == RATE else soxr.ResampleStream(rate, RATE, 1)
            return np.concatenate([rest, self.feed(samples, rate)])
        return self._stream.resample_chunk(samples) if self._stream else samples

    def flush(self) -> Samples:
        """What the filter still holds at the end."""
        stream, self._stream, self._rate, nothing = self._stream, None, RATE, np.empty(0, np.float32)
        return stream.resample_chunk(nothing, last=True) if stream else nothing


def checked_rate(rate: Any) -> int:
    if not isinstance(rate, int | float | np.number) or not 1000 <= rate <= 1e6:
        raise UserError(f"Samples need their rate in Hz, such as rate=16000, not rate={rate}.")
    return round(float(rate))


def live_mono(block: np.ndarray) -> Samples:
    """The mean of the channels. One block cannot show a stream's scale, so that has to be the usual one."""
    if block.ndim not in (1, 2) or (block.ndim == 2 and not 0 < block.shape[1] <= MOST_CHANNELS):
        raise UserError(f"The samples have the shape {block.shape}. Give [samples] or [samples, channels].")
    known = block.dtype.kind == "f" or block.dtype in ("i2", "i4", "u1")
    if not known or not (np.abs(floats := as_float(block)) < _OVERLOAD).all():
        raise UserError(
            f"These {block.dtype} samples are not finite, or on an unknown scale. Give floats within [-1, 1], or int16."
        )
    return floats.mean(axis=1) if floats.ndim == 2 else floats


class _Mixer:
    """Takes the channels' mean, unless the whole recording shows that one is inverted or dead."""

    def __init__(self, name: Path | str, blocks: _Blocks):
        self._name, self._blocks = name, blocks
        self._covariances: dict[int, np.ndarray] = {}  # by the number of channels, as are the gains
        self._gains: dict[int, np.ndarray] = {}
        self._low, self._high, self._seconds = math.inf, -math.inf, 0.0

    def settled[T](self, consume: Callable[[Iterator[Samples]], T]) -> T:
        result = consume(self.mixed())
        gains = {count: _gains(covariance) for count, covariance in self._covariances.items()}
        if any((gain != 1).any() for gain in gains.values()):
            del result
            self._gains, self._low, self._high, self._seconds = gains, math.inf, -math.inf, 0.0
            result = consume(self.mixed())
        if round(self._seconds, 6) < SHORTEST_SECONDS:
            raise _too_short(self._name, self._seconds)
        if self._low == self._high:
            raise UserError(f"{self._name} is silent, so it has no speech. Replace or remove it.")
        return result

    def mixed(self) -> Iterator[Samples]:
        resampler = Resampler()
        yield from (resampler.feed(self._mix(rate, block), rate) for rate, block in self._blocks())
        yield resampler.flush()

    def scaled(self, samples: Samples) -> Samples:
        """Float files may hold any scale, such as that of 16-bit integers, which clipping would destroy."""
        samples /= max(1.0, -self._low, self._high)
        return np.clip(samples, -1, 1, out=samples)

    def _mix(self, rate: int, block: Channels) -> Samples:
        if not np.isfinite(block).all():
            raise UserError(f"{self._name} has samples that are not finite. Export it again.")
        if (count := block.shape[1]) > 1:
            centred = block.T.astype(np.float64, order="C")
            centred -= centred.mean(axis=1, keepdims=True)
            self._covariances[count] = self._covariances.get(count, 0) + centred @ centred.T
        block = block * self._gains[count] if count in self._gains else block
        mono = block.mean(axis=1) if count > 1 else block.ravel()
        self._low, self._high = min(self._low, float(mono.min())), max(self._high, float(mono.max()))
        self._seconds += len(mono) / rate
        return mono


def _gains(covariance: Float[np.ndarray, "channels channels"]) -> Float[np.ndarray, " channels"]:
    """Turns over a channel that mirrors an earlier one, and makes up the level that dead ones take from the mean."""
    power, signs = covariance.diagonal(), np.ones(len(covariance), np.float32)
    live = np.flatnonzero(power > _DEAD * power.max())
    for place, channel in enumerate(live[1:], 1):
        earlier = live[:place]
        correlations = signs[earlier] * covariance[channel, earlier] / np.sqrt(power[channel] * power[earlier])
        signs[channel] = -1 if correlations[np.abs(correlations).argmax()] < _INVERTED else 1
    return signs * (len(signs) / (len(live) or len(signs)))


def _too_short(name: object, seconds: float) -> UserError:
    return UserError(f"{name} lasts {seconds:.3f} s. Audio must last {SHORTEST_SECONDS} s or more.")
