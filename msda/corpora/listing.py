"""Recognises a corpus's layout from its files."""

from pathlib import Path

from common.audio import AUDIO_SUFFIXES
from common.errors import UserError
from common.files import files_under
from common.tables import TABLE_SUFFIXES
from msda.corpora.clips import Listing
from msda.corpora.manifest import read_manifest
from msda.corpora.named import recognise


def list_corpus(path: Path) -> Listing:
    """The clips of a manifest, a folder or a single audio file."""
    if path.is_file() and path.suffix.lower() in TABLE_SUFFIXES:
        return Listing(path.stem, "manifest", path.parent, read_manifest(path), str(path.resolve().parent))
    root, files = (path, files_under(path, AUDIO_SUFFIXES)) if path.is_dir() else (path.parent, [path])
    if not files:
        raise UserError(f"{path} has no audio files ({', '.join(AUDIO_SUFFIXES)}). Name a corpus folder or a CSV.")
    layout, clips = recognise([file.relative_to(root) for file in files])
    return Listing(path.resolve().name, layout, root, clips)
