#!/usr/bin/env python3
"""Tracks arousal or valence over long recordings with a skip RNN.

  run_avec train   --data=DIR --modality=audio --target=arousal --workdir=DIR
  run_avec sweep   --data=DIR --preset=paper --workdir=DIR
  run_avec crossval --data=DIR --folds=4 --workdir=DIR
  run_avec predict --model=WORKDIR --input=FILE|DIR|- --output=FILE.csv|.html
  run_avec bench   --workdir=DIR

train is the default command. Add --help after a command for its flags.
"""

import skipemo
from common.cli.command import Command, run


def main() -> None:
    # The lambdas put off importing JAX until the flags are known to be right.
    commands = {
        "train": Command(skipemo.TrainConfig, lambda config: skipemo.run_training(config)),
        "sweep": Command(skipemo.SweepConfig, lambda config: skipemo.run_sweep(config), distributed=True),
        "crossval": Command(skipemo.CrossvalConfig, lambda config: skipemo.run_crossval(config)),
        "predict": Command(skipemo.PredictConfig, lambda config: skipemo.run_prediction(config)),
        "bench": Command(skipemo.BenchConfig, lambda config: skipemo.run_bench(config)),
    }
    run(__doc__, commands)


if __name__ == "__main__":
    main()
