"""What the pages of `train`, `crossval` and `sweep` share: methods set side by side, in words and in a figure."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.figure import Figure

from common.numerics.significance import paired_tests
from common.report.comparisons import by_group, doubts, intervals, paired_table, verdict, with_interval
from common.report.page import Page
from skipemo.corpora.recording import Corpus
from skipemo.evaluation.results import Scored
from skipemo.evaluation.scoring import Standing

Standings = Mapping[str, Standing]  # by method


def method_note(groups: str) -> str:
    return (
        "A CCC of 0 is chance, and 1 is perfect. "
        f"Intervals hold 95% of a bootstrap over the {groups}, and leave out the seeds' spread. Paired tests are "
        f"Wilcoxon's, two-sided, of the CCC within each of the {groups}, which can differ from the CCC over them all. "
        "Ridge is ridge regression on the same features, averaged over 4 s."
    )


def beside_ridge(standings: Standings, ridge: Standing | None) -> Standings:
    return {"ridge": ridge, **standings} if ridge else standings


def tests_of(standings: Standings) -> pd.DataFrame:
    return paired_tests(_within_groups(standings))


def side_by_side(titled: Mapping[str, Standings]) -> Figure:
    estimates = {title: {name: (one.ccc, one.draws) for name, one in own.items()} for title, own in titled.items()}
    return intervals(estimates, "CCC", chance=0, best=1)


def in_words(standings: Standings, ranked: Sequence[str], groups: str) -> str:
    """The scores of the `ranked` methods, and the paired test of the first two, corrected for all of `standings`."""
    name, *others = ranked
    text = with_interval(f"{name} has a CCC of {standings[name].ccc:.3f}", standings[name].draws, 3)
    text += (", beside " * bool(others)) + " and ".join(f"{standings[one].ccc:.3f} for {one}" for one in others) + "."
    for test in tests_of(standings).itertuples():
        if {test.first, test.second} == set(ranked[:2]) and test.groups > 1:
            gain = test.difference if test.first == name else -test.difference
            gap = f"{abs(gain):.3f} {'behind' if gain < 0 else 'ahead of'} {others[0]}"
            text += f" Within single {groups}, {name} is {gap} on average, which {verdict(test.holm)}."
    return text


def cautions(corpora: Sequence[Corpus]) -> list[str]:
    """What bounds the meaning of any score."""
    lines = ["This corpus is synthetic, so these scores say nothing about real data."]
    lines *= any(corpus.layout == "synthetic" for corpus in corpora)
    ceilings = (line for corpus in corpora for line in corpus.remarks() if line.endswith("the human ceiling."))
    return [*lines, *dict.fromkeys(ceilings)]


def with_answer(page: Page, corpus: Corpus, scored: Scored, cell: str, where: str, groups: str = "recordings") -> Page:
    """Opens one tracker's `page` with how it did beside ridge. `where` says what it was scored on."""
    assert scored.prediction is not None
    standings = beside_ridge({cell: scored.prediction}, scored.ridge)
    row = next(row for row in reversed(scored.rows) if not row.get("problem"))
    within, tables = _within_groups(standings), dict(page.tables)
    answer = [f"On {where}, {in_words(standings, list(standings)[::-1], groups)}"]
    answer += ["It is scored by its seeds' mean prediction."] * (row["seed"] == "ensemble")
    answer += [f"It updates on {row['update_rate']:.0%} of its steps."] * (row["update_rate"] < 1)
    answer += [*doubts(len(within), groups), *cautions([corpus]), *page.answer]
    if scored.ridge:
        tables["Paired tests"] = paired_table(tests_of(standings), groups, "CCC", 3)
    tables[f"CCC within single {groups}"] = within.rename_axis("name").reset_index()
    figures = {"Methods side by side": side_by_side({"": standings})}
    figures[groups.capitalize()] = by_group(within, f"CCC within single {groups}")
    notes = [note for note in (*page.notes, method_note(groups)) if note not in answer]
    return Page(page.title, notes, tables, figures | dict(page.figures), answer)


def _within_groups(standings: Standings) -> pd.DataFrame:
    return pd.DataFrame({name: standing.by_group for name, standing in standings.items()})
