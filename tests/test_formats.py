"""Run folders of format version 1 must open in every later version. Never make these fixtures again."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import msda
import skipemo
from common.errors import UserError

FIXTURES = Path(__file__).parent / "fixtures" / "format_1"
RUNS = {"avec": skipemo, "crosscorpus_mixture": msda, "crosscorpus_msda": msda}


def predict(name, model, output):
    RUNS[name].run_prediction(RUNS[name].PredictConfig(model=model, output=output))
    return pd.read_csv(output)


@pytest.mark.parametrize("name", RUNS)
def test_a_saved_run_predicts_what_it_did(name, tmp_path):
    expected = pd.read_csv(FIXTURES / name / "predictions.csv")
    pd.testing.assert_frame_equal(predict(name, FIXTURES / name, tmp_path / "out.csv"), expected, atol=1e-4)


@pytest.mark.parametrize("name", list(RUNS)[:2])
def test_a_newer_or_damaged_run_is_refused(name, tmp_path, start):
    run = shutil.copytree(FIXTURES / name, tmp_path / "run")
    for path in run.glob("checkpoints/**/d/*"):
        path.write_bytes(path.read_bytes()[:10])
    # In its own process: Orbax's other reads outlive the one that fails, and would disturb whichever test is next.
    command = f"run_{name.partition('_')[0]}"
    process = start(
        "-Wdefault", "-c", f"from {command} import main; main()", "predict", f"--model={run}", f"--output={run}.csv"
    )
    assert f"Error: {run / 'checkpoints' / 'model'} is damaged" in process.communicate()[1]
    assert process.returncode != 0
    (run / "config.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(UserError, match=r"format version 2\. Upgrade"):
        predict(name, run, tmp_path / "out.csv")
