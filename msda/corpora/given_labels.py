"""The labels of a few of a target's clips, from a manifest of their own."""

import unicodedata
from collections import defaultdict
from pathlib import Path

from common.errors import UserError
from common.io.files import on_disk, printable
from msda.corpora.clips import Clip
from msda.corpora.listing import Listing


def matched_labels(given: Listing, target: Listing) -> dict[str, str]:
    """By the id of the target's clip. A file is named from the manifest or from the target, or by its name alone."""

    def keys(clip: Clip, root: Path) -> list[tuple]:
        name = unicodedata.normalize("NFC", clip.file)
        return [(key, clip.start, clip.end) for key in ((root / on_disk(clip.file)).resolve(), name, Path(name).name)]

    index: dict[tuple, set[str]] = defaultdict(set)
    for clip in target.clips:
        for key in (*keys(clip, target.root), (printable(clip.file), clip.start, clip.end)):  # as in predictions.csv
            index[key].add(clip.id)
    labels: dict[str, str] = {}
    for clip in (clip for clip in given.clips if clip.emotion):
        found = next((index[key] for key in keys(clip, given.root) if key in index), set())
        if len(found) != 1:
            count = "several clips" if found else "no clip"
            raise UserError(
                f"{given.name} labels {clip.id}, which names {count} of {target.name}. Give its path and times."
            )
        labels[min(found)] = clip.emotion or ""
    return labels
