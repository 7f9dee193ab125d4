"""The probe inside real frameworks. To try other releases of them, put those on PYTHONPATH."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from rankwatch.metrics.probe.reader import ProbeReader
from rankwatch.metrics.probe.records import Fault, Step
from tests.profiles.inject.jobs import inject_folder, needs

pytestmark = pytest.mark.slow
TRAINERS = Path(__file__).with_name("trainers")
LOGGERS = Path(sys.prefix, "loggers")
LOOPS = {
    "one_optimizer": 12,
    "accumulation": 3,
    "uneven_optimizers": 12,
    "subclass": 12,
    "new_optimizer_each_step": 12,
    "resumed": 512,
    "forked_loader": 24,
    "spawned_loader": 12,
    "compiled": 12,
    "with_accelerate": 4,
    "graphed": 13,
}


def train(folder, script, *arguments, probed=True, **variables):
    """Returns what it printed."""
    folder.mkdir(exist_ok=True)
    env = os.environ | {"RANK": "0", "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1", "WANDB_ERROR_REPORTING": "false"}
    env |= variables
    if probed:
        path = os.pathsep.join(filter(None, [str(inject_folder(folder)), env.get("PYTHONPATH")]))
        env |= {"PYTHONPATH": path, "RANKWATCH_PROBE": str(folder), "RANKWATCH_STACKS": str(folder / "stacks")}
    words = [word if isinstance(word, str) else json.dumps(word) for word in arguments]
    command = [sys.executable, TRAINERS / script, *words]
    result = subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True, timeout=280)
    assert result.returncode == 0, result.stderr
    return result.stdout


def reported(folder, rank=0):
    probe = ProbeReader(str(folder / f"worker-{rank}.probe"), rank)
    while probe.read():
        pass
    assert not probe.records(Fault)
    return probe


def points(probe, name):
    series = probe.source.series[name, probe.rank]
    return list(zip(series.steps, series.values, strict=True))


def assert_same_files(one, other, pattern):
    """Equal bytes mean equal weights, and that nothing in them needs rankwatch to load."""
    names = [path.relative_to(one) for path in one.glob(pattern)]
    assert names
    for name in names:
        assert (one / name).read_bytes() == (other / name).read_bytes(), name


@needs("accelerate")
def test_plain_loops_are_counted_right_and_compute_what_they_would(tmp_path):
    probed, bare = tmp_path / "probed", tmp_path / "bare"
    printed = train(probed, "plain_loops.py", *LOOPS)
    assert {name: reported(probed, rank).latest(Step).step for rank, name in enumerate(LOOPS)} == LOOPS
    for path in probed.glob("*.probe"):
        assert len(set(re.findall(r'"pid":\d+', path.read_text()))) == 1, "a loader's worker has written"
    assert printed == train(bare, "plain_loops.py", "compiled", "resumed", "forked_loader", probed=False)
    assert "; 0 with ours" in printed
    assert_same_files(bare, probed, "*.pt")


@needs("transformers")
def test_trainer_tells_its_own_steps_and_values_and_saves_what_it_would(tmp_path):
    probed, bare = tmp_path / "probed", tmp_path / "bare"
    given = {"max_steps": 8, "logging_steps": 2, "gradient_accumulation_steps": 2, "eval_strategy": "steps"}
    given |= {"eval_steps": 4, "report_to": "none"}
    train(probed, "hugging_face.py", given)
    probe = reported(probed)
    history = json.loads((probed / "out/checkpoint-8/trainer_state.json").read_text())["log_history"]
    assert (probe.source.step, probe.source.total_steps, len(probe.counted.speed)) == (8, 8, 0)
    for ours, theirs in (("loss", "loss"), ("test_loss", "eval_loss"), ("learning_rate", "learning_rate")):
        assert points(probe, ours) == [(entry["step"], entry[theirs]) for entry in history if theirs in entry]
    train(bare, "hugging_face.py", given, probed=False)
    for pattern in ("weights.pt", "out/*/model.safetensors", "out/*/optimizer.pt"):
        assert_same_files(bare, probed, pattern)
    assert not any(b"rankwatch_" in path.read_bytes() for path in probed.glob("out/*/*"))


@needs("lightning")
def test_lightning_tells_its_own_steps_and_values_and_saves_what_it_would(tmp_path):
    probed, bare = tmp_path / "probed", tmp_path / "bare"
    given = {"max_epochs": 3, "accumulate_grad_batches": 3, "log_every_n_steps": 10}
    train(probed, "with_lightning.py", given)
    probe = reported(probed)
    assert (probe.source.step, probe.source.total_steps, len(probe.counted.speed)) == (21, 21, 0)
    assert {name for name, _ in probe.source.series} == {"speed", "loss", "test_loss", "size"}
    assert [step for step, _ in points(probe, "test_loss")] == [7, 14, 21]  # without the sanity check
    assert (len(points(probe, "loss")), [step for step, _ in points(probe, "size")]) == (60, [10, 20])
    train(bare, "with_lightning.py", given, probed=False)
    assert_same_files(bare, probed, "weights.pt")
    [checkpoint] = probed.glob("lightning_logs/*/checkpoints/*.ckpt")
    assert b"rankwatch_" not in checkpoint.read_bytes()


@needs("pytorch_lightning")
def test_lightnings_total_counts_each_optimizers_steps_as_its_step_does(tmp_path):
    given = {"max_epochs": 2, "logger": False}
    train(tmp_path, "with_lightning.py", given, TWO_OPTIMIZERS="1", LIGHTNING="pytorch_lightning")
    probe = reported(tmp_path)
    assert (probe.source.step, probe.source.total_steps, len(points(probe, "test_loss"))) == (80, 80, 2)


@pytest.mark.skipif(not LOGGERS.exists(), reason="tensorboard and wandb are not installed as in .ci/run")
@pytest.mark.parametrize("logger", ["tensorboard", "wandb"])
def test_values_given_to_a_logger_become_series(tmp_path, logger):
    train(tmp_path, "loggers.py", logger, PYTHONPATH=str(LOGGERS))
    probe = reported(tmp_path)
    assert {name: points(probe, name) for name, _ in probe.source.series} == {
        "loss": [(1, 0.5), (2, 0.25), (3, 0.125)],
        "test_loss": [(3, 2)],
        "Accuracy/train": [(1, 0.5), (2, 0.5), (3, 0.5)],
        "test_accuracy": [(1, 0.25), (2, 0.25), (3, 0.25)],
    }


@needs("mxnet")
@pytest.mark.parametrize("trainer", ["module", "gluon"])
def test_mxnet_tells_its_steps(tmp_path, trainer):
    train(tmp_path, "with_mxnet.py", trainer)
    assert reported(tmp_path).latest(Step).step == 12


@needs("deepspeed")
def test_deepspeeds_updates_are_counted_once_and_go_on_after_a_resume(tmp_path):
    train(tmp_path, "with_deepspeed.py", "500", DS_ACCELERATOR="cpu", LOCAL_RANK="0", WORLD_SIZE="1")
    assert reported(tmp_path).latest(Step).step == 506
