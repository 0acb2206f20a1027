"""The commands `train` and `predict`: files in, files out."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from common import runs
from common.console import progress, say, show_table
from common.errors import UserError
from common.features import frame_extractor
from common.features.cache import Extractor
from common.files import existing
from common.tables import write_table
from skipemo.config import PredictConfig, TrainConfig
from skipemo.corpora.generic import read_corpus, read_inputs
from skipemo.corpora.recording import Corpus, Recording
from skipemo.corpora.synthetic import synthetic_corpus
from skipemo.engines import resolve_engine
from skipemo.fit import fit
from skipemo.ridge import ridge_predictions
from skipemo.scoring import pooled_ccc
from skipemo.selection import choose, trial_epochs
from skipemo.tracker import RUN_KIND, Track, Tracker

_SCORES = ["seed", "ccc", "update_rate", "ridge_ccc", "ccc_best_on_devel"]


def run_training(config: TrainConfig) -> pd.DataFrame:
    """Trains on the corpus, writes the run folder, and returns the rows of its `results.csv`."""
    if config.data:
        corpus = read_corpus(existing(config.data, "data"), config.modality, config.target, config.features)
    else:
        corpus = synthetic_corpus(config.target)
    name = Path(config.data).resolve().name if config.data else "the built-in synthetic corpus"
    found = (
        f"{len(corpus.train)} training, {len(corpus.devel)} development and {len(corpus.test)} test recordings; "
        f"{corpus.train[0].features.shape[1]} features every {corpus.clock.period:g} s."
    )
    say(f"Read {name}: {found}")
    folder, engine = runs.new_folder(config.workdir, RUN_KIND), resolve_engine(config.engine)
    fingerprint = runs.fingerprint(part for r in (*corpus.train, *corpus.devel, *corpus.test) for part in r)
    facts = {
        "engine": engine,
        "clock": corpus.clock._asdict(),
        "columns": corpus.columns,
    }
    title = f"{config.target} on the development set of {name}"
    if runs.begin(folder, RUN_KIND, config, ("data", "workdir"), fingerprint, corpus.pretrained_weights, **facts):
        say(f"Training {config.cell} on the {engine} engine.")
        _train_into(folder, config, corpus, title, found)
    else:
        say(f"{folder} already holds this run.")
    results = runs.read_results(folder)
    if corpus.devel:
        show_table(title, results.to_dict("records"), _SCORES[:-1])
    else:
        say("Nothing is scored, as no recording's name starts with 'devel'.")
    say(f"Run folder: {folder}")
    return results


def _train_into(folder: Path, config: TrainConfig, corpus: Corpus, title: str, found: str) -> None:
    period = corpus.clock.period
    with progress("Choosing settings", trial_epochs(config, corpus.train, period)) as advance:
        view, epochs, trials = choose(config, corpus.train, period, advance)
    if len(trials):
        say(
            f"Chosen on held-out training recordings: --context={view.context} --window={view.window} "
            f"--delay={view.delay * period:g} --centre={view.centre} --epochs={epochs}"
        )
    with progress("Training", config.seeds * epochs) as advance:
        tracker, history = fit(config, corpus, view, epochs, advance)
    tracker.save(folder)
    evaluated = corpus.devel or corpus.test
    tracks = [tracker.predict(recording.features) for recording in evaluated]
    if evaluated:
        write_table(folder / "predictions.csv", prediction_table(evaluated, tracks, config.target))
    results = _results(tracker, corpus, tracks[: len(corpus.devel)], history)

    from common.report import write_report  # matplotlib is slow to import, and predict does not need it
    from skipemo import plots

    figures = {"Learning curves": plots.learning_curves(history)}
    if evaluated:
        figures["Predictions"] = plots.tracks(evaluated, tracks, config.target)
    notes = [
        found,
        "No development label steers ccc. ccc_best_on_devel picks the epoch by those labels, so it is optimistic. "
        "ridge_ccc is ridge regression on the same inputs, averaged over 4 s.",
    ]
    write_report(
        folder,
        title,
        notes,
        {"Results": results[_SCORES], "Settings": results.drop(columns=_SCORES)[:1]}
        | ({"Settings tried": trials} if len(trials) else {}),
        figures,
    )
    runs.finish(folder, results)


def _results(tracker: Tracker, corpus: Corpus, tracks: Sequence[Track], history: pd.DataFrame) -> pd.DataFrame:
    config, frontend = tracker.config, tracker.frontend
    ridge = ridge_predictions(frontend, corpus.train, corpus.devel)
    best = history.groupby("seed")["devel_ccc"].max()
    members: dict[int | str, slice] = {config.seed + i: slice(i, i + 1) for i in range(config.seeds)}
    if config.seeds > 1:
        members["ensemble"] = slice(None)

    def update_rate(rows: slice) -> float:
        steps = [track.updated[rows, :: frontend.stride] for track in tracks]
        return float(np.concatenate(steps, axis=1).mean()) if steps else np.nan

    return pd.DataFrame(
        {
            "modality": config.modality,
            "target": config.target,
            "cell": config.cell,
            "context": frontend.view.context,
            "window": frontend.view.window,
            "seed": seed,
            "ccc": pooled_ccc(corpus.devel, [track.values[rows].mean(axis=0) for track in tracks]),
            "update_rate": update_rate(rows),
            "ccc_best_on_devel": best.get(seed, np.nan),
            "ridge_ccc": np.nan if ridge is None else pooled_ccc(corpus.devel, ridge),
            "delay": round(frontend.view.delay * frontend.period, 6),
            "centre": frontend.view.centre,
            "epochs": history["epoch"].max(),
            "data": "synthetic" if corpus.synthetic else Path(config.data or "").resolve().name,
        }
        for seed, rows in members.items()
    )


def prediction_table(recordings: Sequence[Recording], tracks: Sequence[Track], target: str) -> pd.DataFrame:
    """The mean over seeds, at each label's time, or at every frame of a recording without labels."""
    tables = []
    for recording, track in zip(recordings, tracks, strict=True):
        times = recording.times if recording.label_times is None else recording.label_times
        frames = recording.frames_at(times)
        updated = (
            track.updated[0, frames].astype(int) if len(track.updated) == 1 else track.updated.mean(axis=0)[frames]
        )
        values = track.values.mean(axis=0)[frames].astype(np.float32)
        tables.append(pd.DataFrame({"recording": recording.name, "time": times, target: values, "updated": updated}))
    return pd.concat(tables, ignore_index=True)


def run_prediction(config: PredictConfig) -> pd.DataFrame:
    """Applies a run to new recordings, and returns the table that it writes."""
    if not config.model:
        raise UserError("predict needs --model, the folder that train wrote.")
    output = runs.check_output(config.output, "recording", "time", "updated")
    tracker = Tracker.load(config.model)
    trained = tracker.config

    def extractor() -> Extractor:
        return frame_extractor(config.features or trained.features).checked_against(tracker.pretrained_weights)

    if config.input:
        path = existing(config.input, "input")
        inputs = read_inputs(path, trained.modality, trained.target, extractor, tracker.clock, tracker.columns)
    elif trained.data:
        raise UserError("predict needs --input: a feature table, an audio file, a folder of them, or a corpus.")
    else:
        say("Predicting the built-in synthetic corpus.")
        inputs = list(synthetic_corpus(trained.target).devel)
    recordings = [item for item in inputs if isinstance(item, Recording)]
    problems = [item for item in inputs if isinstance(item, UserError)]
    if not recordings:
        raise problems[0]
    for problem in problems:
        say(f"Left out: {problem}")
    table = prediction_table(recordings, [tracker.predict(r.features) for r in recordings], trained.target)
    write_table(output, table)
    say(f"Wrote {output}: {len(recordings)} of {len(inputs)} recordings.")
    return table
