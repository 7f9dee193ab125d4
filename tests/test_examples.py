"""The job files in examples/ work as their first lines say."""

import json
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.workflows.experiments.helpers import run_of

EXAMPLES = Path(__file__).parents[1] / "examples"
pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("name", "module"), [("mxnet", "mxnet"), ("pytorch", "torch")])
def test_a_framework(rankwatch, tmp_path, name, module):
    if not find_spec(module):
        pytest.skip(f"{module} is not installed")
    shutil.copytree(EXAMPLES / name, tmp_path, dirs_exist_ok=True)
    done = rankwatch.json("run", "job.toml", timeout=240)
    assert [process["role"] for process in done["processes"]].count("worker") == 2
    ranking = rankwatch.json("snapshots", "last")
    assert ranking["best"]["state"] == "ok"
    assert ranking["best"]["value"] > 0.8 if ranking["by"] == "test_accuracy" else ranking["best"]["value"] < 0.5


def test_the_pipeline(rankwatch, tmp_path):
    shutil.copytree(EXAMPLES / "pipeline", tmp_path, dirs_exist_ok=True)
    done = rankwatch.json("pipeline", "job.toml")
    step = json.loads(Path(done["model_dir"], "model.json").read_text())["step"]
    assert done["best_snapshot"].endswith(f"step-{step}.ckpt") and step < 1000
    (series,) = rankwatch.json("metrics", run_of(done, "evaluate"))["series"]
    assert series["name"] == "test_accuracy" and series["points"][0]["value"] > 0.8
