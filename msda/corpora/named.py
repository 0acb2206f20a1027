"""Corpora whose file names give the speaker and the emotion."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msda.corpora.clips import Clip, emotion_name


class Layout(NamedTuple):
    name: str
    pattern: str  # for a file's lower-case stem
    codes: Mapping[str, str] = {}

    def clip(self, file: Path) -> Clip | None:
        match = re.fullmatch(self.pattern, file.stem.lower())
        if match is None:
            return None
        emotion = self.codes.get(match["emotion"], match["emotion"])
        return Clip(file.as_posix(), emotion_name(emotion), match["speaker"])


LAYOUTS = (
    Layout(
        "EmoDB",
        r"(?P<speaker>\d\d)[ab]\d\d(?P<emotion>[nwftael])[a-z]",
        {"n": "neutral", "w": "angry", "f": "happy", "t": "sad", "a": "fear", "e": "disgust", "l": "boredom"},
    ),
    Layout(
        "RAVDESS",
        r"03-01-(?P<emotion>0[1-8])(-\d\d){3}-(?P<speaker>\d\d)",  # 03-01 is audio of speech; 03-02 is song
        {
            "01": "neutral",
            "02": "calm",
            "03": "happy",
            "04": "sad",
            "05": "angry",
            "06": "fear",
            "07": "disgust",
            "08": "surprise",
        },
    ),
    Layout("nEMO", r"(?P<speaker>[a-z]{2}\d)_(?P<emotion>neutral|anger|happiness|sadness|fear|surprised)_\d+"),
)


def recognise(files: Sequence[Path]) -> tuple[str, list[Clip]]:
    """The layouts that the names follow, and a clip for each file. A file that follows none has no label."""
    names, clips = {}, []
    for file in files:
        layout, clip = next(((layout, clip) for layout in LAYOUTS if (clip := layout.clip(file))), (None, None))
        if layout and clip:
            names[layout.name] = True
            clip = clip._replace(speaker=f"{layout.name} {clip.speaker}")  # ids collide between corpora
        clips.append(clip or Clip(file.as_posix()))
    return " and ".join(names) or "unlabelled audio", clips
