"""What a report opens with: what was found, and how far to trust it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from common.metrics import calibration_error
from common.report.comparisons import doubts, verdict, with_interval
from msda.corpora.synthetic import SYNTHETIC
from msda.evaluation.scoring import Trial, chance_ua, mean_ua


def answer(trials: Sequence[Trial], comparisons: pd.DataFrame) -> list[str]:
    """`comparisons` are the `paired_tests` of the methods' UA by speaker."""
    lines = ["These corpora are synthetic."] * (trials[0].pair.source.feature_set == SYNTHETIC)
    if not (scored := [trial for trial in trials if trial.labelled]):
        return [
            *lines,
            *(_unscored(trial, name) for trial in trials for name, one in trial.attempts.items() if one.seeds),
        ]
    scores = mean_ua(scored)
    best = max([name for name in scores if name != "linear"] or scores, key=lambda name: scores[name][0])
    ua, draws = scores[best]
    line = f"{best} recognises {100 * ua:.1f}% of the clips of an average class"
    pairs = "targets" if len({trial.pair.target.name for trial in scored}) == len(scored) else "pairs"
    line = with_interval(line + f" over {len(scored)} {pairs}" * (len(scored) > 1), 100 * draws, 1)
    line += f", where chance is {100 * chance_ua(scored):.0f}%"
    line += f" and logistic regression has {100 * scores['linear'][0]:.1f}%." if best != "linear" else "."
    lines.append(line)
    for row in comparisons.query("first == @best and second == 'linear'").itertuples():
        lines += [f"Over {row.groups} speakers, that difference {verdict(row.holm)}."] * (row.groups > 1)
        lines += doubts(row.groups, "known speakers")
    lines += [f"{best} is the best here by these same labels, which flatters it."] * (len(scores) > 2)
    error = np.mean([calibration_error(*trial.scored_probabilities(best)) for trial in scored])
    return [*lines, f"Its stated probabilities are off by {100 * error:.0f} points on average."]


def _unscored(trial: Trial, method: str) -> str:
    counts = np.bincount(trial.attempts[method].probabilities.argmax(axis=1), minlength=len(trial.pair.classes))
    shares = ", ".join(
        f"{count / counts.sum():.0%} {name}" for name, count in zip(trial.pair.classes, counts, strict=True)
    )
    return f"{method} from {trial.pair.name} finds {shares}. The target has no labels to check that by."
