"""The command `predict`."""

from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Int

from common.cli.console import show_table
from common.errors import UserError
from common.features.feature_set import WHOLE, check_weights
from common.io.messages import say
from common.io.tables import write_table
from msda.briefing import READY_MODEL
from msda.commands.config import PredictConfig
from msda.commands.outputs import checked_output, write_predictions
from msda.corpora.cutting import cut_at_pauses
from msda.corpora.listing import list_corpus
from msda.corpora.loading import load_corpus, require_usable, unusable
from msda.corpora.own import matched
from msda.corpora.roster import numbered, speakers_of
from msda.corpora.selection import choose, describe, remarks
from msda.corpora.stored import OWN, Corpus
from msda.corpora.synthetic import SYNTHETIC, synthetic_pair
from msda.methods.protocol import Clips
from msda.methods.teacher.strangers import strangeness
from msda.recognizer import Inputs, Recognizer, load
from msda.report.predictions import prediction_table

_MOST_SHOWN = 20  # clips


def run_prediction(config: PredictConfig) -> pd.DataFrame:
    """Applies a run to clips, one at a time, and returns the table that it writes."""
    output = checked_output(config.output)
    recognizer = load(config.model or READY_MODEL)
    (classes, roster, inputs), name = recognizer.scope, config.model or "the ready model"
    if config.enrol and not config.model:
        raise UserError(
            "The ready model treats all speakers alike, so --enrol cannot help. Train with --target instead."
        )
    whole = inputs.feature_set.endswith(WHOLE)

    def read(path: str, flag: str) -> tuple[Corpus, Path]:
        # --features only says where the weights are. The run decides whether a clip is heard whole.
        features = (config.features or inputs.feature_set).removesuffix(WHOLE) + WHOLE * whole
        listing = list_corpus(path, flag, own=features == OWN)
        if inputs.feature_set == SYNTHETIC and not listing.stored:
            raise UserError(f"{config.model} was trained on synthetic features, not audio. Train with --source first.")
        if "#" in listing.layout:  # a subset was asked for
            listing, _ = choose(listing, None, unlabelled=True)
        if listing.stored and flag == "input" and output.suffix.lower() != ".csv":
            raise UserError(f"{path} holds features, and a timeline needs the audio. Give --output a .csv file.")
        listing = listing if config.whole else cut_at_pauses(listing)
        say("\n".join([describe(listing), *remarks(listing)]))
        if listing.stored:
            like = inputs.feature_set, inputs.columns, inputs.clip_shape, name
            listing = listing._replace(stored=matched(listing.stored, *like))
        corpus = load_corpus([listing], features, lambda found: _check_weights(inputs, features, found))
        other_shape = corpus.clips and inputs.clip_shape not in ((), corpus.features.shape[1:])
        if other_shape or corpus.feature_set.endswith(WHOLE) != whole:
            raise UserError(f"{path} has other features than {name} was trained on. Extract them in the same way.")
        return corpus, listing.root

    if config.input:
        corpus, root = read(config.input, "input")
    elif inputs.feature_set != SYNTHETIC or output.suffix.lower() != ".csv":
        raise UserError("predict needs --input: a clip, a folder of audio, or a corpus.")
    else:
        say("Predicting the built-in synthetic target.")
        corpus, root = synthetic_pair()[1], Path()
    if not corpus.clips:
        if output.suffix.lower() == ".csv":
            write_table(output, prediction_table(corpus, np.empty((0, len(classes))), classes))
        require_usable(corpus)
    speakers = roster.identify(corpus)
    if config.enrol:
        recognizer, speakers = _enrolled(recognizer, read(config.enrol, "enrol")[0], corpus, speakers)
    clips = Clips(corpus.features, speakers)
    table = prediction_table(corpus, recognizer.by_seed(clips).mean(axis=0), classes)
    notes = [f"These are the guesses of {Path(name).name}, and not a person's labels.", *unusable(corpus)]
    output = write_predictions(output, table, corpus.clips, root, list(map(str, classes)), notes)
    if (count := np.sum(strangeness(recognizer.models[0], clips) > 0.5)) > len(speakers) / 2:
        say(
            f"{count} of these clips are unlike the run's target, so they are scored mostly by its source-only model. "
            "For many clips, it is more accurate to train with them as the --target."
        )
    for line in unusable(corpus):
        say(line)
    if len(table) <= _MOST_SHOWN:
        shown = table.head(len(corpus.clips))
        show_table("", shown[["file", "prediction"]].assign(probability=shown.filter(regex="^p_").max(axis=1)))
    else:
        shares = table["prediction"].value_counts(normalize=True)
        say(f"Predicted: {', '.join(f'{share:.0%} {label}' for label, share in shares.items())}.")
    known = f", {sum(speakers >= 0)} by known speakers" if config.model else " by the ready model"
    say(f"Wrote {output}: {len(corpus.clips)} of {len(table)} clips predicted{known}.")
    return table


def _check_weights(inputs: Inputs, features: str, found: str | None) -> None:
    if inputs.pretrained_weights or inputs.feature_set == SYNTHETIC:  # a model fitted on arrays cannot know its own
        check_weights(features, found, inputs.pretrained_weights)


def _enrolled(
    recognizer: Recognizer, enrolment: Corpus, corpus: Corpus, speakers: Int[np.ndarray, " clips"]
) -> tuple[Recognizer, Int[np.ndarray, " clips"]]:
    """Enrolled speakers are matched to the clips by id. One speaker alone also serves where either side has no id."""
    require_usable(enrolment)
    say("\n".join([f"Enrolling from {enrolment.name}.", *unusable(enrolment)]))
    names = speakers_of(enrolment)
    own, found = numbered(enrolment, names), numbered(corpus, names)
    if len(names) <= 1:
        own = np.zeros_like(own)
        found[[not names or clip.speaker is None for clip in corpus.clips]] = 0
    if (found < 0).all():
        raise UserError("No speaker of --enrol is named in --input. Give both the same speaker ids, or enrol one.")
    speakers = np.where(found >= 0, len(recognizer.scope.roster.speakers) + found, speakers)
    for speaker in range(own.max() + 1):
        recognizer = recognizer.enrolled(enrolment.features[own == speaker], names[speaker] if names else "")
    return recognizer, speakers
