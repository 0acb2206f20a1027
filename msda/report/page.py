"""The report of `train` and of `matrix`: the same parts, for one pair or for many."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from common.numerics.significance import paired_tests
from common.report.comparisons import by_group, intervals, paired_table
from common.report.page import Page
from msda.evaluation.scoring import Trial, chance_ua, mean_ua, ua_by_speaker
from msda.methods.settings import PAPER, Recipe
from msda.nn.wiring import NETWORKS
from msda.report import plots, tables
from msda.report.answer import answer
from msda.report.published import published

_SCORES = (
    "Scores are percentages. UA is the mean recall over classes, and WA the accuracy; ± is the deviation over seeds, "
    "left out where they all gave one score, as those of a method that draws nothing at random do. "
    "Chance is a uniform guess, and linear is logistic regression on the same features. Square brackets hold 95% "
    "intervals of the seeds' mean, from a bootstrap over the target's speakers; they need two or more known speakers. "
    "Paired tests are Wilcoxon's, two-sided, of each speaker's UA. "
    "Confusion matrices count clips, averaged over the seeds."
)
_PUBLISHED = "Rows marked as the paper's are from Zheng, Zheng and Zong (2021). They were not measured here."
_VIEWS = (
    "No method saw the labels that score it. "
    "Embeddings show a random sample of clips on the first "
    "two principal axes, by corpus and beside that by true emotion: the features before any adaptation, then scaled by "
    "each side's own statistics, then what each method's classifier reads, if it has an embedding. Embeddings and "
    "attention are the first seed's. Attention is averaged by predicted class."
)


def page_of(title: str, recipe: Recipe, trials: Sequence[Trial], found: Sequence[str]) -> Page:
    """`found` is the account of the corpora."""
    scored = [trial for trial in trials if trial.labelled]
    notes = [_recipe(recipe, trials[0]), *found, *[_SCORES] * bool(scored), _VIEWS]
    notes += [_PUBLISHED] * any(published(trial.pair) for trial in scored)
    listed, figures, tests = {}, {}, pd.DataFrame()
    if scored:
        tests = paired_tests(speakers := 100 * ua_by_speaker(scored))
        listed = tables.score_tables(scored, recipe.teacher)
        listed |= {"Paired tests": paired_table(tests, "speakers", "UA", 1)} if len(tests) else {}
        listed["UA by speaker"] = speakers.map("{:.1f}".format).reset_index()
        estimates = {name: (100 * ua, 100 * draws) for name, (ua, draws) in mean_ua(scored).items()}
        figures = {
            "Methods side by side": intervals({"": estimates}, "UA in %", 100 * chance_ua(scored), 100),
            "Speakers": by_group(speakers, "Each speaker's UA in %"),
            "Reliability": plots.reliability(scored),
        }
    if unscored := [trial for trial in trials if not trial.labelled]:
        listed["Predicted classes"] = tables.predicted_classes(unscored)
    if _form_a_grid(scored):
        figures["UA by source and target"] = plots.heat_map(scored)
    for trial in trials:
        suffix = f" from {trial.pair.name}" * (len(trials) > 1)
        figures |= {name + suffix: figure for name, figure in _figures(trial).items()}
    cautions = [line for line in found if line.endswith("not cross-corpus.") or " the scored clips" in line]
    cautions += trials[0].remarks(named=len(trials[0].attempts) > 2) if len(trials) == 1 else []
    notes = [line for line in notes if line not in cautions]
    return Page(title, notes, listed, figures, [*answer(trials, tests), *cautions])


def _form_a_grid(trials: Sequence[Trial]) -> bool:
    """Not so in cross-validation, where each target has a source of its own."""
    sources, targets = ({trial.names[side] for trial in trials} for side in ("source", "target"))
    return len(trials) > 1 and trials[0].pair.folds is None and (len(sources) < len(trials) or bool(sources & targets))


def _recipe(recipe: Recipe, trial: Trial) -> str:
    text = f"Features: {trial.pair.source.feature_set}. Seeds: {recipe.seeds}."
    changed = [f"--{name}={getattr(recipe, name)}" for name, value in PAPER.items() if getattr(recipe, name) != value]
    if changed and NETWORKS.keys() & trial.attempts.keys():
        text += f" The networks differ from the paper's in: {' '.join(changed)}."
    return text


def _figures(trial: Trial) -> dict[str, Figure]:
    figures = {"Confusion": plots.confusions(trial)} if trial.labelled else {}
    if histories := {method: attempt.history for method, attempt in trial.attempts.items() if attempt.history}:
        figures["Training"] = plots.training(histories)
    if trial.pair.folds is None:
        figures["Embeddings"] = plots.embeddings(trial)
    if any(attempt.attention is not None for attempt in trial.attempts.values()):
        figures["Attention"] = plots.attention(trial)
    return figures
