"""From a path to a corpus of features, and the command `extract`."""

from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np

from common.console import say
from common.errors import UserError
from common.features import clip_extractor
from common.features.cache import extract
from common.features.spans import Segments
from common.files import existing
from msda.config import ExtractConfig
from msda.corpora.clips import Clip
from msda.corpora.featured import Corpus, save_corpus, saved_corpus
from msda.corpora.listing import list_corpus

SEGMENTS = Segments(parts=5, shortest=0.25)


def load_corpus(path: Path, features: str, choose: Callable[[list[Clip]], list[bool]] | None = None) -> Corpus:
    """Reads audio or saved features. `choose` marks the clips that are wanted, so that no others are extracted."""
    if saved := saved_corpus(path):
        if saved.extractor != features:
            raise UserError(
                f"{path} holds {saved.extractor} features, not {features}. Set --features, or extract again."
            )
        return saved.only(choose(saved.clips)) if choose else saved
    listing = list_corpus(path)
    clips = listing.clips
    if choose:
        clips = [clip for clip, wanted in zip(clips, choose(clips), strict=True) if wanted]
    extractor = clip_extractor(features, SEGMENTS)
    results = extract(extractor, [listing.root / clip.file for clip in clips])
    problems = {clip.file: str(r) for clip, r in zip(clips, results, strict=True) if isinstance(r, UserError)}
    arrays = [result for result in results if isinstance(result, np.ndarray)]
    if not arrays:
        raise UserError(
            next(iter(problems.values())) + (f" No other clip of {path} is usable either." * (len(clips) > 1))
        )
    usable = [clip for clip in clips if clip.file not in problems]
    return Corpus(
        listing.name, listing.layout, features, usable, np.stack(arrays), problems, listing.origin, extractor.weights
    )


def of_classes(path: Path, classes: Collection[str], keep_unlabelled: bool) -> Callable[[list[Clip]], list[bool]]:
    """Chooses the clips of `classes`, and says what that leaves out."""

    def choose(clips: list[Clip]) -> list[bool]:
        keep = [clip.emotion in classes or (keep_unlabelled and clip.emotion is None) for clip in clips]
        dropped = Counter(clip.emotion or "unlabelled" for clip, kept in zip(clips, keep, strict=True) if not kept)
        summary = ", ".join(f"{count} {emotion}" for emotion, count in dropped.most_common(12))
        if not any(keep):
            raise UserError(
                f"{path} has no clip of the classes {', '.join(classes)} (found: {summary}). "
                "Give a CSV with the columns file and emotion, and write each emotion as a word."
            )
        if dropped:
            say(f"Left out of {path}, as not one of the classes: {summary}.")
        return keep

    return choose


def describe(corpus: Corpus) -> str:
    emotions = Counter(clip.emotion or "unlabelled" for clip in corpus.clips)
    speakers = len({clip.speaker for clip in corpus.clips} - {None})
    lines = [
        f"{corpus.name} ({corpus.layout}): {len(corpus.clips)} clips, {speakers or 'no known'} speakers; "
        + ", ".join(f"{count} {emotion}" for emotion, count in sorted(emotions.items()))
        + (f"; {len(corpus.problems)} unusable." if corpus.problems else ".")
    ]
    return "\n".join([*lines, *(f"Left out: {problem}" for problem in corpus.problems.values())])


def run_extraction(config: ExtractConfig) -> None:
    """Fills the cache, and writes each corpus to `output/<its name>` if asked."""
    if not config.corpora:
        raise UserError("extract needs --corpora=PATH,PATH,...")
    paths = [existing(path, "corpora") for path in config.corpora]
    names = [path.stem if path.is_file() else path.resolve().name for path in paths]
    if config.output and len(set(names)) < len(names):
        raise UserError("Two of --corpora have one name, so they would share a folder. Give each its own --output.")
    for path, name in zip(paths, names, strict=True):
        corpus = load_corpus(path, config.features)
        say(describe(corpus))
        if config.output:
            folder = Path(config.output).expanduser() / name
            old = saved_corpus(folder) if folder.is_dir() else None
            if old and (old.extractor != corpus.extractor or not set(old.clips) <= set(corpus.clips)):
                raise UserError(f"{folder} holds other features or clips, which would be lost. Choose a new --output.")
            save_corpus(folder, corpus)
            say(f"Wrote {folder}")
