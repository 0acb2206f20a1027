#!/usr/bin/env python3
"""Carries speech emotion classes from a labelled corpus to an unlabelled one.

  run_crosscorpus predict  --input=PATH [--model=WORKDIR] [--output=FILE.csv]
  run_crosscorpus train    --source=PATH[,PATH] [--target=PATH] --workdir=DIR
  run_crosscorpus matrix   --corpora=PATH,PATH,PATH --method=linear,dann,msda --workdir=DIR
  run_crosscorpus crossval --corpora=PATH,PATH --leave_out=speaker --workdir=DIR
  run_crosscorpus extract  --corpora=PATH,PATH --output=DIR

train is the default command. Add --help after a command for its flags.
"""

import msda
from common.cli.command import Command, run


def main() -> None:
    # The lambdas put off importing JAX until the flags are known to be right.
    commands = {
        "train": Command(msda.TrainConfig, lambda config: msda.run_training(config), distributed=True),
        "matrix": Command(msda.MatrixConfig, lambda config: msda.run_matrix(config), distributed=True),
        "crossval": Command(msda.CrossvalConfig, lambda config: msda.run_crossval(config), distributed=True),
        "predict": Command(msda.PredictConfig, lambda config: msda.run_prediction(config)),
        "extract": Command(msda.ExtractConfig, lambda config: msda.run_extraction(config)),
    }
    run(__doc__, commands)


if __name__ == "__main__":
    main()
