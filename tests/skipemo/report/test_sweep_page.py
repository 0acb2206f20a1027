import numpy as np
import pytest
from matplotlib.colors import to_hex

from common.report.page import COLUMN, colour
from skipemo.corpora import synthetic_corpus
from skipemo.evaluation.scoring import Standing
from skipemo.report.setting_scores import SettingScores
from skipemo.report.sweep import sweep_page

CORPUS = synthetic_corpus(("audio",), ("arousal",))
LINE = ("a recording", np.arange(3), np.zeros(3), np.ones(3), np.ones(3))


def standing(score, recordings):
    """A method that is better overall is better on every recording."""
    by_group = {f"devel_{i}": score * (1 + i / 25) for i in range(recordings)}
    return Standing(score, np.linspace(-0.1, 0.1, 201) + score, by_group)


def outcome(cell, window, *scores, recordings=7, **given):
    row = {"modality": "audio", "target": "arousal", "cell": cell, "context": "context3", "window": window}
    row |= {"update_rate": 0.5, "ridge_ccc": 0.1, "budget": 0, "aimed_rate": np.nan, "problem": ""} | given
    if not scores:
        return SettingScores([row | {"seed": 0, "ccc": np.nan, "problem": "diverged"}])
    rows = [row | {"seed": seed, "ccc": ccc} for seed, ccc in zip((0, 1, "ensemble"), (*scores, 0.99), strict=True)]
    return SettingScores(rows, standing(np.mean(scores), recordings), standing(0.1, recordings), [LINE])


def grid(**given):
    scores = {
        ("lstm", 2): (0.1, 0.3),
        ("lstm", 4): (0.4, 0.6),
        ("skip_lstm", 2): (0.5, 0.7),
        ("skip_lstm", 4): (0.2, 0.2),
    }
    return [outcome(*setting, *own, **given) for setting, own in scores.items()]


def page_of(outcomes, corpus=CORPUS):
    page = sweep_page("", ("lstm", "skip_lstm"), 2, {("audio", "arousal"): corpus}, outcomes)
    return page._replace(tables={title.partition(":")[0]: table for title, table in page.tables.items()})


def test_the_tables_pick_the_best_window_and_mark_the_published_figures():
    tables = page_of(grid(), CORPUS._replace(layout="AVEC 2017")).tables
    assert tables["Table 1"]["arousal, audio"][0] == "0.500 ± 0.141 (window 4)"
    assert tables["Table 2"]["arousal, audio"][0] == "0.600 ± 0.141 (window 2)"
    column = tables["Table 4"].set_index("method")["arousal, audio"]
    assert (column["Huang, Liu and Tao (published)"], column["This run"]) == (0.531, "0.600 ± 0.141")
    np.testing.assert_allclose(tables["Means over all windows"]["arousal, audio"], [0.35, 0.4, 0.1])
    assert tables["Intervals"].iloc[1][["95%", "95% of the gain"]].tolist() == ["0.505 to 0.695", "0.400 to 0.400"]


@pytest.mark.parametrize(("recordings", "verdict"), [(7, "holds"), (6, "could be chance")])
def test_cells_are_tested_over_all_windows_and_three_clean_sweeps_cost_thrice_the_coins_chance(recordings, verdict):
    page, corrected = page_of(grid(recordings=recordings)), f"{3 * 2 / 2**recordings:.2g}"
    tests = page.tables["Paired tests"]
    assert (tests["method"] + ">" + tests["against"]).tolist() == ["lstm>ridge", "skip_lstm>ridge", "skip_lstm>lstm"]
    assert tests["p after Holm"].tolist() == [corrected] * 3
    gain = 0.05 * (1 + (recordings - 1) / 50)
    assert page.answer[0] == (
        "For arousal, audio: skip_lstm has a CCC of 0.400 (95% interval 0.305 to 0.495), beside 0.350 for lstm and "
        f"0.100 for ridge. Within single recordings, skip_lstm is {gain:.3f} ahead of lstm on average, "
        f"which {verdict} (corrected p = {corrected})."
    )


def test_a_window_at_which_one_cell_diverged_counts_for_none():
    answer = page_of([*grid()[:3], outcome("skip_lstm", 4)]).answer
    assert "skip_lstm has a CCC of 0.600" in answer[0]
    assert "0.200 for lstm" in answer[0]
    assert answer[-1] == "Models without a score: 1."
    assert "not compared" in page_of([grid()[0], outcome("skip_lstm", 2), grid()[3]]).answer[0]


def test_a_control_meets_the_gate_whose_rate_it_matched_in_figures_fit_for_a_column():
    sparse = outcome("skip_lstm", 2, 0.3, 0.3, budget=1, update_rate=0.2)
    controls = [outcome("periodic_lstm", 2, s, s, aimed_rate=rate) for s, rate in ((0.4, 0.2), (0.5, 0.5))]
    page = page_of([*grid(), sparse, *controls])
    tests = page.tables["Paired tests"].query("against == 'periodic_lstm'").set_index("over")["CCC gain"]
    assert tests.to_dict() == {"update rate 0.5": "0.112", "update rate 0.2": "\N{MINUS SIGN}0.112"}
    assert [figure.get_figwidth() for figure in page.figures.values()] == [COLUMN] * 4
    lines = [line for figure in page.figures.values() for axis in figure.axes for line in axis.lines]
    assert {to_hex(line.get_color()) for line in lines} <= {to_hex(own) for own in (*map(colour, range(9)), "grey")}
