import re
from pathlib import Path

import pytest

EXAMPLES = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs" / "api.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("index", range(len(EXAMPLES)))
def test_an_example_runs_and_its_assertions_hold(index, tmp_path, monkeypatch):
    assert len(EXAMPLES) == 6
    monkeypatch.chdir(tmp_path)
    exec(EXAMPLES[index], {"__name__": __name__})
