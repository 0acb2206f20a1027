"""Features from audio, and their cache."""

from pathlib import Path

from common.errors import UserError
from common.features import opensmile
from common.features.feature_set import WHOLE, FeatureSet
from common.features.spans import SEGMENTS, Segments
from common.features.windows import sliding
lazy from common.features.speech import speech_of
lazy from common.features.whisper import Whisper

WHISPERS = ("whisper-tiny", "whisper-base", "whisper-small")
_LAST_BLOCK_OF_SPEECH = 7  # the time that dropping the pauses saves pays for one more block


def clip_feature_set(name: str, segments: Segments = SEGMENTS) -> FeatureSet:
    """Features of a clip and of its segments: `[1 + segments, views, width]`."""
    if name == "is10":
        return opensmile.is10(segments)
    if name.endswith(WHOLE):
        return Whisper(_known(name.removesuffix(WHOLE), "is10")).utterances(segments)._replace(name=name)
    return (
        Whisper(_known(name, "is10"), last_block=_LAST_BLOCK_OF_SPEECH).utterances(segments)._replace(prepare=speech_of)
    )


def frame_feature_set(name: str, live: bool = False) -> FeatureSet:
    """Features of every 100 ms: `[frames, features]`. With `live`, they hear no later audio."""
    if live:
        return sliding(window_feature_set(name))
    return opensmile.egemaps() if name == "egemaps" else Whisper(_known(name, "egemaps")).frames()


def window_feature_set(name: str) -> FeatureSet:
    """Features of one window of a live feed: `[features]`."""
    return opensmile.egemaps_of_window() if name == "egemaps" else Whisper(_known(name, "egemaps")).window()


def _known(name: str, other: str) -> str:
    if name.removeprefix("openai/") not in WHISPERS and not Path(name).expanduser().is_dir():
        raise UserError(
            f"--features={name} is not known. Choose from: {', '.join(WHISPERS)}, {other}, or a Whisper folder."
        )
    return name
