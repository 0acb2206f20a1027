"""The command `predict`."""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from common import runs
from common.console import say
from common.errors import UserError
from common.files import existing
from common.tables import write_table
from msda.config import PredictConfig
from msda.corpora.featured import Corpus
from msda.corpora.synthetic import synthetic_pair
from msda.features import describe, load_corpus
from msda.recognizer import RUN_KIND, Recognizer
from msda.roster import Roster, numbered


def run_prediction(config: PredictConfig) -> pd.DataFrame:
    """Applies a run to clips, one at a time, and returns the table that it writes."""
    if not config.model:
        raise UserError("predict needs --model, the folder that train wrote.")
    output = runs.check_output(config.output, "file", "prediction")
    record, arrays = runs.load(config.model, RUN_KIND)
    recognizer = Recognizer.restore(record, arrays)

    def read(path: str, flag: str) -> Corpus:
        if not recognizer.config.source:
            raise UserError(f"{config.model} was trained on synthetic features, not audio. Train with --source first.")
        corpus = load_corpus(existing(path, flag), config.features or recognizer.config.features)
        if corpus.weights != record["pretrained_weights"]:
            raise UserError(
                f"{corpus.extractor} is not what the run was trained with. Set --features to those weights."
            )
        return corpus

    if config.input:
        corpus = read(config.input, "input")
    elif recognizer.config.source:
        raise UserError("predict needs --input: a clip, a folder of audio, or a corpus.")
    else:
        say("Predicting the built-in synthetic target.")
        corpus = synthetic_pair()[1]
    speakers = Roster(record["origin"], record["speakers"], **arrays["roster"]).identify(corpus)
    if config.enrol:
        recognizer, speakers = _enrolled(recognizer, read(config.enrol, "enrol"), corpus, speakers)
    table = prediction_table(
        corpus, recognizer.probabilities(corpus.features, speakers).mean(axis=0), record["classes"]
    )
    write_table(output, table)
    say(f"Wrote {output}: {len(corpus.clips)} of {len(table)} clips predicted, {sum(speakers >= 0)} by known speakers.")
    return table


def _enrolled(
    recognizer: Recognizer, enrolment: Corpus, corpus: Corpus, speakers: Int[np.ndarray, " clips"]
) -> tuple[Recognizer, Int[np.ndarray, " clips"]]:
    """Enrolled speakers are matched to the clips by id. One speaker alone also serves where either side has no id."""
    say(f"Enrolling from {describe(enrolment)}")
    _, names, _, own = Roster.of(enrolment)
    matched = numbered(corpus, names)
    if len(names) <= 1:
        own = np.zeros_like(own)
        matched[[not names or clip.speaker is None for clip in corpus.clips]] = 0
    if (matched < 0).all():
        raise UserError("No speaker of --enrol is named in --input. Give both the same speaker ids, or enrol one.")
    speakers = np.where(matched >= 0, recognizer.speaker_count + matched, speakers)
    for speaker in range(own.max() + 1):
        recognizer = recognizer.enrolled(enrolment.features[own == speaker])
    return recognizer, speakers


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
