"""The page of `train`."""

from collections.abc import Sequence

import pandas as pd

from common.report.page import Page
from skipemo.corpora.recording import Corpus
from skipemo.evaluation.fitting import Fitted
from skipemo.evaluation.results import SCORES, Scored
from skipemo.evaluation.search import TRIALS_NOTE
from skipemo.report import plots
from skipemo.report.comparisons import with_answer
from skipemo.tracker import Track

_SCORES = (
    "ccc is over all development recordings. ccc_avec divides as AVEC's scorer does. ccc_best_on_devel picks the epoch "
    "by the development labels, so it is optimistic."
)


def train_page(
    title: str, corpus: Corpus, fitted: Fitted, tracks: Sequence[Track], scored: Scored, trials: pd.DataFrame
) -> Page:
    """`tracks` are of the development recordings, then of the test recordings."""
    targets, pairs = fitted.tracker.targets, list(zip(corpus.devel + corpus.test, tracks, strict=True))
    results = pd.DataFrame(scored.rows)
    figures = {"Learning curves": plots.learning_curves(pd.DataFrame(fitted.history))}
    if shown := pairs[: len(corpus.devel) or None][: max(1, 3 // len(targets))]:
        figures["Predictions"] = plots.tracks([line for pair in shown for line in plots.lines(*pair, targets)])
    scores = ["seed", *SCORES, *(f"ccc_{t}" for t in targets if f"ccc_{t}" in results), "problem"]
    budget = f"{fitted.tracker.settings.budget:g}"  # too small for 3 decimals
    settings = results.drop(columns=scores)[:1].assign(budget=budget)
    tables = {"Results": results[scores], "Settings": settings, "Settings tried": trials}
    tables = {name: table.replace("", None).dropna(axis=1, how="all") for name, table in tables.items() if len(table)}
    notes = [corpus.summary(), *corpus.remarks(), _SCORES, *[TRIALS_NOTE] * bool(len(trials))]
    problems = [f"{recording.name}: {track.problem}" for recording, track in pairs if track.problem]
    answer = [f"Seed {seed} {problem}, and is left out." for seed, problem in fitted.problems.items()]
    answer += [f"Unlike the training recordings: {len(problems)} of {len(pairs)}, named below."] * bool(problems)
    page = Page(title, [*notes, *problems], tables, figures, answer)
    if results["ccc"].isna().all():
        return page._replace(answer=["Nothing is scored, as there is no development recording.", *answer])
    return with_answer(
        page, corpus, scored, fitted.tracker.settings.cell, "the development set, whose labels steered nothing"
    )
