"""The sound of an audio or video file as it is stored, from FFmpeg."""

import io
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import BinaryIO, NamedTuple

import numpy as np
from jaxtyping import Float
lazy import av

from common.errors import UserError
from common.io.containers import ends_inside_ogg_page, stated_bytes
from common.io.messages import say

LONGEST_SECONDS, LARGEST_BYTES = 24 * 3600, 100 * 10**9
_BLOCK_VALUES = 1 << 17
_WHOLE = 0.98  # headers are often off by a little
_TAG_BYTES = 2048  # what a tag after the audio may take
_GAP_SECONDS = 0.25  # a shorter jump in the timestamps is jitter
# FFmpeg goes by a file's content, and would follow a playlist to other files or to the network.
_ONE_FILE = {
    "format_whitelist": "aac,aiff,amr,asf,au,avi,caf,flac,matroska,mov,mp3,nistsphere,ogg,w64,wav",
    "protocol_whitelist": "none",
}

Channels = Float[np.ndarray, "frames channels"]


class _Source(NamedTuple):
    file: BinaryIO
    size: int
    container: av.container.InputContainer
    stream: av.AudioStream
    stated_bytes: int  # 0 unless the header knows them, as are the seconds
    seconds: float


def audio_seconds(path: Path) -> float:
    """Without decoding: from the header, or else from the packets' times."""
    with _opened(path) as source:
        if source.seconds:
            return source.seconds
        ends = ((p.pts + (p.duration or 0)) * p.time_base for p in source.container.demux(source.stream) if p.pts)
        return _within_limit(path, max(0, float(max(ends, default=0)) - _origin(source)))


def decoded(path: Path) -> Iterator[tuple[int, Channels]]:
    """Blocks of float32, each with its rate. A file that is not whole raises, at the latest after its last block."""
    with _opened(path) as source:
        if (tracks := len(source.container.streams.audio)) > 1:
            say(f"{path} has {tracks} sound tracks, and only its main one is used.")
        for (rate, channels, _), parts in itertools.groupby(_parts(path, source), _form):
            held, count = [], 0
            for _, part in parts:
                held.append(part)
                if (count := count + len(part)) >= min(_BLOCK_VALUES // channels, 30 * rate):
                    yield rate, as_float(np.concatenate(held))
                    held, count = [], 0
            if held:
                yield rate, as_float(np.concatenate(held))


def piped(pipe: io.BufferedIOBase) -> Iterator[tuple[int, Channels]]:
    """Blocks with their rates, each as soon as it has arrived. A live stream stops anywhere, so no end is a fault."""
    arrived = SimpleNamespace(read=pipe.read1)  # `read` would wait until FFmpeg's whole buffer is full
    try:
        with av.open(arrived, "r", container_options=_ONE_FILE | {"probesize": "32"}) as container:
            for frame in container.decode(_sound_track(container, "Standard input")):
                yield frame.sample_rate, as_float(_channels(frame))
    except av.FFmpegError as error:
        raise UserError(
            f"Standard input cannot be read as audio ({error.strerror}). Send WAV with its header, as arecord and "
            "`ffmpeg -i SOURCE -f wav -` do."
        ) from None


def as_float(samples: np.ndarray) -> np.ndarray:
    """An integer type's whole range becomes [-1, 1)."""
    result = samples.astype(np.float32, order="C")
    if samples.dtype.kind in "iu":
        result *= 2.0 ** (1 - 8 * samples.itemsize)
        result -= samples.dtype.kind == "u"
    return result


@contextmanager
def opened_file(path: Path) -> Iterator[tuple[BinaryIO, int]]:
    """The file and its size."""
    try:
        if (size := path.stat().st_size) > LARGEST_BYTES:
            raise UserError(f"{path} has {size / 1e9:.0f} GB, and the limit is {LARGEST_BYTES / 1e9:.0f}. Split it.")
        if not size:
            raise UserError(f"{path} is empty, so it cannot be read as audio. Copy it again, or remove it.")
        with path.open("rb") as file:
            yield file, size
    except av.FFmpegError as error:
        raise UserError(
            f"{path} cannot be read as audio ({error.strerror}). Copy it again, or save it as WAV."
        ) from None
    except OSError as error:
        raise UserError(f"{path} cannot be opened: {error.strerror}. Check the path.") from None


def _channels(frame: av.AudioFrame) -> np.ndarray:
    return frame.to_ndarray().T if frame.format.is_planar else frame.to_ndarray().reshape(frame.samples, -1)


def _form(part: tuple[int, np.ndarray]) -> tuple[int, int, np.dtype]:
    return part[0], part[1].shape[1], part[1].dtype  # any may change midway, as in joined MP3s


def _parts(path: Path, source: _Source) -> Iterator[tuple[int, np.ndarray]]:
    """Each frame, and silence for the gaps that a muted call leaves, so that times stay true."""
    kind, size, origin, seconds, end, junk = source.container.format.name, source.size, _origin(source), 0.0, 0, 0
    for packet in source.container.demux(source.stream):
        end = max(end, (packet.pos or 0) + packet.size)
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            frames, junk = [], junk + 1
        # Tags reach the decoder as a packet, between joined MP3s or after a FLAC whose length is checked below.
        if junk > (2 + seconds / 2 if kind == "mp3" else kind == "flac" and bool(source.seconds)):
            raise _cut_short(path)
        for frame in frames:
            rate, array = frame.sample_rate, _channels(frame)
            if (gap := (frame.time or 0) - origin - seconds) > _GAP_SECONDS:
                seconds = _within_limit(path, seconds + gap)
                for left in range(round(gap * rate), 0, -rate):
                    yield rate, np.zeros((min(left, rate), array.shape[1]), np.float32)
            # FFmpeg ends a Vorbis file of one page a few milliseconds early or late.
            if kind == "ogg" and 0 < (left := round((source.seconds - seconds) * rate)) < len(array):
                array = array[:left]
            seconds = _within_limit(path, seconds + len(array) / rate)
            yield rate, array
    if kind == "ogg" and seconds and source.stream.cctx.name == "vorbis" and 0 < source.seconds - seconds < 0.1:
        yield rate, np.zeros((round((source.seconds - seconds) * rate), array.shape[1]), np.float32)
    stated = source.stated_bytes
    if (
        (size < _WHOLE * stated and (kind != "wav" or end + 8 > size))
        or (not stated and seconds + 0.1 < _WHOLE * source.seconds)
        or (kind == "ogg" and ends_inside_ogg_page(source.file, size))
    ):
        raise _cut_short(path)
    if kind in ("wav", "aiff") and stated and size * _WHOLE > max(stated, end) + _TAG_BYTES:  # a recorder that died
        raise UserError(f"{path} holds more than its header says. Save it as WAV with an audio editor.")


@contextmanager
def _opened(path: Path) -> Iterator[_Source]:
    with opened_file(path) as (file, size):
        if (head := file.read(32)).startswith(b"version https://git-lfs"):
            raise UserError(f"{path} is a Git LFS pointer, not audio. Run `git lfs pull`.")
        stated = stated_bytes(file)
        file.seek(0)
        # Searching a WAV's samples for another codec would take most of a short clip's time.
        options = _ONE_FILE | ({"probesize": "32"} if head[8:12] == b"WAVE" else {})
        with av.open(file, "r", container_options=options) as container:
            stream = _sound_track(container, path)
            # FFmpeg guesses these from the bit rate, as it does for an MP3 that its header does not account for.
            kind, unstated = container.format.name, size * _WHOLE > (stated or 0)
            guessed = stated == 0 or kind in ("aac", "amr", "asf") or (kind == "mp3" and unstated)
            seconds = 0 if guessed else float((stream.duration or 0) * (stream.time_base or 0))
            yield _Source(file, size, container, stream, stated or 0, _within_limit(path, seconds))


def _sound_track(container: av.container.InputContainer, name: Path | str) -> av.AudioStream:
    if not isinstance(stream := container.streams.best("audio"), av.AudioStream):
        lack = "no sound track" + " that can be decoded" * bool(container.streams.audio)
        raise UserError(f"{name} has {lack}. Export it with its sound, or remove it.")
    return stream


def _origin(source: _Source) -> float:
    return (source.container.start_time or 0) / av.time_base


def _within_limit(path: Path, seconds: float) -> float:
    if seconds > LONGEST_SECONDS:
        raise UserError(
            f"{path} lasts {seconds / 3600:.1f} hours, and the limit is {LONGEST_SECONDS // 3600}. Split it."
        )
    return seconds


def _cut_short(path: Path) -> UserError:
    return UserError(f"{path} is cut short or damaged. Copy it again, or save it as WAV.")
