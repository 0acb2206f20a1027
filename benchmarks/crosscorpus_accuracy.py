"""Accuracy over every ordered pair of corpora, from fitted models applied to one clip at a time.

    python benchmarks/crosscorpus_accuracy.py MODE[,MODE] CORPUS[+CORPUS]...

A corpus is anything that the commands take. After a + comes one with the same speakers in other emotions.

methods      the other methods on the corpora as they are and mostly neutral, and msda without its parts
proportions  the default on lopsided targets: estimating, told the proportions, given 20 labels, and without speaker ids
others       with the clips of other emotions left in the target
ablation     the default without each of its parts
odd          small and odd targets
unseen       speakers and corpora that adaptation never saw, with and without enrolment
ready        the ready model, on the corpora that it was not trained on
"""

import dataclasses
import itertools
import sys
from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

import common
import msda
from common.metrics import calibration_error, unweighted_accuracy
from msda.briefing import READY_MODEL
from msda.corpora import read_corpus
from msda.corpora.clips import CLASSES
from msda.methods.settings import TEACHER_PARTS
from msda.methods.source_only import was_trained_on


class Corpus(NamedTuple):
    features: np.ndarray
    labels: np.ndarray
    speakers: np.ndarray

    def rows(self, keep):
        return Corpus(*(array[keep] for array in self))


@cache
def corpus(paths):
    with common.quiet():
        parts = [read_corpus(path) for path in paths.split("+")]
    speakers = [speaker.split()[-1] for part in parts for speaker in part.speakers]  # without the layout's name
    return Corpus(
        np.concatenate([p.features for p in parts]), np.concatenate([p.labels for p in parts]), np.array(speakers)
    )


def four_classes(paths):
    return corpus(paths).rows(np.isin(corpus(paths).labels, CLASSES))


def pairs():
    return itertools.permutations(sys.argv[2:], 2)


def leaning(emotion, share):
    """Every clip of one emotion, and equally many of each other class."""

    def rows(target, rng):
        main = np.flatnonzero(target.labels == emotion)
        count = round(len(main) * (1 - share) / share / 3)
        others = (rng.choice(np.flatnonzero(target.labels == c), count, replace=False) for c in CLASSES if c != emotion)
        return np.concatenate([main, *others])

    return rows


def one_emotion_a_speaker(target, rng):
    speakers = np.unique(target.speakers, return_inverse=True)[1]
    return target.labels == rng.permutation(np.resize(CLASSES, speakers.max() + 1))[speakers]


LOPSIDED = {
    "even": lambda target, rng: slice(None),
    **{f"{share:.0%} neutral": leaning("neutral", share) for share in (0.7, 0.9)},
    **{f"all {emotion}": leaning(emotion, 1) for emotion in CLASSES},
}
ODD = {
    "a class absent": lambda target, rng: target.labels != rng.choice(CLASSES),
    "one emotion a speaker": one_emotion_a_speaker,
    "20 clips": lambda target, rng: rng.choice(len(target.labels), 20, replace=False),
}


def scores(probabilities, classes, gold):
    known = np.isin(gold, classes)
    probabilities, gold = probabilities[known], np.searchsorted(classes, gold[known])
    predicted = probabilities.argmax(axis=1)
    return np.mean(predicted == gold), unweighted_accuracy(predicted, gold), calibration_error(probabilities, gold)


def fitted(source, target, ids=True, **settings):
    source = four_classes(source)
    speakers = {"source_speakers": source.speakers, "target_speakers": target.speakers} if ids else {}
    return msda.fit(source.features, source.labels, target.features, **speakers, **settings)


@cache
def source_only(source):
    return msda.fit(*four_classes(source)[:2])


def trial(source, target, rng, stated=False, labels=0, **settings):
    """Clips whose labels are given are not scored."""
    gold, given = target.labels.astype(object), rng.permutation(len(target.labels))[:labels]
    if stated:
        settings["proportions"] = {name: np.mean(target.labels == name).round(3) for name in CLASSES}
    if labels:
        settings["target_labels"] = np.where(np.isin(np.arange(len(gold)), given), gold, None)
        gold[given] = "given"
    model = source_only(source) if settings.get("method") == "source_only" else fitted(source, target, **settings)
    return scores(model.probabilities(target.features, target.speakers), model.classes, gold.astype(str))


def cell(results):
    return " / ".join(f"{100 * value:.1f}" for value in np.mean(results, axis=0))


def table(rows, cases):
    """Each pair gets a draw of its own, which is the same in every row."""
    print("Accuracy / UA / calibration error, in %\n| |", " | ".join(cases), "|")
    for name, settings in rows.items():
        cells = defaultdict(list)
        for (case, subset), (seed, (source, target)) in itertools.product(cases.items(), enumerate(pairs())):
            rng, whole = np.random.default_rng(seed), four_classes(target)
            cells[case].append(trial(source, whole.rows(subset(whole, rng)), rng, **settings))
        print(f"| {name} |", " | ".join(map(cell, cells.values())), "|", flush=True)


def some(*names):
    return {name: LOPSIDED[name] for name in names}


def methods():
    rows = {name: {"method": name} for name in ("linear", "self_training", "msda")}
    table(rows, some("even", "70% neutral"))
    parts = ({"adaptation": 0}, {"teacher": False}, {"adaptation": 0, "teacher": False})
    table({f"msda, {part}": {"method": "msda", **part} for part in parts}, some("even"))


def proportions():
    table({"source_only": {"method": "source_only"}, "default": {}, "no speaker ids": {"ids": False}}, LOPSIDED)
    table({"stated": {"stated": True}, "20 labels": {"labels": 20}}, some("70% neutral", "90% neutral", "all sad"))
    table({"--proportions=even": {"proportions": "even"}}, some("even", "70% neutral"))


def others():
    results = defaultdict(list)
    for source, target in pairs():
        if len(corpus(target).labels) > len(four_classes(target).labels):
            for name, clips in {"four classes": four_classes(target), "with the others": corpus(target)}.items():
                results[name, target].append(trial(source, clips, np.random.default_rng(0)))
    print(*(f"{key}: {cell(values)}" for key, values in results.items()), sep="\n", flush=True)


def ablation():
    table(
        {part: {"without": part} for part in TEACHER_PARTS if part not in ("clustering", "gate")},
        some("even", "70% neutral"),
    )
    table({"clustering, no speaker ids": {"without": "clustering", "ids": False}}, some("even", "70% neutral"))


def odd():
    table({"source_only": {"method": "source_only"}, "default": {}, "even": {"proportions": "even"}}, ODD)


def unseen():
    """Adapts to two thirds of the speakers. Half of each other speaker's clips may enrol; the other half is scored."""
    results = defaultdict(list)
    for source, name in pairs():
        target, plain = four_classes(name), source_only(source)
        new = np.isin(target.speakers, np.unique(target.speakers)[::3])
        model = enrolled = fitted(source, target.rows(~new))
        spare = new & (np.random.default_rng(0).random(len(new)) < 0.5)
        for speaker in np.unique(target.speakers[spare]):
            enrolled = enrolled.enrolled(target.features[spare & (target.speakers == speaker)], speaker)
        cases = [("new speakers", target.rows(new & ~spare))]
        cases += [("a third corpus", four_classes(path)) for path in sys.argv[2:] if path not in (source, name)]
        for (case, clips), (kind, one) in itertools.product(
            cases, {"source_only": plain, "default": model, "enrolled": enrolled}.items()
        ):
            speakers = clips.speakers if case == "new speakers" else None
            results[case, kind].append(scores(one.probabilities(clips.features, speakers), one.classes, clips.labels))
    print(*(f"{key}: {cell(values)}" for key, values in results.items()), sep="\n")
    gains = np.subtract(results["a third corpus", "default"], results["a third corpus", "source_only"])[:, 1]
    print("UA over source_only's on a third corpus:", np.sort(100 * gains).round(1), flush=True)


def ready():
    whole = msda.load(READY_MODEL)
    plain = dataclasses.replace(whole, models=[{k: v for k, v in whole.models[0].items() if k != "telephone"}])
    for path, (name, model) in itertools.product(sys.argv[2:], {"ready": whole, "no telephone weights": plain}.items()):
        if not was_trained_on(whole.models[0], (clips := four_classes(path)).features):
            order, predicted = np.argsort(model.classes), model.predict(clips.features)
            probabilities = model.probabilities(clips.features)[:, order]
            print(path, name, cell([scores(probabilities, model.classes[order], clips.labels)]))
            print(pd.crosstab(clips.labels, predicted, normalize="index").round(2), flush=True)


if __name__ == "__main__":
    MODES = {mode.__name__: mode for mode in (methods, proportions, others, ablation, odd, unseen, ready)}
    if len(sys.argv) < 4 or not set(sys.argv[1].split(",")) <= MODES.keys():
        sys.exit(__doc__)
    for chosen in sys.argv[1].split(","):
        MODES[chosen]()
