"""What `predict` does with a live model: it hears audio block by block, and encodes only the steps that update."""

import math
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from common.errors import UserError
from common.features.feature_set import FeatureSet
from common.features.spans import FRAME_SAMPLES
from common.features.speech import activity
from common.io.audio import RATE, Samples, audio_blocks
from common.io.decoding import audio_seconds, piped
from common.io.messages import progress
from common.numerics.cores import thread_pool
from skipemo.corpora import Unusable
from skipemo.stream import Rows, Stream
from skipemo.tracker import Tracker

Followed = tuple[dict[str, Rows], dict[str, np.ndarray], list[Unusable]]  # and the spoken tenths of a second, by name


def follow_pipe(stream: Stream) -> Iterator[Rows]:
    """The rows of the audio on standard input."""
    for rate, block in piped(sys.stdin.buffer):  # type: ignore[arg-type]
        yield stream.feed_audio(block, rate)
    yield stream.finish()


def follow_files(tracker: Tracker, encoder: FeatureSet, files: Mapping[str, Path]) -> Followed:
    rows, speech, unusable = {}, {}, []

    def follow(path: Path) -> tuple[Rows, np.ndarray]:
        stream, parts, sizes = Stream(tracker, encoder), [], []

        def fed(block: Samples) -> Samples:  # one decoding serves the stream and the search for speech
            parts.append(stream.feed_audio(block, RATE))
            sizes.append(len(block))
            advance(len(block) / RATE)
            return block

        spoken = activity(map(fed, audio_blocks(path))).by_frame(math.ceil(sum(sizes) / FRAME_SAMPLES))
        return Rows.joined([*parts, stream.finish()]), spoken

    seconds = round(sum(map(_seconds, files.values())))
    with progress("Seconds of audio", seconds) as advance, thread_pool(wait=False) as pool:
        for name, job in {name: pool.submit(follow, path) for name, path in files.items()}.items():
            try:
                rows[name], speech[name] = job.result()
            except UserError as error:
                unusable.append(Unusable(name, str(error)))
    return rows, speech, unusable


def _seconds(path: Path) -> float:
    try:
        return audio_seconds(path)
    except UserError:  # which decoding it will raise again
        return 0
