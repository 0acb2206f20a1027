import numpy as np
import pandas as pd
import pytest

from common.errors import UserError
from common.tables import find_column, numbers_of, read_table, write_table

SAVED = {
    "clean": "time,arousal\n0,0.5\n0.1,-1.25\n",
    "no last newline": "time,arousal\n0,0.5\n0.1,-1.25",
    "semicolons and decimal commas": "time;arousal\n0;0,5\n0,1;-1,25\n",
    "quoted decimal commas": 'time,arousal\n0,"0,5"\n"0,1","-1,25"\n',
    "tabs": "time\tarousal\n0\t0.5\n0.1\t-1.25\n",
    "blanks": "time   arousal\n0  0.5\n0.1 -1.25\n",
    "windows": "\ufeffTime,AROUSAL\r\n0,0.5\r\n0.1,-1.25\r\n",
    "title": "Ratings over time, rater 1\n\ntime,arousal\n0,0.5\n0.1,-1.25\n",
    "padded title": "Time;\n;\ntime;arousal\n0;0.5\n0.1;-1.25\n",
    "empty rows": "time,arousal\n\n0,0.5\n,\n0.1,-1.25\n,\n\n",
    "padded cells": " time , arousal \n 0 , 0.5 \n 0.1 , \u22121.25 \n",
    "index and trailing separator": ",time,arousal,\n0,0,0.5,\n1,0.1,-1.25,\n",
    "rows with a trailing separator": "time,arousal\n0,0.5,\n0.1,-1.25,\n",
    "other order": "arousal,time\n0.5,0\n-1.25,0.1\n",
}


def read(tmp_path, text):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    table = read_table(path, ["time", "onset"])
    return numbers_of(path, table, [find_column(table, [name]) for name in ("time", "arousal")])


@pytest.mark.parametrize("style", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, style):
    assert read(tmp_path, SAVED[style]).tolist() == [[0, 0.5], [0.1, -1.25]]


def test_missing_and_infinite_values_become_nan(tmp_path):
    values = read(tmp_path, "time,arousal\n0,?\n1,\n2,inf\n3,-nan(ind)\n4,2\n")
    np.testing.assert_equal(values[:, 1], [np.nan] * 4 + [2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("0,0.5\n", "no header"),
        ("time,arousal\n", "no rows"),
        ("time,arousal\n0,0.5\n\n1,high\n", "line 4: 'high'"),
        ("time,arousal\n#REF!,0.5\n", "line 2: '#REF!'"),
        ("time,arousal\n0,1,0,5\n", "semicolons"),
        ('time,arousal\n"1,000",0.5\n', "one kind of decimal mark"),
        ("time,arousal,arousal\n0,1,2\n", "two columns"),
        ("time,arousal\n0,1\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=f"table.csv.*{message}"):
        read(tmp_path, text)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    write_table(tmp_path / "out.csv", pd.DataFrame({"file": ["=1+1", "a"], "value": [-1.0, 2.0]}))
    assert (tmp_path / "out.csv").read_text() == "file,value\n'=1+1,-1.0\na,2.0\n"
