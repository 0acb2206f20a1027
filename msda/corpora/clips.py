"""What every reader returns."""

from pathlib import Path
from typing import NamedTuple

CLASSES = ("neutral", "angry", "happy", "sad")

_SYNONYMS = {
    "neutral": ("neu", "normal", "neutrality"),
    "angry": ("ang", "anger"),
    "happy": ("hap", "happiness", "joy", "exc", "excited"),  # the paper merges excited into happy
    "sad": ("sadness",),
}


class Clip(NamedTuple):
    file: str  # relative to the corpus
    emotion: str | None = None
    speaker: str | None = None


class Listing(NamedTuple):
    name: str
    layout: str
    root: Path
    clips: list[Clip]
    origin: str = ""  # what its speaker ids belong to; those from file names say that themselves


def emotion_name(word: str) -> str | None:
    """One of `CLASSES` for any usual word for it. Other emotions keep their word."""
    word = word.strip().casefold()
    return next((name for name, words in _SYNONYMS.items() if word in words), word or None)
