"""The three programs under real MXNet on CPUs, laid out as on a node and started by hand on loopback."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rankwatch.profiles.workloads
from rankwatch.profiles.benchmarks import Network, scale_arguments
from rankwatch.workflows.benchmarks import bandwidth, sparse
from rankwatch.workflows.benchmarks.scaling_speed import measure
from tests.lab.waiting import until
from tests.profiles.inject.jobs import inject_folder, started

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("mxnet"), reason="needs MXNet")
slow = pytest.mark.slow
SMALL = "bench_bandwidth.py --network lenet --image-shape 1,28,28 --num-classes 10 --num-batches 4"
SYNTHETIC = "bench_sparse.py --dataset synthetic"


class Node:
    def __init__(self, folder):
        self.folder = folder
        self.programs = folder / "workloads"
        source = Path(rankwatch.profiles.workloads.__file__).parent
        shutil.copytree(source, self.programs, ignore=shutil.ignore_patterns("__*"))

    def words(self, command):
        program, *arguments = command.split()
        return [str(self.programs / program), *arguments]

    def log(self, rank):
        return (self.folder / f"worker{rank}.log").read_text()

    def alone(self, command, status=0):
        env = os.environ | {"PYTHONPATH": str(inject_folder(self.folder)), "OMP_NUM_THREADS": "1"}
        words = [sys.executable, *self.words(command)]
        done = subprocess.run(words, env=env, cwd=self.folder, capture_output=True, text=True, timeout=250)
        assert done.returncode == status, done.stderr
        return done.stderr

    def pair(self, command):
        with started("mxnet", 2, self.words(command), self.folder) as processes:
            for rank in (0, 1):
                assert processes[f"worker{rank}"].wait(250) == 0, self.log(rank)
            assert [processes[role].wait(60) for role in ("server", "scheduler")] == [0, 0]
        return self.log(0), self.log(1)


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


def speeds(log):
    return [float(speed) for speed in re.findall(r"Epoch\[0\] Batch \[\d+-\d+\]\tSpeed: (\S+) samples/sec\n", log)]


@slow
def test_an_endless_point_on_two_workers_gives_a_speed_and_a_trace(node):
    command = " ".join(["bench_scale.py", *scale_arguments(Network("mlp", 8, 16), 2, "dist_sync_device", "cpu")])
    with started("mxnet", 2, node.words(command), node.folder):
        until(lambda: all(len(speeds(node.log(rank))) >= 3 for rank in (0, 1)), 200)
    assert measure({rank: speeds(node.log(rank)) for rank in (0, 1)}, 2).speed > 0
    assert "device = cpu, count = 2" in node.log(1)
    assert "batch = 16," in node.log(1)
    assert (node.folder / "trace/Trace.1").read_text().startswith("Trace,1,0,16,")


@slow
def test_every_name_builds_and_its_smallest_image_is_the_one_we_refuse_below(node):
    (node.programs / "check.py").write_text(
        """
from bench_names import BUILT_IN, _SMALLEST_EDGE, Refused
from bench_networks import argument_shapes, make_symbol
for name in BUILT_IN:
    edge = next((size for start, size in _SMALLEST_EDGE.items() if name.startswith(start)), 1)
    symbol = make_symbol(name, (3, edge, edge), 10)
    argument_shapes(symbol, (3, edge, edge))
    try:
        argument_shapes(symbol, (3, edge - 1, edge - 1)) if edge > 1 else None
    except Refused:
        continue
    assert edge == 1, name
shapes = argument_shapes(make_symbol("resnet", (3, 224, 224), 1000, 200), (3, 224, 224))
assert sum(name.endswith(("weight", "bias")) for name, _ in shapes) == 205  # as MXNet's own resnet-200 has
"""
    )
    node.alone("check.py")


@slow
def test_a_users_symbol_is_trained(node):
    (node.folder / "symbols").mkdir()
    (node.folder / "symbols/my-net.py").write_text(
        "import mxnet as mx\n"
        "def get_symbol(num_classes):\n"
        "    scores = mx.sym.FullyConnected(mx.sym.var('data'), num_hidden=num_classes)\n"
        "    return mx.sym.SoftmaxOutput(scores, name='softmax')\n"
    )
    assert speeds(node.alone("bench_scale.py --network my-net --image-shape 3,8,8 --num-batches 3"))[-1] > 0


def test_bandwidth_logs_what_the_formula_gives(node):
    log = bandwidth.read_log(node.alone(f"{SMALL} --device cpu --gpus 0,1,2,3 --disp-batches 2 --optimizer sgd"))
    assert (log.device, log.arrays, log.size_mb) == ("cpu", 8, 431_080 * 4 / 1e6)
    assert [step.iter for step in log.iterations] == [2, 4]
    assert log.iterations[0].gb_per_s == pytest.approx(log.size_mb * 1.5 / log.iterations[0].seconds / 1000, 0.01)
    assert log.worst_error < 1e-5


@slow
def test_dist_async_says_that_it_has_no_reference(node):
    log = bandwidth.read_log(node.pair(f"{SMALL} --kv-store dist_async")[0])
    assert "no reference" in log.unchecked
    assert [step.error for step in log.iterations] == [-1] * 4


@slow
def test_sparse_learns_on_two_workers_and_both_report(node):
    shown, hidden = node.pair(f"{SYNTHETIC} --kvstore dist_sync --num-epoch 2 --profiler 1")
    lines = [line.split(" ", 2)[2] for line in shown.splitlines() if re.search(r"num_|\('accuracy|\|cpu", line)]
    epoch = ["num_worker = N, time cost per epoch = N", "|cpu/N cores| N | N | N |"]
    assert [re.sub(r"\d[\d.]*", "N", line) for line in lines] == [
        "epoch N, ('accuracy', N)",
        "num_batches = N",
        "|device|num_worker|average_cost_epoch|rank|",
        *epoch,
        "epoch N, ('accuracy', N)",
        *epoch,
        "num_worker = N, rank = N, time cost = N",
    ]
    assert "num_worker" not in hidden
    logs = [sparse.read_log(shown), sparse.read_log(hidden)]
    assert logs[0].profile != logs[1].profile
    for log in logs:
        assert log.batches == 16
        assert log.accuracy[-1] > 0.9
        assert Path(log.profile).name == "profile_synthetic_cpu_nworker2_batchsize512_outdim4.json"
        assert json.loads(Path(log.profile).read_text())["traceEvents"]


@slow
@pytest.mark.parametrize(
    ("options", "batches", "learns"),
    [
        ("--measure-only io", 32, False),
        ("--measure-only compute --dummy-metric 1 --num-batch 5", 5, False),
        ("--kvstore device --num-gpu 2 --device cpu --dummy-iter 1", 16, True),
    ],
)
def test_sparse_modes_end(node, options, batches, learns):
    log = sparse.read_log(node.alone(f"{SYNTHETIC} --num-epoch 2 {options}"))
    assert (log.batches, len(log.epoch_seconds)) == (batches, 2)
    assert log.accuracy[-1] > 0.9 if learns else log.accuracy[-1] is None


@slow
def test_sparse_communication_ends_with_two_devices_a_worker(node):
    for text in node.pair(f"{SYNTHETIC} --kvstore dist_async --measure-only communication --num-gpu 2 --device cpu"):
        assert sparse.read_log(text).batches == 16


def test_sparse_learns_a_windows_file_with_signed_labels(node):
    (node.folder / "a.svm").write_bytes(b"\xef\xbb\xbf# rows\r\n" + b"+1 9:1 1:0.5\r\n\r\n-1 2:1 # no\r\n" * 21)
    log = sparse.read_log(node.alone("bench_sparse.py --dataset a.svm --batch-size 4 --num-epoch 2"))
    assert (log.batches, log.accuracy[-1]) == (10, 1.0)
