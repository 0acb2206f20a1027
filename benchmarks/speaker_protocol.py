"""`run_crosscorpus.py crossval --classes=all`, with one more baseline: logistic regression that sees no held-out clip.

python benchmarks/speaker_protocol.py WORKDIR CORPUS[,CORPUS] [FOLDS]
"""

import sys
from typing import ClassVar

import msda
from msda.methods.linear import Linear


class BlindLinear(Linear):
    """Scales the held-out clips by the training clips' statistics, as a scikit-learn pipeline would."""

    sees_target: ClassVar[bool] = False

    def fit(self, task, seed):
        return super().fit(task._replace(target=task.source), seed)


if __name__ == "__main__":
    workdir, corpora, *folds = sys.argv[1:]
    config = msda.CrossvalConfig(corpora=corpora.split(","), classes="all", folds=int(*folds) or None, workdir=workdir)
    msda.run_crossval(config, methods={"blind_linear": BlindLinear()})
