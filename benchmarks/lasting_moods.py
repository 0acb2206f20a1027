"""Does a tracker keep a mood that lasts a whole recording?

    python benchmarks/lasting_moods.py RUN_FOLDER CORPUS

For a corpus whose labels rest on a few levels, as stitched speech's do. Each development recording is cut into one
recording for each level, and scored with the run's centring, with none, and with every recording centred.
"""

import dataclasses
import sys

import numpy as np

from skipemo import Tracker
from skipemo.corpora import Recording, read_corpus
from skipemo.evaluation.scoring import pooled_ccc
from skipemo.inputs.centring import Centring


def single_moods(recording, period):
    labels = recording.frame_labels(period)[:, 0]
    levels, counts = np.unique(labels, return_counts=True)
    for level in levels[counts * period >= 10]:
        times = np.arange(np.sum(labels == level)) * period
        yield Recording(
            recording.name, times, recording.features[labels == level], times, np.full((len(times), 1), level)
        )


if __name__ == "__main__":
    tracker = Tracker.load(sys.argv[1])
    saved, frontend = tracker.record["settings"], tracker.frontend
    corpus = read_corpus(sys.argv[2], saved["modality"], tracker.targets, saved["features"], live=frontend.live)
    moods = [mood for recording in corpus.devel for mood in single_moods(recording, corpus.clock.period)]
    centrings = {"the run's": frontend.centring, "none": None, "always": Centring(None)}
    for name, centring in centrings.items():
        variant = dataclasses.replace(tracker, frontend=frontend._replace(centring=centring))
        whole, lasting = (
            pooled_ccc(part, [variant.predict(r.features).values.mean(axis=0) for r in part])
            for part in (corpus.devel, moods)
        )
        print(f"{saved['target']}, centring {name}: CCC {whole:.3f} as recorded, {lasting:.3f} on {len(moods)} moods")
