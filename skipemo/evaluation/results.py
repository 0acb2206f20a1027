"""The rows of `results.csv` for one setting."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from common.metrics import ccc_of_moments
from common.numerics.bootstrap import interval
from skipemo.corpora.recording import Corpus, Recording
from skipemo.evaluation.baseline import ridge_predictions
from skipemo.evaluation.fitting import Fitted
from skipemo.evaluation.scoring import Predictions, Standing, mean_standing, pooled_ccc, recording_moments, standing_of
from skipemo.nn.names import gate_of
from skipemo.tracker import Track

SCORES = ("ccc", "update_rate", "ccc_low", "ccc_high", "ridge_ccc", "ccc_avec", "ccc_best_on_devel", "test_ccc")
COLUMNS = ("modality", "target", "cell", "context", "window", "seed", *SCORES)


class Scored(NamedTuple):
    """A standing is None if every seed diverged, or if the features are too wide for ridge."""

    rows: list[dict[str, Any]]  # for each seed, then for their ensemble
    prediction: Standing | None  # of what `predict` gives: the ensemble, or the only seed
    seeds: Standing | None  # the mean of their scores
    ridge: Standing | None


def score_tracks(
    recordings: Sequence[Recording],
    tracks: Sequence[Track],
    seeds: Sequence[int],
    targets: Sequence[str],
    ridge: Predictions | None,
    groups: Sequence[str] | None = None,
    stride: int = 1,
) -> Scored:
    """The `tracks` may come from different models. One frame in `stride` counts towards the update rate."""
    baseline = None if ridge is None else standing_of(recordings, ridge, groups)
    rows, standings = [], []
    for seed, own in _members(seeds).items():
        values = [track.values[own].mean(axis=0) for track in tracks]
        updates = [track.updated[own, ::stride] for track in tracks]
        standings.append(standing := standing_of(recordings, values, groups))
        low, high = interval(standing.draws)
        each = np.broadcast_to(ccc_of_moments(recording_moments(recordings, values).sum(axis=0)), len(targets))
        rows.append(
            {
                "seed": seed,
                "ccc": standing.ccc,
                "update_rate": float(np.concatenate(updates, axis=1).mean()) if updates else np.nan,
                "ccc_low": low,
                "ccc_high": high,
                "ridge_ccc": baseline.ccc if baseline else np.nan,
                "ccc_avec": pooled_ccc(recordings, values, avec=True),
            }
            | {f"ccc_{target}": float(score) for target, score in zip(targets, each, strict=True) if len(targets) > 1}
        )
    if not seeds:
        return Scored(rows, None, None, baseline)
    return Scored(rows, standings[-1], mean_standing(standings[: len(seeds)]), baseline)


def result_rows(fitted: Fitted, corpus: Corpus, devel: Sequence[Track], data: str) -> Scored:
    """`score_tracks` of the `devel` tracks, with the settings, the test scores, and the seeds that diverged."""
    tracker, history, problems = fitted
    settings, frontend, targets = tracker.settings, tracker.frontend, tracker.targets
    ridge = ridge_predictions(frontend, corpus.train, corpus.devel)
    scored = score_tracks(corpus.devel, devel, tracker.seeds, targets, ridge, stride=frontend.stride)
    labelled_test = [recording for recording in corpus.test if recording.labels is not None]
    test = [tracker.predict(recording.features, warn=False) for recording in labelled_test if tracker.seeds]
    scores = {}
    for row, (seed, own) in zip(scored.rows, _members(tracker.seeds).items(), strict=True):
        watched = [epoch["devel_ccc"] for epoch in history if epoch["seed"] == seed]
        scores[seed] = row | {
            "ccc_best_on_devel": max(row["ccc"], *watched) if watched else np.nan,  # calibration follows the last epoch
            "test_ccc": pooled_ccc(labelled_test, [track.values[own].mean(axis=0) for track in test]),
        }
    shared = {
        "modality": "+".join(modality.name for modality in corpus.modalities),
        "target": "+".join(targets),
        "cell": settings.cell,
        "context": frontend.view.context,
        "window": frontend.view.window,
        "ridge_ccc": scored.ridge.ccc if scored.ridge else np.nan,
        "budget": settings.budget,
        "aimed_rate": settings.update_rate if gate_of(settings.cell) and settings.update_rate else np.nan,
        "delay": round(frontend.view.delay * frontend.period, 6),
        "centre": frontend.view.centre,
        "epochs": max((row["epoch"] for row in history), default=0),
        "linear": frontend.linear.share if frontend.linear else 0.0,
        "data": data,
    }
    blank = dict.fromkeys(COLUMNS, np.nan) | shared
    members: list[Any] = [*settings.all_seeds, *scores.keys() & {"ensemble"}]
    rows = [blank | {"seed": seed, **scores.get(seed, {}), "problem": problems.get(seed, "")} for seed in members]
    return scored._replace(rows=rows)


def _members(seeds: Sequence[int]) -> dict[int | str, slice]:
    """The rows of a track that each seed and the ensemble take."""
    members: dict[int | str, slice] = {seed: slice(i, i + 1) for i, seed in enumerate(seeds)}
    return members | ({"ensemble": slice(None)} if len(seeds) > 1 else {})
