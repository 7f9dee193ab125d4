"""Real MXNet and PyTorch, in scripts that know nothing of rankwatch."""

import importlib.util
import re

import psutil
import pytest

from tests.lab.jobs import Job

needs_mxnet = pytest.mark.skipif(not importlib.util.find_spec("mxnet"), reason="MXNet is not installed")
needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed: make torch")

MXNET = """
    import logging, numpy as np
    np.bool = bool
    import mxnet as mx
    logging.basicConfig(level=logging.INFO)
    kv = mx.kv.create("dist_sync")
    inputs = np.random.RandomState(0).randn(640, 8)
    data = mx.io.NDArrayIter(inputs, inputs[:, 0] > 0, 16)
    net = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2), name="softmax")
    def check(batch):
        if RANK == 1 and batch.epoch == 1 and os.path.exists("raise"):
            raise ValueError("bad label")
    callbacks = [mx.callback.Speedometer(16, 5), check]
    mx.mod.Module(net).fit(data, data, ["acc", "ce"], kvstore=kv, num_epoch=3, batch_end_callback=callbacks)
"""
TORCH = """
    import itertools, torch, torch.distributed as dist
    dist.init_process_group("gloo")
    def load_image():
        while RANK == 2 and os.path.exists("hang"):
            time.sleep(1)
    for step in itertools.count(1):
        load_image()
        total = torch.ones(1)
        dist.all_reduce(total)
        RANK or print("step", step, "loss=%f" % total.item())
        time.sleep(0.1)
"""


@needs_mxnet
def test_mxnet_trains_on_two_hosts_and_every_speed_line_is_a_point(rankwatch):
    job = Job(rankwatch, MXNET, "--profile", "mxnet")
    assert job.wait()["state"] == "succeeded"
    assert not rankwatch.job_processes()
    series = {(each["name"], each["rank"]): each["points"] for each in rankwatch.json("metrics", job.id)["series"]}
    for rank in (0, 1):
        printed = [float(speed) for speed in re.findall(rb"Speed: (\S+)", job.log(rank))]
        assert len(printed) == 21
        assert [point["value"] for point in series["speed", rank]] == printed
        assert [point["epoch"] for point in series["test_loss", rank]] == [0, 1, 2]


@needs_mxnet
@pytest.mark.slow
def test_an_mxnet_worker_that_raises_and_never_exits_fails_the_run(rankwatch, tmp_path):
    (tmp_path / "raise").touch()
    run = Job(rankwatch, MXNET, "--profile", "mxnet").wait()
    assert (run["state"], run["suspects"][0]["rank"], "bad label" in run["reason"]) == ("failed", 1, True)
    assert not rankwatch.job_processes()


@needs_mxnet
@pytest.mark.slow
def test_the_demos_best_snapshot_is_not_its_last(rankwatch):
    run = rankwatch.json("demo", "--seconds", 3)
    assert (run["state"], run["speed_ranks"]) == ("succeeded", 2)
    found = rankwatch.json("snapshots", run["id"])
    values = [snapshot["value"] for snapshot in found["snapshots"]]
    assert values[0] > found["best"]["value"] == min(values) < values[-1]


@needs_torch
@pytest.mark.slow
def test_a_torch_rank_in_its_own_code_is_blamed_and_a_killed_one_fails_first(rankwatch):
    job = Job(rankwatch, TORCH, "--profile", "torch", "--per-host", 2)
    assert job.until_training(40)["loss"] == 4
    job.touch("hang")
    run = job.until_state("stalled")
    [suspect] = run["suspects"]
    assert (suspect["rank"], suspect["host"]) == (2, "n2")
    assert re.search("in load_image .* ranks 0, 1 and 3 wait in all_reduce", suspect["reason"])
    (rankwatch.cwd / "hang").unlink()
    job.until_state("running")
    psutil.Process(run["processes"][3]["pid"]).kill()
    run = job.wait()
    assert (run["state"], [each["rank"] for each in run["suspects"]], run["failure"]["exit_code"]) == (
        "failed",
        [3],
        -9,
    )


@needs_mxnet
@pytest.mark.slow
def test_the_demos_crash_fails_it_on_two_hosts(rankwatch):
    run = rankwatch.json("demo", "-H", "n1,n2", "--fault", "crash", "--seconds", 3, check=False)
    assert (run["state"], run["failure"]["rank"]) == ("failed", 1)
