"""The command `train`: two corpora in, a run folder out."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Int

from common import devices, runs
from common.checkpoints import Checkpoints
from common.console import progress, say, show_table
from common.errors import UserError
from common.files import existing
from common.metrics import unweighted_accuracy, weighted_accuracy
from common.tables import write_table
from msda.config import TrainConfig
from msda.corpora.clips import CLASSES
from msda.corpora.featured import Corpus
from msda.corpora.synthetic import synthetic_pair
from msda.features import describe, load_corpus, of_classes
from msda.methods import method_named
from msda.methods.data import Clips, Task
from msda.predict import prediction_table
from msda.recognizer import RUN_KIND, Recognizer
from msda.roster import Roster


def run_training(config: TrainConfig) -> pd.DataFrame:
    """Adapts from the source to the target, writes the run folder, and returns the rows of its `results.csv`."""
    source, target = _read_pair(config)
    say(f"Source: {describe(source)}\nTarget: {describe(target)}")
    roster, title = Roster.of(target), f"From {source.name} to {target.name}"
    data = {role: runs.fingerprint([repr(c.clips), c.features]) for role, c in (("source", source), ("target", target))}
    facts = {"classes": classes_of(source), "origin": roster.origin, "speakers": roster.speakers}
    record = runs.describe(RUN_KIND, config, data, target.weights, **facts)
    with runs.claim(config.workdir, record, paths=("source", "target")) as (folder, finished, checkpoints):
        if not finished:
            _train_into(folder, checkpoints, config, source, target, roster, title)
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
    if len(classes := classes_of(source)) < 2:
        raise UserError(f"{source_path} has only {classes[0]} clips. A source needs two of {', '.join(CLASSES)}.")
    target = load_corpus(target_path, config.features, of_classes(target_path, classes, keep_unlabelled=True))
    if len(target.clips) < 2:
        raise UserError(f"{target_path} has one usable clip, too few to adapt to. Train on more, then use predict.")
    if source.weights != target.weights:
        raise UserError(f"{source_path} and {target_path} were extracted with different weights. Extract both again.")
    return source, target


def classes_of(corpus: Corpus) -> tuple[str, ...]:
    return tuple(name for name in CLASSES if any(clip.emotion == name for clip in corpus.clips))


def labels_of(corpus: Corpus, classes: tuple[str, ...]) -> Int[np.ndarray, " clips"]:
    """-1 for a clip without a label."""
    return np.array([classes.index(clip.emotion) if clip.emotion in classes else -1 for clip in corpus.clips])


def clips_of(corpus: Corpus) -> Clips:
    return Clips(corpus.features, Roster.of(corpus).clip_speakers)


def _train_into(
    folder: Path,
    checkpoints: Checkpoints,
    config: TrainConfig,
    source: Corpus,
    target: Corpus,
    roster: Roster,
    title: str,
) -> None:
    classes = classes_of(source)
    task = Task(clips_of(source), labels_of(source, classes), Clips(target.features, roster.clip_speakers))
    if config.method == "msda" and config.extractor == "conv":
        seconds = method_named("msda").estimated_seconds(config, task)
        say(f"Estimated training time: {datetime.timedelta(seconds=round(seconds))} (h:mm:ss).")
    with progress("Training", config.seeds * config.epochs) as advance:
        recognizer = Recognizer.fit(config, task, advance, checkpoints)
    runs.name_diverged(recognizer.problems, config.seeds)
    if not devices.is_writer():
        return
    history = recognizer.history
    known = {"clip_hashes": roster.clip_hashes, "clip_speakers": roster.clip_speakers}
    runs.save_model(folder, recognizer.arrays() | {"roster": known})
    by_seed = recognizer.probabilities(*task.target)
    write_table(folder / "predictions.csv", prediction_table(target, by_seed.mean(axis=0), classes))

    gold, ensemble = labels_of(target, classes), by_seed.mean(axis=0).argmax(axis=-1)
    seeds = [seed for seed in range(config.seed, config.seed + config.seeds) if seed not in recognizer.problems]
    members: dict[int | str, np.ndarray] = dict(zip(seeds, by_seed.argmax(axis=-1), strict=True))
    if config.seeds > 1:
        members["ensemble"] = ensemble
    run = {"source": source.name, "target": target.name, "method": config.method, "features": source.extractor}
    baseline = {"linear_ua": _linear_ua(task, gold)}
    results = pd.DataFrame(
        run | {"seed": seed} | _scores(predicted, gold) | baseline for seed, predicted in members.items()
    )

    from common.report import write_report  # matplotlib is slow to import
    from msda import plots

    figures = {"Training": plots.learning_curves(pd.DataFrame(history))} if history else {}
    if (scored := gold >= 0).any():
        figures["Confusion"] = plots.confusion(ensemble[scored], gold[scored], classes)
    notes = [
        f"Source: {describe(source)}",
        f"Target: {describe(target)}",
        "ua is the mean recall over classes, and wa the accuracy. linear_ua is logistic regression on the same "
        "features. Training saw the target's clips, but never their labels.",
    ]
    counts = pd.DataFrame({"class": classes, "clips": np.bincount(ensemble, minlength=len(classes))})
    write_report(folder, title, notes, {"Results": results, "Predicted classes": counts}, figures)
    runs.finish(folder, results)


def _scores(predicted: Int[np.ndarray, " clips"], gold: Int[np.ndarray, " clips"]) -> dict[str, float]:
    scored, metrics = gold >= 0, {"ua": unweighted_accuracy, "wa": weighted_accuracy}
    return {
        name: metric(predicted[scored], gold[scored]) if scored.any() else np.nan for name, metric in metrics.items()
    }


def _linear_ua(task: Task, gold: Int[np.ndarray, " clips"]) -> float:
    if (gold < 0).all():
        return np.nan
    baseline = Recognizer.fit(TrainConfig(method="linear"), task)
    return _scores(baseline.probabilities(*task.target)[0].argmax(axis=-1), gold)["ua"]
