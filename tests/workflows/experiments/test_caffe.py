"""`rankwatch caffe`: its set-up, and all four stages over SSH on real Caffe."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from rankwatch.cli.main import main
from tests.lab import caffe, gpus, until
from tests.workflows.experiments.helpers import config, run_of, states

# A small evaluator: it loads the files that ml_model.pbtxt names, and classifies a bright corner.
EVALUATE = """\
import json, re, sys
import caffe, numpy as np

text = open(sys.argv[sys.argv.index("--model_override_fn") + 1]).read()
net, weights = (re.search(name + r': "(.*)"', text).group(1) for name in ("model_file", "params_file"))
picture = np.full((1, 1, 8, 8), 0.3, "float32")
picture[..., 4:, 4:] += 0.24
(scores,) = caffe.Net(net, caffe.TEST, weights=weights).forward(data=picture).values()
json.dump({"arguments": sys.argv[1:], "class": int(scores.argmax())}, open("evaluated.json", "w"))
"""
MULTIBLOB = "".join(
    f'layer {{ name: "{name}" type: "MultiBlobLmdbData" site_field: 1  # ours\n'
    f'  multi_blob_lmdb_data_param {{ filename: "/old/{name}.lmdb" batch_size: 7 }} }}\n'
    for name in ("train_Left", "train_Straight", "test_Left")
)
WHERE = ["--experiment_group_name", "g", "--model_dir", "models", "--lmdb_dir", "lmdb"]
FILES = [word for name in ("solver", "train", "inference") for word in (f"--{name}_fn", f"{name}.prototxt")]
NEW = ["caffe", *WHERE, *FILES, "--directory_format", "b{num_junction_pose_s_buckets}"]
CONVERT = ["--datamatrix_dir", "raw", "--multiblob_cmd", f"{caffe.PYTHON} make_data.py"]
EVAL = ["--model_override_fn", "override.pbtxt", "--eval_app", "app", "--eval_cmd", f"{caffe.PYTHON} evaluate.py"]
ON_A_HOST = ["-H", "n1", "--caffe_cmd", caffe.CAFFE]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    caffe.write_project(tmp_path)
    (tmp_path / "evaluate.py").write_text(EVALUATE)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "models/g/b10"


def test_set_up_rewrites_the_copies_and_resuming_keeps_them(folder, tmp_path, capsys):
    (original := tmp_path / "train.prototxt").write_text(MULTIBLOB + caffe.TRAIN.replace("_quarters", ""))
    before = original.read_bytes()
    weights = ["--bb_left", "1", "--bb-straight=3", "--batch_size", "10", "--batch_balance_test", "False"]
    assert main([*NEW, *CONVERT, *EVAL, *weights, "--subsample_pct", "5", "--dry-run", "--json"]) == 0
    commands = {each["stage"]: shlex.join(each["command"]) for each in json.loads(capsys.readouterr().out)["commands"]}
    lmdb = tmp_path / "lmdb/g/b10"
    assert (
        f"--input_dir {tmp_path}/raw --output_dir {lmdb} --alsologtostderr --subsample_pct 5" in commands["multiblob"]
    )
    assert commands["train"].startswith(f"caffe train --solver {folder}/solver.pbtxt")
    assert original.read_bytes() == before and lmdb.is_dir() and (folder / "snapshots").is_dir()
    assert f'snapshot_prefix: "{folder}/snapshots/"' in (folder / "solver.pbtxt").read_text()
    assert "input_size: 8" in (folder / "ml_model.pbtxt").read_text()
    train = (folder / "train.pbtxt").read_text()
    assert f'"{lmdb}/train_Left.lmdb"' in train and f'"{lmdb}/train.lmdb"' in train and "site_field: 1  # ours" in train
    assert re.findall(r"batch_size: (\d+)", train)[:3] == ["2", "7", "7"]

    original.unlink()
    again = ["--resume_experiment_id", "b10", "--batch_balance_test", "--num_junction_pose_s_buckets", "6"]
    assert main(["caffe", *WHERE, *again, "--stages", "train", "--dry-run"]) == 0
    assert re.findall(r"batch_size: (\d+)", (folder / "train.pbtxt").read_text())[:3] == ["2", "7", "2"]
    assert (folder / "inference.pbtxt").read_text() == caffe.INFERENCE.replace("num_output: 4", "num_output: 6")
    assert config(folder).items() >= {"bb_straight": "3", "subsample_pct": "5", "eval_num_events": "1000"}.items()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "multiblob needs --datamatrix_dir, --multiblob_cmd; eval needs --model_override_fn"),
        (["--stages", "train", "--batchsize", "3"], "--batchsize"),
        (["--stages", "train", "--bb_left", "3"], "has no such class"),
        (["--stages", "train", "--batch_size", "0"], "--batch_size cannot be '0'"),
        (["--stages", "train", "--solver_fn", "absent"], "--solver_fn: cannot read absent"),
        (["--stages", "train", "--inference_fn", "broken"], "broken, line 2, column 7"),
        (["--stages", "train,trt", "--solver_fn", "hdf5"], "hdf5, line 1, column 18: trt cannot fold HDF5"),
        (["--stages", "eval", *EVAL, "--model_override_fn", "solver.prototxt"], "InferenceInterfaceFormat"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(folder, tmp_path, capsys, flags, message):
    (tmp_path / "broken").write_text('name: "x"\nlayer }')
    (tmp_path / "hdf5").write_text("snapshot_format: HDF5")
    assert main([*NEW, *flags]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "models").exists() and not (tmp_path / "lmdb").exists()


def test_a_job_file_names_files_beside_it(folder, tmp_path, monkeypatch, capsys):
    lines = ['group = "g"', 'model_dir = "m"', 'caffe_cmd = ["my caffe", "-v"]', 'gpu = "1,2"', "batch_size = 3"]
    (tmp_path / "site.toml").write_text(
        "\n".join([*lines, 'solver_fn = "solver.prototxt"\ntrain_fn = "train.prototxt"'])
    )
    (tmp_path / "below").mkdir()
    monkeypatch.chdir("below")
    assert main(["caffe", "--bb_quarters", "1", "../site.toml", "--stages", "train", "--dry-run"]) == 0
    assert re.search(
        r"'my caffe' -v train --solver \S+/below/m/g/[-0-9a-f]{36}/solver.pbtxt --gpu 1,2", capsys.readouterr().out
    )


def test_only_the_start_of_a_huge_input_is_fetched_from_the_host(rankwatch, folder, tmp_path):
    (tmp_path / "there").mkdir()
    with (tmp_path / "there/huge").open("wb") as file:
        file.truncate(1 << 40)
    refused = rankwatch(*NEW, "--cwd", tmp_path / "there", "--stages", "train", "--train_fn", "huge", check=False)
    assert refused.returncode == 2 and "too large for a prototxt file" in refused.stderr


def test_an_input_may_come_through_a_pipe(rankwatch, folder, tmp_path):
    solver = (tmp_path / "solver.prototxt").read_text() + "# from a pipe\n"
    piped = ["--solver_fn", "/dev/stdin", "--caffe_cmd", "true"]
    rankwatch(*NEW, "--stages", "train", *piped, input=solver, check=False)
    assert "# from a pipe" in (folder / "solver.pbtxt").read_text()


def test_a_host_with_a_gpu_trains_on_it(folder, tmp_path, monkeypatch, capsys):
    gpus.install_nvidia_smi(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert main([*NEW, "--stages", "train", "--dry-run"]) == 0
    assert capsys.readouterr().out.endswith("solver.pbtxt --gpu 0\n")


def logged_losses(folder):
    text = "".join(path.read_text() for path in [*sorted(folder.glob("optim?.log")), folder / "optim.log"])
    found = re.findall(r"Iteration (\d+), Testing net.*?Test loss: (\S+)", text, re.DOTALL)
    return {int(step): float(loss) for step, loss in found}


@pytest.mark.slow
@caffe.needs_caffe
def test_all_four_stages_over_ssh(rankwatch, folder, tmp_path):
    done = rankwatch.json(*NEW, *CONVERT, *EVAL, *ON_A_HOST)
    assert list(states(done).items()) == [(name, "succeeded") for name in ("multiblob", "train", "trt", "eval")]
    losses = {step: loss for step, loss in logged_losses(folder).items() if step}
    best, second, _ = sorted(losses, key=losses.get)
    assert float(config(folder)["best_loss"]) == done["best_loss"] == losses[best]
    assert "Folded conv_norm into conv." in Path(done["stage_details"][2]["log"]).read_text()
    evaluated = json.loads((tmp_path / "evaluated.json").read_text())
    assert evaluated["class"] == 3
    assert " ".join(evaluated["arguments"]) == (
        "--description g_b10 --max_samples 1000 --mapreduce_num_workers 5 --pipedream "
        f"--model_override_fn {folder}/ml_model.pbtxt --app app"
    )

    # With no training, and the best snapshot gone, the next best is merged.
    first_log = (folder / "optim.log").read_bytes()
    (folder / f"snapshots/_iter_{best}.caffemodel").unlink()
    again = rankwatch.json("caffe", "--stages", "eval,trt", "--resume_experiment_id", "b10")
    snapshot = folder / f"snapshots/_iter_{second}.caffemodel"
    assert (again["stages"], again["host"], again["best_snapshot"]) == (["trt", "eval"], "n1", str(snapshot))
    assert float(config(folder)["best_loss"]) == losses[second]
    assert not re.search("BatchNorm|Scale", (folder / "merged.pbtxt").read_text())
    data = np.random.default_rng(0).random(caffe.INPUT_SHAPE, "float32")
    models = [(folder / "inference.pbtxt", snapshot), (folder / "merged.pbtxt", folder / "merged.caffemodel")]
    original, merged = caffe.forward(models, data)
    np.testing.assert_allclose(merged[caffe.OUTPUT], original[caffe.OUTPUT], atol=1e-4)

    (tmp_path / "other").write_text(caffe.INFERENCE.replace("eps: 0.001", "use_global_stats: false"))
    told = rankwatch("caffe", "--stages", "train,trt", "--resume_experiment_id", "b10", "--inference_fn", "other")
    assert "The layer hidden_norm is not folded" in told.stdout
    assert (folder / "optim0.log").read_bytes() == first_log != (folder / "optim.log").read_bytes()


@pytest.mark.slow
@caffe.needs_caffe
def test_a_failing_stage_stops_the_rest(rankwatch, folder):
    failed = rankwatch(*NEW, *EVAL, *ON_A_HOST, "--stages", "train,trt,eval", "--json", check=False)  # no LMDB
    assert failed.returncode == 1 and "Check failed" in failed.stderr
    assert list(states(json.loads(failed.stdout)).values()) == ["skipped", "failed", "skipped", "skipped"]
    assert not (folder / "merged.pbtxt").exists()


@pytest.mark.slow
@caffe.needs_caffe
def test_snapshots_on_request_and_a_restart_from_the_solverstate(rankwatch, folder, tmp_path):
    endless = caffe.SOLVER.replace("max_iter: 120", "max_iter: 100000000").replace("snapshot: 40\n", "")
    (tmp_path / "solver.prototxt").write_text(endless.replace("display: 20", "display: 200"))
    rankwatch(*NEW, *CONVERT, *ON_A_HOST, "--stages", "multiblob,train", "--detach")
    run = until(lambda: run_of(rankwatch.json("experiments", "b10"), "train"))
    until(lambda: rankwatch.json("status", run)["step"])
    saved = rankwatch.json("snapshots", run, "--now")["saved"]
    assert saved["path"] == f"{folder}/snapshots/_iter_{saved['step']}.caffemodel"
    assert rankwatch.json("status", run)["state"] == "running"

    last = re.search(r"Saved (\S+_iter_(\d+))\.caffemodel", rankwatch("kill", run, "--snapshot").stderr)
    assert int(last[2]) > saved["step"] and not rankwatch.job_processes()
    until(lambda: rankwatch.json("experiments", "b10")["state"] == "stopped")

    rankwatch("caffe", "--resume_experiment_id", "b10", "--detach")
    log = folder / "optim.log"
    until(lambda: (folder / "optim0.log").exists() and log.exists() and ", loss = " in log.read_text())
    assert f"Resuming from {last[1]}.solverstate" in log.read_text()
    assert int(re.search(r"Iteration (\d+).*, loss = ", log.read_text())[1]) >= int(last[2])
    assert rankwatch.json("status", run)["attempt"] == 2
    assert rankwatch.json("experiments", "b10", "--stop")["state"] == "stopped"


@pytest.mark.slow
def test_a_job_that_cannot_be_asked_for_a_snapshot_is_not_killed(rankwatch):
    rankwatch("run", "--detach", "--", "sleep", "600")
    refused = rankwatch("kill", "last", "--snapshot", check=False)
    assert refused.returncode == 2 and "Nothing was killed" in refused.stderr and rankwatch.job_processes()
