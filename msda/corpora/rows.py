"""The rows of a table of text as clips."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from common.errors import UserError
from msda.corpora.clips import UNKNOWN, Clip, emotion_name
from msda.corpora.times import row_times

FILE = ("file", "path", "filename", "filepath", "wav", "audio", "file_id", "audio_path", "wav_path", "audio_file")
EMOTION = ("emotion", "label", "emo", "class", "emotion_label", "emotions", "labels")
_PEOPLE = ("speaker", "spk", "spkr", "actor", "participant", "subject", "subj", "talker", "person")
SPEAKER = (*(name + tail for name in _PEOPLE for tail in ("", "_id", "_name", "_code", "_no")), "speakers", "client_id")
_PART = re.compile(r"(?P<file>.+)#t=(?P<start>\d+(\.\d+)?)(,(?P<end>\d+(\.\d+)?))?")  # as `Clip.id` writes it


def clips_in(path: Path, table: pd.DataFrame, file: str, emotion: str | None, speaker: str | None) -> dict[int, Clip]:
    """A clip for each row, by its line. `file`, `emotion` and `speaker` name columns."""
    columns = (table[name] if name else [""] * len(table) for name in (file, emotion, speaker))
    (starts, ends, _), clips = row_times(path, table), {}
    for line, name, word, voice, start, end in zip(table.index, *columns, starts.tolist(), ends.tolist(), strict=True):
        if not name:
            raise UserError(f"{path}, line {line}: the file's name is missing. Add it, or remove the row.")
        times = 0.0 if np.isnan(start) else start, None if np.isnan(end) else end
        if part := _PART.fullmatch(name):
            name, named = part["file"], (float(part["start"]), float(part["end"]) if part["end"] else None)
            if not np.isnan(start) and times != named:
                raise UserError(f"{path}, line {line}: the times after #t= are not its start and end. Keep one pair.")
            times = named
        word, voice = (re.sub(r"^(\d+)\.0$", r"\1", cell) for cell in (word, voice))  # pandas' 3, beside empty cells
        voice = None if voice.casefold() in UNKNOWN else voice
        clips[line] = Clip(name.replace("\\", "/"), emotion_name(word), voice, *times)
    return clips


def place_of(clip: Clip) -> tuple[str, float, float | None]:
    return os.path.normpath(clip.file), clip.start, clip.end


def distinct(rows: Iterable[tuple[str, Clip]], cure: str) -> list[Clip]:
    """Drops repeats. Each row comes with its place, to name one that contradicts an earlier row."""
    clips: dict[tuple, Clip] = {}
    for place, clip in rows:
        if clips.setdefault(place_of(clip), clip)[1:] != clip[1:]:
            raise UserError(f"{place}: {clip.id} is listed before with another emotion or speaker. {cure}")
    return list(clips.values())
