"""The commands `train` and `predict`: files in, files out."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from common import runs
from common.console import progress, say, show_table
from common.errors import UserError
from common.files import existing
from common.metrics import unweighted_accuracy, weighted_accuracy
from common.tables import write_table
from msda.config import PredictConfig, TrainConfig
from msda.corpora.clips import CLASSES
from msda.corpora.featured import Corpus
from msda.corpora.synthetic import synthetic_pair
from msda.features import describe, load_corpus, of_classes
from msda.fit import fit, seconds_per_step, steps_per_epoch
from msda.linear import linear_predictions
from msda.recognizer import RUN_KIND, Recognizer


def run_training(config: TrainConfig) -> pd.DataFrame:
    """Adapts from the source to the target, writes the run folder, and returns the rows of its `results.csv`."""
    source, target = _read_pair(config)
    say(f"Source: {describe(source)}\nTarget: {describe(target)}")
    folder, classes = runs.new_folder(config.workdir, RUN_KIND), _classes_of(source)
    fingerprint = runs.fingerprint(
        part for corpus in (source, target) for part in (repr(corpus.clips), corpus.features)
    )
    title = f"From {source.name} to {target.name}"
    if runs.begin(folder, RUN_KIND, config, ("source", "target", "workdir"), fingerprint, classes=classes):
        _train_into(folder, config, source, target, title)
    else:
        say(f"{folder} already holds this run.")
    results = runs.read_results(folder)
    if results["ua"].notna().any():
        show_table(title, results.to_dict("records"), ["method", "features", "seed", "ua", "wa", "linear_ua"])
    else:
        say("The target has no labels, so nothing is scored. See predictions.csv.")
    say(f"Run folder: {folder}")
    return results


def _read_pair(config: TrainConfig) -> tuple[Corpus, Corpus]:
    if not config.source and not config.target:
        return synthetic_pair()
    if not config.source or not config.target:
        raise UserError("Give both --source and --target, or neither for the synthetic corpora.")
    source_path, target_path = existing(config.source, "source"), existing(config.target, "target")
    source = load_corpus(source_path, config.features, of_classes(source_path, CLASSES, keep_unlabelled=False))
    if len(classes := _classes_of(source)) < 2:
        raise UserError(f"{source_path} has only {classes[0]} clips. A source needs two of {', '.join(CLASSES)}.")
    target = load_corpus(target_path, config.features, of_classes(target_path, classes, keep_unlabelled=True))
    if len(target.clips) < 2:
        raise UserError(f"{target_path} has one usable clip, too few to adapt to. Train on more, then use predict.")
    return source, target


def _classes_of(corpus: Corpus) -> tuple[str, ...]:
    return tuple(name for name in CLASSES if any(clip.emotion == name for clip in corpus.clips))


def _labels_of(corpus: Corpus, classes: tuple[str, ...]) -> Int[np.ndarray, " clips"]:
    """-1 for a clip without a label."""
    return np.array([classes.index(clip.emotion) if clip.emotion in classes else -1 for clip in corpus.clips])


def _train_into(folder: Path, config: TrainConfig, source: Corpus, target: Corpus, title: str) -> None:
    classes = _classes_of(source)
    labels, gold = _labels_of(source, classes), _labels_of(target, classes)
    if config.extractor == "conv":
        steps = config.seeds * config.epochs * steps_per_epoch(config, len(labels))
        seconds = seconds_per_step(config, len(classes), source.features)
        total = datetime.timedelta(seconds=round(steps * seconds))
        say(f"Estimated time: {total} (h:mm:ss), for {steps} steps of {seconds:.2g} s.")
    with progress("Training", config.seeds * config.epochs) as advance:
        recognizer, history = fit(config, classes, source.features, labels, target.features, advance)
    recognizer.save(folder)
    by_seed = recognizer.probabilities(target.features)
    write_table(folder / "predictions.csv", prediction_table(target, by_seed.mean(axis=0), classes))

    members: dict[int | str, np.ndarray] = dict(enumerate(by_seed.argmax(axis=-1), config.seed))
    ensemble, scored = by_seed.mean(axis=0).argmax(axis=-1), gold >= 0
    if config.seeds > 1:
        members["ensemble"] = ensemble

    def scores(predicted: np.ndarray) -> dict[str, float]:
        metrics = {"ua": unweighted_accuracy, "wa": weighted_accuracy}
        return {name: f(predicted[scored], gold[scored]) if scored.any() else np.nan for name, f in metrics.items()}

    linear = scores(linear_predictions(source.features[:, 0], labels, target.features[:, 0]))
    run = {"source": source.name, "target": target.name, "method": config.method, "features": source.extractor}
    results = pd.DataFrame(
        run | {"seed": seed} | scores(predicted) | {"linear_ua": linear["ua"]} for seed, predicted in members.items()
    )

    from common.report import write_report  # matplotlib is slow to import, and predict does not need it
    from msda import plots

    figures = {"Training": plots.learning_curves(history)}
    if scored.any():
        figures["Confusion"] = plots.confusion(ensemble[scored], gold[scored], classes)
    notes = [
        f"Source: {describe(source)}",
        f"Target: {describe(target)}",
        "ua is the mean recall over classes and wa the accuracy. linear_ua is logistic regression on the same features.",
    ]
    write_report(folder, title, notes, {"Results": results}, figures)
    runs.finish(folder, results)


def prediction_table(
    corpus: Corpus, probabilities: Float[np.ndarray, "clips classes"], classes: tuple[str, ...]
) -> pd.DataFrame:
    """A row for each clip. Unusable ones come last, with an empty `prediction` and a `problem`."""
    table = pd.DataFrame(probabilities.astype(np.float32), columns=[f"p_{name}" for name in classes])
    table.insert(0, "file", [clip.file for clip in corpus.clips])
    table.insert(1, "prediction", np.array(classes)[probabilities.argmax(axis=1)])
    if not corpus.problems:
        return table.assign(problem="")
    unusable = pd.DataFrame({"file": list(corpus.problems), "problem": list(corpus.problems.values())})
    return pd.concat([table, unusable], ignore_index=True)


def run_prediction(config: PredictConfig) -> pd.DataFrame:
    """Applies a run to clips, one at a time, and returns the table that it writes."""
    if not config.model:
        raise UserError("predict needs --model, the folder that train wrote.")
    output = runs.check_output(config.output, "file", "prediction")
    recognizer = Recognizer.load(config.model)
    if not recognizer.config.source:
        if config.input:
            raise UserError(f"{config.model} was trained on synthetic features, not audio. Train with --source first.")
        say("Predicting the built-in synthetic target.")
        corpus = synthetic_pair()[1]
    elif config.input:
        corpus = load_corpus(existing(config.input, "input"), recognizer.config.features)
    else:
        raise UserError("predict needs --input: a clip, a folder of audio, or a corpus.")
    table = prediction_table(corpus, recognizer.probabilities(corpus.features).mean(axis=0), recognizer.classes)
    write_table(output, table)
    say(f"Wrote {output}: {len(corpus.clips)} of {len(table)} clips have a prediction.")
    return table
