"""Slow ranks in real jobs that were launched with no flag. benchmarks/drill_slow.py has the rates and the costs."""

import shutil
from pathlib import Path

import pytest

from rankwatch import Client
from tests.lab import until
from tests.lab.gpus import install_nvidia_smi
from tests.lab.jobs import Job
from tests.profiles.inject.jobs import needs

DDP_JOB = Path(__file__).parents[2] / "benchmarks/drill_slow_job.py"
# The probe's own calls stand in for a framework, which would take seconds to import.
STEPPING = """
    import rankwatch_steps, rankwatch_work
    rankwatch_work.install(None)
    open(f"pid{RANK}", "w").write(str(os.getpid()))
    for step in range(1, 100_000):
        time.sleep(0.2 if RANK == 0 and os.path.exists("slow") else 0.05)
        rankwatch_steps.note_trainer_step(step, None)
"""
MXNET = """
    import numpy; vars(numpy)["bool"] = bool
    import mxnet as mx

    def read():
        time.sleep(0.1 if RANK == 1 else 0.01)
        return mx.nd.ones((4, 8))

    def gluon():
        network = mx.gluon.nn.Dense(1, in_units=8)
        network.initialize()
        trainer = mx.gluon.Trainer(network.collect_params(), "sgd", kvstore="dist_sync")
        while True:
            batch = read()
            with mx.autograd.record():
                loss = network(batch)
            loss.backward()
            trainer.step(4)
            network.weight.data().asnumpy()

    class Batches(mx.io.DataIter):
        provide_data, provide_label = [("data", (4, 8))], [("softmax_label", (4,))]
        def next(self):
            mx.nd.waitall()
            return mx.io.DataBatch([read()], [mx.nd.ones(4)])

    def module():
        scores = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2)
        mx.mod.Module(mx.sym.SoftmaxOutput(scores, name="softmax")).fit(Batches(4), kvstore="dist_sync", num_epoch=1)
"""


def traced_straggler(rankwatch):
    """Start a trace, and stop it once it names a rank."""

    def named():
        found = rankwatch.json("trace", "last", check=False).get("runs")
        return found and found[0]["batches"] >= 20 and found[0]["stragglers"]

    until(lambda: not rankwatch("trace", "last", "--start", check=False).returncode)
    first = until(named)[0]
    assert rankwatch.json("trace", "last", "--stop")["tracing"] is False
    return first["rank"], first["phase"]


@pytest.mark.slow
@needs("torch")
@pytest.mark.parametrize(
    "command",
    [["python3", DDP_JOB.name, "2"], ["python3", "-m", "torch.distributed.run", "--nproc-per-node", "2", DDP_JOB.name]],
    ids=["forked", "torchrun"],
)
def test_a_slow_loader_is_found_and_then_traced(rankwatch, home, command):
    shutil.copy(DDP_JOB, rankwatch.cwd)
    (rankwatch.cwd / "fault").write_text("loader 1")
    rankwatch("run", "--detach", "-H", "n1", "--profile", "torch", "--env", "LENGTH=4", "--", *command)
    with Client(home) as client:
        run = client.run("last")
        until(lambda: (run.status().step or 0) > 10, 180)
        [slow] = run.slow(4).stragglers
        assert (slow.rank, slow.host, slow.kind, slow.where.split()[0]) == (1, "n1", "loader", "decode")
        assert traced_straggler(rankwatch) == (1, "batch_read")
        trace, step = home / "runs" / run.id / "attempts/1/trace/Trace.0", run.status().step
        until(lambda: run.status().step > step + 25)
        size = trace.stat().st_size
        until(lambda: run.status().step > step + 35)
        assert trace.stat().st_size == size and not run.status().warnings


@pytest.mark.slow
@needs("mxnet")
@pytest.mark.parametrize("loop", ["gluon", "module"])
def test_a_slow_mxnet_worker_is_found_and_then_traced(rankwatch, loop):
    job = Job(rankwatch, f"{MXNET}\n    {loop}()", "--profile", "mxnet")
    job.until_training()
    report = rankwatch.json("slow", job.id, "--seconds", 3)
    assert [(slow["rank"], slow["where"].split()[0]) for slow in report["stragglers"]] == [(1, "read")]
    assert traced_straggler(rankwatch) == (1, "batch_read")


@pytest.mark.slow
def test_a_slowdown_is_a_warning_and_one_event(rankwatch):
    job = Job(rankwatch, STEPPING)
    until(lambda: sum(path.read_text().count('"work"') for path in job.folder.glob("attempts/1/worker-0.probe")) > 8)
    assert job.status()["slowdown"] is None
    job.touch("slow")
    status = job.until(lambda status: status["slowdown"])
    assert status["slowdown"]["ranks"] == [0] and "Rank 0 on n1 falls behind" in status["warnings"][0]
    assert "has slowed down" in rankwatch("why", job.id).stdout
    rankwatch.kill_supervisors()
    job.until(lambda later: later["slowdown"] and later["supervisor"] != status["supervisor"])
    assert [event["kind"] for event in job.events()].count("slowdown") == 1


def test_a_throttled_gpu_is_named_and_a_shared_one_noted(rankwatch, lab):
    job = Job(rankwatch, STEPPING)
    job.until_training()
    pids = [(rankwatch.cwd / f"pid{rank}").read_text() for rank in range(2)]
    processes = f"GPU-aa, {pids[0]}, 900\nGPU-bb, {pids[1]}, 900\nGPU-aa, 1, 100\n"
    install_nvidia_smi(lab.bin, processes=processes, clocks="GPU-aa, 1410, 0x04\nGPU-bb, 600, 0x0000000000000040\n")
    try:
        shown = rankwatch("slow", job.id, "--seconds", 1).stdout
    finally:
        (lab.bin / "nvidia-smi").unlink()
    assert "Rank 1 on n2 is slow. The cause: GPU 1 is throttled by heat, to 600 MHz from the others' 1,410." in shown
    assert "rank 0's GPU 0 is shared with" in shown


@pytest.mark.slow
def test_what_cannot_be_sampled_or_traced_says_why(rankwatch):
    def refusal(*arguments):
        result = rankwatch(*arguments, check=False)
        assert result.returncode
        return result.stderr

    job = Job(rankwatch, "train()")
    assert "1 to 300 seconds" in refusal("slow", job.id, "--seconds", "nan")
    assert "No rank gave a sample" in refusal("slow", job.id, "--seconds", 1)
    assert "No rank has been seen to take steps" in refusal("trace", job.id, "--start")
    rankwatch("kill", job.id)
    assert "is not running" in refusal("slow", job.id)
