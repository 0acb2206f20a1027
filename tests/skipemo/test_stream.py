import dataclasses

import numpy as np
import pytest

from common.errors import UserError
from skipemo import Stream, TrainConfig
from skipemo.commands.fit import search_and_train
from skipemo.corpora import synthetic_corpus
from skipemo.inputs.frontend import View

CORPUS = synthetic_corpus(("audio",), ("arousal",))
FEATURES = CORPUS.devel[0].features


def trained(delay=0, **given):
    config = TrainConfig.create(preset="paper", hidden=8, engine="sparse" if delay else "scan", **given)
    return search_and_train(dataclasses.replace(config, delay=delay / 10, epochs=2), CORPUS)[0].tracker


@pytest.mark.parametrize(
    "given",
    [
        {"gate_bias": -1.2},
        {"gate_bias": -2, "delay": 3, "seeds": 2},
        {"cell": "lstm"},
        {"cell": "periodic_lstm", "update_rate": 0.3},
    ],
)
def test_a_stream_equals_offline_prediction_without_seeing_the_skipped_frames(given):
    tracker = trained(**given)
    stream, skip, values, fed = Stream(tracker), 0, [], []
    for frame in FEATURES:
        fed.append(skip == 0)
        value, skip = stream.feed(None if skip else frame)
        values.append(value)
    track = tracker.predict(FEATURES)
    np.testing.assert_allclose(values, track.values.mean(axis=0), atol=1e-5)
    np.testing.assert_array_equal(fed, track.updated.any(axis=0))
    assert all(fed) == (given.get("cell") == "lstm")


@pytest.mark.parametrize("given", [{"gate_reads": "input", "seeds": 2}, {"pool": 3}, {"linear": 0.5, "delay": 3}])
def test_a_stream_that_reads_skipped_frames_asks_for_all_and_equals_offline_prediction(given):
    tracker = trained(update_rate=0.25, **given)
    stream, track = Stream(tracker), tracker.predict(FEATURES)
    values, skips = zip(*map(stream.feed, FEATURES), strict=True)
    np.testing.assert_allclose(values, track.values.mean(axis=0), atol=1e-5)
    assert track.updated.mean() < 0.5 and not any(skips)


def test_settings_that_look_ahead_are_refused_by_name():
    tracker = trained()
    with pytest.raises(ValueError, match="This frame is needed"):
        Stream(tracker).feed(None)
    ahead = tracker.frontend._replace(view=View("context3", 4, delay=-10, centre=True))
    with pytest.raises(UserError, match=r"context=context3.*centre.*delay=-1 .*features="):
        Stream(dataclasses.replace(tracker, frontend=ahead, record=tracker.record | {"pretrained_weights": "abc"}))
