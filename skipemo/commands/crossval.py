"""The command `crossval`: each recording is predicted by a model that neither learned nor chose its settings on it."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from common.cli.console import show_table
from common.errors import UserError
from common.io.messages import say
from common.runs.lifecycle import Findings, carry_out
from common.training.checkpoints import Checkpoints
from skipemo.commands.config import CrossvalConfig
from skipemo.commands.fit import describe_run, search_and_train
from skipemo.commands.predict import prediction_table
from skipemo.commands.train import corpus_name, data_name, load_corpus
from skipemo.corpora import Corpus
from skipemo.corpora.checks import check_corpus
from skipemo.corpora.recording import Recording
from skipemo.corpora.speakers import folds_of, speakers_of
from skipemo.evaluation.baseline import ridge_predictions
from skipemo.evaluation.results import score_tracks
from skipemo.tracker import Track
lazy from skipemo.report.crossval import crossval_page
lazy from skipemo.report.plots import lines


def run_crossval(config: CrossvalConfig) -> pd.DataFrame:
    """Writes the run folder, and returns the rows of its `results.csv`. The corpus's own splits play no part."""
    corpus, title = (
        load_corpus(config, split=False),
        f"{config.target} over {config.folds} folds of {corpus_name(config)}",
    )
    recordings, config = corpus.train + corpus.devel, config.on(corpus)
    names = [recording.name for recording in recordings]
    speakers = speakers_of(corpus.root, names)
    folds = folds_of(speakers or names, config.folds)
    say(
        grouping := "Each speaker is in one fold."
        if speakers
        else "With no speakers.csv, a speaker may be in several folds."
    )

    def among(chosen: np.ndarray) -> list[Recording]:
        return [recordings[index] for index in np.flatnonzero(chosen)]

    parts = [corpus._replace(train=among(folds != k), devel=among(folds == k)) for k in range(config.folds)]
    for part in parts:  # copies may only now lie on both sides
        check_corpus(part, config.targets, lambda recording: recording.name, lambda recording, _: recording.name)

    def work(folder: Path, checkpoints: Checkpoints) -> Findings:
        done = [checkpoints.once(f"fold {k}", partial(_fold, config, part, k)) for k, part in enumerate(parts)]
        if not (seeds := [seed for seed in done[0]["seeds"] if all(seed in fold["seeds"] for fold in done)]):
            raise UserError("Every seed diverged in some fold. Lower --learning_rate.")
        tracks, ridge = [], []
        for index, k in enumerate(folds):
            place, rows = np.sum(folds[:index] == k), np.isin(done[k]["seeds"], seeds)
            values, updated = done[k]["tracks"][place]
            tracks.append(Track(np.array(values)[rows], np.array(updated)[rows]))
            ridge += [np.array(done[k]["ridge"][place])] if done[k]["ridge"] else []
        chosen, baseline = pd.DataFrame(fold["chosen"] for fold in done), ridge if len(ridge) == len(tracks) else None
        views = {name: " ".join(map(str, chosen[name].unique())) for name in ("context", "window")}
        run = {"modality": config.modality, "target": config.target, "cell": config.cell, **views}
        scored = score_tracks(recordings, tracks, seeds, config.targets, baseline, speakers)
        results = pd.DataFrame(run | row | {"data": data_name(config)} for row in scored.rows)
        shown = lines(recordings[0], tracks[0], config.targets)
        page = crossval_page(title, corpus, config.cell, scored, chosen, shown, bool(speakers), grouping)
        predictions = prediction_table(recordings, tracks, config.targets)
        predictions["fold"] = predictions["recording"].map(dict(zip(names, folds + 1, strict=True)))
        return Findings(results, page, {"predictions.csv": predictions})

    record = describe_run(config, corpus)
    record["kind"] = "avec_crossval"
    record["data_fingerprint"]["the folds"] = " ".join(map(str, folds))
    return carry_out(
        config, record, work, lambda rows: show_table(title, rows[["seed", "ccc", "update_rate", "ridge_ccc"]])
    )


def _fold(config: CrossvalConfig, corpus: Corpus, number: int, checkpoints: Checkpoints) -> dict[str, Any]:
    say(f"Fold {number + 1} of {config.folds}.")
    tracker, history, _ = search_and_train(config, corpus, checkpoints)[0]
    view = tracker.frontend.view._asdict() | {"delay": round(tracker.frontend.view.delay * corpus.clock.period, 6)}
    linear = tracker.frontend.linear.share if tracker.frontend.linear else 0.0
    return {
        "seeds": list(tracker.seeds),
        "tracks": [tracker.predict(recording.features, warn=False)[:2] for recording in corpus.devel],
        "ridge": ridge_predictions(tracker.frontend, corpus.train, corpus.devel),
        "chosen": {"fold": number + 1, **view, "linear": linear, "epochs": max(row["epoch"] for row in history)},
    }
