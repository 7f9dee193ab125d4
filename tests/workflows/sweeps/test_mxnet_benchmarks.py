"""The three benchmarks with real MXNet on CPUs, through the command line and SSH."""

import importlib.util
import json
import re
from pathlib import Path

import pytest

from tests.lab import until
from tests.workflows.sweeps.helpers import store_with_one_short_limit

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not importlib.util.find_spec("mxnet"), reason="needs MXNet")]
CPUS = ("--device", "cpu", "--env", "OMP_NUM_THREADS=1")
BANDWIDTH = ("bandwidth", *CPUS, "--network", "lenet", "--image-shape", "1,28,28", "--num-batches", 3)
SPARSE = ("sparse", *CPUS, "-H", "n1,n2", "--dataset", "rows.svm", "--batch-size", 16)
TINY = """
import mxnet as mx
def get_symbol(num_classes):
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=num_classes), name="softmax")
"""
UNLUCKY = """
import sys, time, numpy
numpy.bool = bool
import mxnet as mx
store = mx.kv.create("dist_sync")
store.init(0, mx.nd.zeros(4))
if sys.argv[1] == "1":
    time.sleep(1000)
if sys.argv[1] == "2":
    store.push(0, "no array")
for batch in range(10):
    store.push(0, mx.nd.ones(4))
    print(f"Epoch[0] Batch [{batch}-{batch + 1}]\\tSpeed: 70.00 samples/sec")
mx.nd.waitall()
"""


@pytest.mark.timeout(900)
def test_a_sweep_of_two_networks_over_two_hosts_with_two_devices(rankwatch, tmp_path):
    (tmp_path / "symbols").mkdir()
    (tmp_path / "symbols/tiny.py").write_text(TINY)
    line = ("scale", "--networks", "mlp:32:8", "tiny:32:4", "-H", "n1,n2", "--gpu_count", 2, *CPUS)
    found = rankwatch.json(*line, timeout=850)
    assert [network["name"] for network in found["networks"]] == ["mlp", "tiny"]
    for network in found["networks"]:
        points = network["points"]
        assert [(point["devices"], point["nodes"]) for point in points] == [(1, 1), (2, 1), (4, 2)]
        assert all(point["samples"] >= 8 * point["nodes"] for point in points)
        rows = [row.split(",") for row in (tmp_path / f"benchmark/{network['name']}.csv").read_text().split()[1:]]
        assert [float(speed) for _, speed in rows] == pytest.approx([point["speed"] for point in points])
    assert "batch = 64, kvstore = dist_sync_device" in (tmp_path / "benchmark/mlp_4_log").read_text()
    roles = [process["role"] for process in rankwatch.json("status", "mlp_4")["processes"]]
    assert (roles.count("worker"), roles.count("server")) == (2, 4)
    assert (tmp_path / "benchmark/speedup.svg").read_text().count("batch 32 per CPU") == 6
    assert not rankwatch.job_processes()


def test_a_point_that_times_out_and_one_that_crashes_leave_no_server_behind(rankwatch, tmp_path):
    (tmp_path / "train.py").write_text(UNLUCKY)
    command = ["python3", "train.py", "{total_devices}"]
    options = {"hosts": "n1,n2", "profile": "mxnet", "servers_per_host": 1, "command": command}
    store_with_one_short_limit(rankwatch, options, 2, "train_1", 8)
    found = rankwatch.json("scale", "--resume", check=False, timeout=250)
    points = found["networks"][0]["points"]
    assert [(each["state"], each["speed"]) for each in points] == [
        ("timed-out", None),
        ("failed", None),
        ("succeeded", 140),
    ]
    assert not rankwatch.job_processes()


def test_the_demo_starts_a_sweep_here_and_says_that_its_workers_share_the_cores(rankwatch, tmp_path):
    assert "share this machine's" in rankwatch("demo", "scale", "--detach").stderr
    until(lambda: any(b"Speed: " in log.read_bytes() for log in rankwatch.home.glob("runs/*/attempts/1/*.log")))
    assert rankwatch.json("scale", "--stop", "demo")["device"] == "cpu"
    assert not rankwatch.job_processes() and not (tmp_path / "benchmark").exists()


@pytest.mark.parametrize("optimizer", ["None", "adam"])
@pytest.mark.parametrize(("store", "hosts"), [("local", ["n1"]), ("device", ["n1"]), ("dist_sync", ["n1", "n2"])])
def test_bandwidth_matches_the_reference(rankwatch, store, hosts, optimizer):
    found = rankwatch.json(*BANDWIDTH, "-H", ",".join(hosts), "--kv-store", store, "--optimizer", optimizer)
    assert (found["arrays"], found["device"]) == (8, "cpu")
    assert [rank["host"] for rank in found["ranks"]] == hosts
    for rank in found["ranks"]:
        assert [step["iter"] for step in rank["iterations"]] == [1, 2, 3]
        assert all(0 <= step["error"] < 1e-5 for step in rank["iterations"])
    assert [bool(host["wire_gb_per_s"]) for host in found["hosts"]] == [store == "dist_sync"] * len(hosts)
    assert not rankwatch.job_processes()


def test_a_spoiled_result_fails_and_a_compressed_one_does_not(rankwatch):
    spoiled = rankwatch(*BANDWIDTH, "-H", "n1", "--spoil-result", check=False)
    assert spoiled.returncode == 1
    assert re.search(r"iter 1, [\d.]+ sec, [\d.]+ GB/sec per gpu, error [\d.]*[1-9]", spoiled.stdout)
    assert "bandwidth: failed: n1: the kvstore's result is wrong" in spoiled.stdout
    assert rankwatch.json(*BANDWIDTH, "-H", "n1", "--gc-type", "2bit")["iterations"][0]["error"] > 0.1


def test_sparse_learns_a_file_on_two_workers_and_runs_every_mode(rankwatch, tmp_path):
    rows = (f"{row % 3} {row % 3 + 1}:1 {10 + row % 17}:0.5\n" for row in range(640))
    (tmp_path / "rows.svm").write_text("".join(rows))
    more = ("--kvstore", "dist_sync", "--num-epoch", 2, "--breakdown", "--profiler", 1, "--out", "back", "--json")
    name = "profile_rows.svm_cpu_nworker2_batchsize16_outdim4.json"
    (tmp_path / "back/rank0").mkdir(parents=True)
    (tmp_path / "back/rank0" / name).write_text("earlier")
    done = rankwatch(*SPARSE, *more, timeout=280)
    assert [path.read_text() for path in tmp_path.glob(f"back/rank0/{name}_*")] == ["earlier"]
    found = json.loads(done.stdout)
    assert found["workers"] == 2
    assert all(len(rank["epoch_seconds"]) == 2 and rank["accuracy"][-1] > 0.9 for rank in found["ranks"])
    assert [part["name"] for part in found["breakdown"] if part["share"]] == ["io", "compute", "communication", "whole"]
    assert "num_worker = 2, rank = 0, time cost" in done.stderr and "rank = 1" not in done.stderr
    assert found["profiles"] == [str(tmp_path / f"back/rank{rank}" / name) for rank in (0, 1)]
    assert json.loads(Path(found["profiles"][1]).read_text())["traceEvents"]
    assert not rankwatch.job_processes()


def test_a_malformed_file_is_named_with_its_line(rankwatch, tmp_path):
    (tmp_path / "rows.svm").write_text("1 1:1\n0 2:x\n")
    done = rankwatch(*SPARSE, "--kvstore", "dist_sync", "--json", check=False)
    assert done.returncode == 1
    assert "rows.svm, line 2" in json.loads(done.stdout)["runs"][0]["cause"]
    assert not rankwatch.job_processes()
