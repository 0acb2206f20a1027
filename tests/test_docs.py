import importlib
import re
import shlex
import signal
import sys
from pathlib import Path

import pytest

import msda
import skipemo
from common.cli import command

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text() for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", "".join(PAGES.values()), re.DOTALL)


EXAMPLES = blocks("python")
COMMANDS = [line for line in "".join(blocks("sh")).replace("\\\n", "").splitlines() if line.startswith("run_")]


def test_the_examples_are_found():
    assert len(EXAMPLES) == 13
    assert len(COMMANDS) >= 18


@pytest.mark.parametrize("index", range(len(EXAMPLES)))
def test_an_example_runs_and_its_assertions_hold(index, tmp_path, monkeypatch, request):
    if "whisper-tiny" in EXAMPLES[index]:
        request.getfixturevalue("tiny_whisper")
    monkeypatch.chdir(tmp_path)
    exec(EXAMPLES[index], {"__name__": __name__})


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_line_reaches_the_library(line, monkeypatch):
    """Their paths are placeholders, so the call itself is left out."""
    calls = []
    for package in (skipemo, msda):
        for name in package.__all__:
            if name.startswith("run_"):
                monkeypatch.setattr(package, name, calls.append)
    monkeypatch.setattr(command, "tune_process", lambda: None)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(sys, "argv", shlex.split(re.sub(r"[][]", "", line), comments=True))
    importlib.import_module(sys.argv[0]).main()
    assert len(calls) == 1


def test_every_link_leads_to_a_file_and_its_heading():
    for page, text in PAGES.items():
        for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", PAGES[target].lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], (page.name, anchor)
