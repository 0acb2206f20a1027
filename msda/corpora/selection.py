"""Which clips a run uses, and its account of them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from common.errors import UserError
from common.io.files import on_disk, printable
from msda.corpora.clips import Clip
from msda.corpora.listing import Listing

_MOST_CODES = 20  # whole numbers that may stand for classes


def choose(
    listing: Listing, classes: Sequence[str] | None, unlabelled: bool, others_too: bool = False
) -> tuple[Listing, list[str]]:
    """The clips of `classes` or of any emotion, and perhaps those with none or another. Lines say what was found."""
    proper = [clip for clip in listing.clips if not clip.excluded]
    _refuse_ratings(listing)
    if not listing.clips and listing.stored:
        raise UserError(next(iter(listing.stored.problems.values())) + f" No other clip of {listing.name} is usable.")
    # As in the paper, unless excited is a class of its own.
    merged = {"excited": "happy"} if classes and "happy" in classes and "excited" not in classes else {}
    kept, others = [], []
    for clip in proper:
        emotion = merged.get(clip.emotion or "", clip.emotion)
        if unlabelled if emotion is None else others_too or classes is None or emotion in classes:
            kept.append(clip._replace(emotion=emotion))
        else:
            others.append(clip)
    excluded = _counted(clip.excluded for clip in listing.clips if clip.excluded)
    if not kept:
        raise UserError(
            f"{listing.name} ({listing.layout}, in {listing.root}) has no clip of the classes "
            f"{', '.join(classes or ())} (found: {_emotions(others) or excluded}). Set --classes, name the folder "
            "that also holds the labels, or give a CSV with the columns file and emotion, each emotion as a word."
            + "".join(f"\n{line}" for line in remarks(listing))
        )
    chosen, excited = listing._replace(clips=kept), sum(clip.emotion in merged for clip in proper)
    lines = {
        describe(chosen): True,
        f"In {listing.name}, happy includes {excited} excited.": excited,
        f"Left out of {listing.name}, as not one of the classes: {_emotions(others)}.": others,
        f"Left out of {listing.name}: {excluded}.": excluded,
    }
    return chosen, [line for line, holds in lines.items() if holds] + remarks(listing)


def remarks(listing: Listing) -> list[str]:
    """What every command says of a corpus besides its counts."""
    return [printable(line) for line in (*listing.notes, *(f"Warning: {warning}" for warning in listing.warnings))]


def describe(listing: Listing) -> str:
    speakers = len({clip.speaker for clip in listing.clips} - {None})
    clips = f"{len(listing.clips)} clip{'s' * (len(listing.clips) != 1)}"
    counts = f"{clips}, {speakers or 'no known'} speaker{'s' * (speakers != 1)}"
    return f"{listing.name} ({listing.layout}): {counts}; {_emotions(listing.clips)}."


def overlap(first: Listing, second: Listing) -> list[str]:
    """Warns of speakers and audio files that both have. An id means one speaker only within one corpus."""
    speakers = {clip.speaker for clip in first.clips} & {clip.speaker for clip in second.clips}
    files = [
        {} if c.stored else {(c.root / on_disk(f)).resolve(): f for f in {x.file for x in c.clips}}
        for c in (first, second)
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


def _refuse_ratings(listing: Listing) -> None:
    labels = {clip.emotion or "" for clip in listing.clips}
    numbers = sorted(label for label in labels if re.fullmatch(r"[-+\u2212]?\d*[.,]?\d+(e[-+]?\d+)?", label))
    fractions = [number for number in numbers if re.search(r"[.,]\d*[1-9]|e-", number)]
    if fractions or len(numbers) > _MOST_CODES:
        raise UserError(
            f"{listing.name} (in {listing.root}) has labels such as {(fractions or numbers)[0]}, which are ratings and "
            "not classes. Write each emotion as a word, or track ratings over time with run_avec."
        )


def _emotions(clips: Iterable[Clip]) -> str:
    return _counted(clip.emotion or "unlabelled" for clip in clips)


def _counted(words: Iterable[str], most: int = 20) -> str:
    counts = sorted(Counter(words).items())
    return ", ".join(f"{count} {word}" for word, count in counts[:most]) + ", ..." * (len(counts) > most)
