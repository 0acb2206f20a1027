"""A small made-up corpus, for the demo and the tests."""

import numpy as np

from common.errors import UserError
from skipemo.corpora.recording import Clock, Corpus, Recording

_TARGETS = ("arousal", "valence")


def synthetic_corpus(target: str, features: int = 12) -> Corpus:
    """Two slowly drifting moods, seen through noisy mixtures, at 10 frames a second."""
    if target.lower() not in _TARGETS:
        raise UserError(f"The synthetic corpus has no {target!r}. Set --target to arousal or valence.")
    rng = np.random.default_rng(0)
    mixture = rng.normal(size=(2, features))

    def recording(name: str) -> Recording:
        times = np.round(np.arange(rng.integers(300, 400)) * 0.1, 6)
        knots = np.arange(0, 44, 4)
        moods = np.column_stack([np.interp(times, knots, rng.uniform(-1, 1, len(knots))) for _ in _TARGETS])
        seen = moods @ mixture + rng.normal(scale=2.0, size=(len(times), features))
        return Recording(name, times, seen.astype(np.float32), times, moods[:, _TARGETS.index(target.lower())])

    train, devel = ([recording(f"{split}_{i}") for i in range(count)] for split, count in (("train", 12), ("devel", 4)))
    return Corpus(train, devel, [], Clock(0.1, 0.0), tuple(f"x{i}" for i in range(features)), synthetic=True)
