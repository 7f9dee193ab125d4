"""The hooks on the real frameworks. tests/cli/test_traced_runs.py has the runs with several ranks."""

from pathlib import Path

import pytest

from rankwatch.external.traces import TraceFolder
from tests.profiles.inject.jobs import needs, run_traced

pytestmark = pytest.mark.slow

SPAWNING = """
import torch, torch.distributed as dist
def train(rank):
    dist.init_process_group("gloo", rank=rank, world_size=2)
    network = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
    optimizer = torch.optim.SGD(network.parameters())
    for _ in range(3):
        network(torch.ones(2)).backward()
        optimizer.step()
    dist.destroy_process_group()
torch.multiprocessing.start_processes(train, nprocs=2, start_method="fork")
"""
GLUON = """
import numpy; vars(numpy)["bool"] = bool
import mxnet as mx
network = mx.gluon.nn.Dense(1)
network.initialize()
trainer = mx.gluon.Trainer(network.collect_params(), "sgd")
for _ in range(3):
    with mx.autograd.record():
        loss = network(mx.nd.ones((1, 2)))
    loss.backward()
    trainer.step(1)
"""


@needs("torch")
def test_a_row_is_an_optimizer_step_without_evaluation_and_the_weights_are_the_same(tmp_path):
    script = Path(__file__).with_name("loops_torch.py")
    table = TraceFolder(run_traced("torch", 1, [script], tmp_path / "on")).table()
    assert table["tracelen"].tolist() == [[20] * 8]
    assert table["duration"].max() < 3600e6
    assert not run_traced("torch", 1, [script], tmp_path / "off", RANKWATCH_TRACE_HOOKS="0").exists()
    assert (tmp_path / "on/worker0.log").read_text() == (tmp_path / "off/worker0.log").read_text()


@needs("torch")
def test_ranks_that_are_not_found_are_not_timed(tmp_path):
    assert not run_traced("torch", 1, ["-c", SPAWNING], tmp_path).exists()
    assert (tmp_path / "worker0.log").read_text().count("starts its own ranks") == 2


@needs("mxnet")
def test_a_gluon_loop_has_a_row_for_each_step(tmp_path):
    table = TraceFolder(run_traced("torch", 1, ["-c", GLUON], tmp_path)).table()  # one process, with no servers
    assert table["tracelen"].tolist() == [[2] * 3]
    assert all(table[phase].min() > 0 for phase in ("forward", "backward", "optimizer"))
