"""The probe counts a GPU job's steps, and changes nothing."""

from pathlib import Path

import pytest

from tests.profiles.inject.jobs import needs

pytestmark = pytest.mark.gpu
EXAMPLE = Path(__file__).parents[2] / "examples/trainer/train.py"


def weights(job):
    return job.log(0).rpartition(b"weights ")[2].split()[0]


@pytest.mark.parametrize("way", ["scaled", "graph", "compiled"])
def test_the_weights_are_the_same_with_the_probe_and_with_a_trace(rankwatch, launch, way):
    jobs = [launch(f"loops.py {way} 40", *options, ranks=1) for options in (["--no-probe"], [], ["--trace"])]
    runs = [job.wait() for job in jobs]
    assert [run["state"] for run in runs] == ["succeeded"] * 3
    assert len(set(map(weights, jobs))) == 1
    assert [warning for run in runs for warning in run["warnings"] if "already in use" not in warning] == []
    assert "step-40.pt" in rankwatch("snapshots", jobs[1].id, check=False).stdout
    assert way == "graph" or b"ran ahead of the GPU: True" in jobs[1].log(0)
    assert runs[1]["step"] == 40


@needs("transformers")
def test_a_stock_trainer_is_followed_and_resumed(rankwatch, launch):
    job = launch(f"{EXAMPLE} --steps 100000")
    run = job.until(lambda run: (run["step"] or 0) > 110 and run["test_loss"], 150)
    assert (run["total_steps"], run["loss"] < 4) == (100000, True)
    assert all(rank["gpu_mem"] for rank in run["processes"])
    assert "checkpoint-" in rankwatch.json("restart", job.id)["snapshot"]
    run = job.until(lambda run: run["attempt"] == 2 and run["loss"], 150)
    assert run["step"] > 100 and run["state"] == "running"
