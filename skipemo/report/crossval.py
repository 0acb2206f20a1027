"""The page of `crossval`."""

from collections.abc import Sequence

import pandas as pd

from common.report.page import Page
from skipemo.corpora.recording import Corpus
from skipemo.evaluation.results import Scored
from skipemo.report import plots
from skipemo.report.comparisons import with_answer

_SCORES = "ccc is over all recordings, each predicted by a model that chose its settings and learned without it."


def crossval_page(
    title: str,
    corpus: Corpus,
    cell: str,
    scored: Scored,
    chosen: pd.DataFrame,
    shown: Sequence[plots.Line],
    by_speaker: bool,
    grouping: str,
) -> Page:
    """`chosen` has each fold's settings, and `grouping` says how the folds treat speakers."""
    results, groups = pd.DataFrame(scored.rows), "speakers" if by_speaker else "recordings"
    tables = {"Results": results.dropna(axis=1, how="all"), "Each fold's settings": chosen}
    page = Page(title, [*corpus.remarks(), _SCORES], tables, {"Predictions": plots.tracks(shown)}, [grouping])
    return with_answer(page, corpus, scored, cell, f"{groups} that it never saw", groups)
