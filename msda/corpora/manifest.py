"""A user's own corpus: a CSV with the columns `file`, `emotion` and `speaker`."""

import os
from pathlib import Path

from common.errors import UserError
from common.tables import find_column, read_table
from msda.corpora.clips import Clip, emotion_name

_FILE = ("file", "path", "filename", "filepath", "wav", "audio", "file_id", "audio_path", "wav_path")
_EMOTION = ("emotion", "label", "emo", "class")
_SPEAKER = ("speaker", "speaker_id", "spk", "actor")


def read_manifest(path: Path) -> list[Clip]:
    table = read_table(path, _FILE, as_text=True)
    if find_column(table, ("start", "start_time")) and find_column(table, ("end", "end_time")):
        raise UserError(f"{path} has start and end times, but each row must be a whole file. Cut the audio first.")
    files, emotions, speakers = (
        table[column] if (column := find_column(table, names)) else [""] * len(table)
        for names in (_FILE, _EMOTION, _SPEAKER)
    )
    clips: dict[str, Clip] = {}
    for line, file, emotion, speaker in zip(table.index, files, emotions, speakers, strict=True):
        if not file:
            raise UserError(f"{path}, line {line}: the file's name is missing. Add it, or remove the row.")
        clip = Clip(file.replace("\\", "/"), emotion_name(emotion), speaker or None)
        if clips.setdefault(os.path.normpath(clip.file), clip)[1:] != clip[1:]:
            raise UserError(f"{path}, line {line}: {file} is listed before with another emotion or speaker. Keep one.")
    return list(clips.values())
