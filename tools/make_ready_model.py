"""Trains the ready model, and saves it in the package.

    python tools/make_ready_model.py EMODB BANGLASER

A model of clean speech takes the dull sound of a telephone for sadness. So a second one also learns from copies of the
clips that went through telephone codecs, and a third tells which of the two a clip needs.
"""

import dataclasses
import sys
import tempfile
from pathlib import Path

import numpy as np
from telephone_copies import write_copies

import msda
from msda.briefing import READY_MODEL
from msda.corpora import read_corpus
from msda.corpora.clips import CLASSES


def main(paths, scratch):
    msda.run_training(msda.TrainConfig(source=",".join(paths), workdir=scratch / "run"))
    ready = msda.load(scratch / "run")
    copies = [manifest for i, path in enumerate(paths) for manifest in write_copies(path, scratch / str(i))]
    corpora = [read_corpus(path, classes=CLASSES) for path in (*paths, *copies)]
    features = np.concatenate([corpus.features for corpus in corpora])
    emotions = [ready.scope.classes.index(label) for corpus in corpora for label in corpus.labels]
    is_call = [i >= len(paths) for i, corpus in enumerate(corpora) for _ in corpus.labels]
    (telephone,), (channel,) = (msda.fit(features, labels).models for labels in (emotions, is_call))
    del channel["hashes"]
    model = ready.models[0] | {"telephone": telephone, "channel": channel}
    dataclasses.replace(ready, models=[model]).save(READY_MODEL)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1:] or sys.exit(__doc__), Path(folder))
