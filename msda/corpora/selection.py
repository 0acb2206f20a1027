"""Which clips a run uses, and its account of them."""

from collections import Counter
from collections.abc import Iterable, Sequence

from common.errors import UserError
from msda.corpora.clips import Clip, printable
from msda.corpora.listing import Listing


def choose(listing: Listing, classes: Sequence[str] | None, unlabelled: bool) -> tuple[Listing, list[str]]:
    """The clips of `classes`, or of any emotion, and perhaps those without one. Lines say what was found."""
    proper = [clip for clip in listing.clips if not clip.excluded]
    # As in the paper, unless excited is a class of its own.
    merged = {"excited": "happy"} if classes and "happy" in classes and "excited" not in classes else {}
    kept, others = [], []
    for clip in proper:
        emotion = merged.get(clip.emotion or "", clip.emotion)
        if unlabelled if emotion is None else classes is None or emotion in classes:
            kept.append(clip._replace(emotion=emotion))
        else:
            others.append(clip)
    excluded = _counted(clip.excluded for clip in listing.clips if clip.excluded)
    if not kept:
        raise UserError(
            f"{listing.name} ({listing.layout}, in {listing.root}) has no clip of the classes "
            f"{', '.join(classes or ())} (found: {_emotions(others) or excluded}). Set --classes, name the folder "
            "that also holds the labels, or give a CSV with the columns file and emotion, each emotion as a word."
        )
    chosen, excited = listing._replace(clips=kept), sum(clip.emotion in merged for clip in proper)
    lines = {
        describe(chosen): True,
        f"In {listing.name}, happy includes {excited} excited.": excited,
        f"Left out of {listing.name}, as not one of the classes: {_emotions(others)}.": others,
        f"Left out of {listing.name}: {excluded}.": excluded,
        **{f"Warning: {printable(warning)}": True for warning in listing.warnings},
    }
    return chosen, [line for line, holds in lines.items() if holds]


def describe(listing: Listing) -> str:
    speakers = len({clip.speaker for clip in listing.clips} - {None})
    counts = f"{len(listing.clips)} clips, {speakers or 'no known'} speakers"
    return f"{listing.name} ({listing.layout}): {counts}; {_emotions(listing.clips)}."


def overlap(first: Listing, second: Listing) -> list[str]:
    """Warns of speakers and audio files that both have. An id means one speaker only within one corpus."""
    speakers = {clip.speaker for clip in first.clips} & {clip.speaker for clip in second.clips}
    files = [
        {} if c.stored else {(c.root / f).resolve(): f for f in {x.file for x in c.clips}} for c in (first, second)
    ]
    names = first.name, second.name
    return [
        *on_both_sides("speakers", filter(None, speakers if first.origin == second.origin else ()), *names),
        *on_both_sides("recordings", (files[1][path] for path in files[0].keys() & files[1].keys()), *names),
    ]


def on_both_sides(kind: str, shared: Iterable[str], first: str, second: str) -> list[str]:
    if not (names := sorted(map(printable, shared))):
        return []
    return [
        f"Warning: {first} and {second} share {kind} ({len(names)}: "
        f"{', '.join(names[:3])}{', ...' * (len(names) > 3)}), so scores between them are not cross-corpus."
    ]


def _emotions(clips: Iterable[Clip]) -> str:
    return _counted(clip.emotion or "unlabelled" for clip in clips)


def _counted(words: Iterable[str], most: int = 20) -> str:
    counts = sorted(Counter(words).items())
    return ", ".join(f"{count} {word}" for word, count in counts[:most]) + ", ..." * (len(counts) > most)
