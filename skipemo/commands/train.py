"""The command `train`: a corpus in, a run folder out."""

from pathlib import Path

import pandas as pd

from common.cli.console import show_table
from common.io.messages import say
from common.runs.lifecycle import Findings, carry_out
from common.training.checkpoints import Checkpoints
from skipemo.commands.config import Files, TrainConfig
from skipemo.commands.fit import describe_run, engine_of, search_and_train
from skipemo.commands.predict import prediction_table
from skipemo.corpora import Corpus, read_corpus, synthetic_corpus, write_submission
from skipemo.evaluation.results import result_rows
lazy from skipemo.report.train import train_page


def run_training(config: TrainConfig) -> pd.DataFrame:
    """Trains on the corpus, writes the run folder, and returns the rows of its `results.csv`."""
    corpus, title = load_corpus(config), f"{config.target} on the development set of {corpus_name(config)}"
    config = config.on(corpus)

    def work(folder: Path, checkpoints: Checkpoints) -> Findings:
        say(f"Training {config.cell} on the {engine_of(config)} engine.")
        fitted, trials = search_and_train(config, corpus, checkpoints)
        tracker, targets, files = fitted.tracker, config.targets, {}
        devel, test = ([tracker.predict(r.features, warn=False) for r in part] for part in (corpus.devel, corpus.test))
        for recording, track in zip(corpus.devel + corpus.test, devel + test, strict=True):
            if track.problem:
                say(f"{recording.name} is unlike the training recordings. {track.problem}")
        if devel or test:
            files["predictions.csv"] = prediction_table(corpus.devel or corpus.test, devel or test, targets)
        if test:
            files["test_predictions.csv"] = prediction_table(corpus.test, test, targets)
            if write_submission(folder / "submission", corpus, targets, [track.values.mean(axis=0) for track in test]):
                say(f"Wrote the challenge's files to {folder / 'submission'}.")
        scored = result_rows(fitted, corpus, devel, data_name(config))
        page = train_page(title, corpus, fitted, devel + test, scored, trials)
        return Findings(pd.DataFrame(scored.rows), page, files, tracker.arrays())

    def show(results: pd.DataFrame) -> None:
        if corpus.devel:
            columns = ["seed", "ccc", *(f"ccc_{t}" for t in config.targets if f"ccc_{t}" in results)]
            show_table(title, results[[*columns, "update_rate", "ridge_ccc"]])
        else:
            say("Nothing is scored, as there is no development recording.")

    return carry_out(config, describe_run(config, corpus), work, show)


def load_corpus(config: TrainConfig, split: bool = True) -> Corpus:
    if config.data:
        how = config.features, config.frame_rate, config.raters, split, config.live
        corpus = read_corpus(config.data, config.modalities, config.targets, *how)
    else:
        corpus = synthetic_corpus(config.modalities, config.targets)
    say(f"Read {config.target} of {corpus_name(config)}: {corpus.summary()}")
    return corpus


def data_name(config: Files) -> str:
    return Path(config.data).resolve().name if config.data else "synthetic"


def corpus_name(config: Files) -> str:
    return data_name(config) if config.data else "the built-in synthetic corpus"
