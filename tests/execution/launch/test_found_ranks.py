"""Ranks that a script, a launcher or a trainer starts, with the real ones, over SSH."""

import importlib.util
import re

import pytest

from tests.execution.launch.helpers import logs, status_once, workers

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="no PyTorch")]

_TRAIN = """
import os, sys, time, torch, torch.distributed as dist
def read_the_next_batch():
    time.sleep(600)
def train(fault):
    sys.stdout.reconfigure(errors="replace")
    rank = dist.get_rank()
    print(f"I am rank {rank} of {dist.get_world_size()}, pid {os.getpid()}")
    dist.barrier()
    if rank == dist.get_world_size() - 1:
        if fault == "hang":
            read_the_next_batch()
        assert fault != "raise", "bad shard"
    dist.barrier()
def spawned(local_rank, fault):
    rank, size = 2 * int(os.environ["RANK"]) + local_rank, 2 * int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", rank=rank, world_size=size)
    train(fault)
if __name__ == "__main__":
    if "spawn" in sys.argv or "fork" in sys.argv:
        torch.multiprocessing.start_processes(spawned, (sys.argv[-1],), 2, start_method=sys.argv[1])
    else:
        dist.init_process_group("gloo")
        train(sys.argv[-1])
"""
_LIGHTNING = """
import lightning, torch, train
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
    def on_train_start(self):
        train.train("none")
    def training_step(self, batch):
        return self.layer(batch).sum()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)
trainer = lightning.Trainer(accelerator="cpu", devices=2, num_nodes=2, max_steps=2, barebones=True)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(16, 1), num_workers=1))
"""
# It starts in a moment, since it imports nothing.
_FAILS_ONCE = """
import os, sys, time
tries = os.environ["TORCHELASTIC_RESTART_COUNT"]
print("try", tries)
time.sleep(2)
sys.exit(3 if tries == "0" and os.environ["RANK"] == "1" else 0)
"""


@pytest.fixture(autouse=True)
def _scripts(tmp_path):
    for name, text in {"train.py": _TRAIN, "lit.py": _LIGHTNING, "fails_once.py": _FAILS_ONCE}.items():
        (tmp_path / name).write_text(text)


def _needs(module):
    return pytest.mark.skipif(not importlib.util.find_spec(module), reason=f"no {module}")


def _assert_each_rank_has_its_row_and_log(run, hosts):
    assert [worker["host"] for worker in workers(run)] == hosts
    said = [re.findall(r"I am rank (\d) of (\d), pid (\d+)", log) for log in logs()]
    assert said == [[(str(worker["rank"]), str(len(hosts)), str(worker["pid"]))] for worker in workers(run)]


def _launchers(run):
    return [process["host"] for process in run["processes"] if process["role"] == "scheduler"]


def _await_hang(rankwatch):
    return status_once(rankwatch, lambda run: any("read_the_next" in one["reason"] for one in run["suspects"]))


def test_a_hang_under_a_script_names_its_rank_and_the_scripts_tee_gets_everything(rankwatch, tmp_path):
    (tmp_path / "run.sh").write_text("torchrun --nnodes 2 --nproc-per-node 2 train.py hang 2>&1 | tee out$RANK\n")
    rankwatch("run", "-H", "n1,n2", "-d", "--stall-after", "2", "--", "bash", "run.sh")
    run = _await_hang(rankwatch)
    assert [(suspect["rank"], suspect["host"]) for suspect in run["suspects"]] == [(3, "n2")]
    _assert_each_rank_has_its_row_and_log(run, ["n1", "n1", "n2", "n2"])
    assert _launchers(run) == ["n1", "n2"]
    teed = [sorted(re.findall(r"I am rank (\d)", (tmp_path / f"out{node}").read_text())) for node in range(2)]
    assert teed == [["0", "1"], ["2", "3"]]
    assert "[3] I am rank 3" in rankwatch("logs", "last").stdout
    assert rankwatch.json("kill", "last")["state"] == "killed"
    assert not rankwatch.job_processes()


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(
            "accelerate launch --multi_gpu --num_machines 2 --num_processes 4 train.py", marks=_needs("accelerate")
        ),
        pytest.param("deepspeed --num_gpus 2 train.py", marks=_needs("deepspeed")),
    ],
)
def test_a_launcher_spans_the_hosts(rankwatch, command):
    run = rankwatch.json("run", "-H", "n1,n2", "--", *command.split())
    _assert_each_rank_has_its_row_and_log(run, ["n1", "n1", "n2", "n2"])
    assert [process["exit_code"] for process in run["processes"]] == [0] * 6
    assert not any("I am rank" in log for log in logs("scheduler"))


@_needs("lightning")
def test_lightning_starts_its_own_ranks_and_is_the_first_itself(rankwatch):
    run = rankwatch.json("run", "-H", "n1,n2", "--", "python", "lit.py")
    _assert_each_rank_has_its_row_and_log(run, ["n1", "n1", "n2", "n2"])
    assert [process["exit_code"] for process in run["processes"]] == [0] * 4


def test_a_spawned_rank_that_raises_is_named_with_its_error(rankwatch):
    run = rankwatch.json("run", "-H", "n1,n2", "--", "python", "train.py", "spawn", "raise", check=False)
    _assert_each_rank_has_its_row_and_log(run, ["n1", "n1", "n2", "n2"])
    assert [(suspect["role"], suspect["rank"]) for suspect in run["suspects"]] == [("worker", 3)]
    assert (run["state"], workers(run)[3]["exit_code"]) == ("failed", 1)
    assert "bad shard" in run["reason"]


def test_a_forked_rank_gives_its_stack_and_can_be_killed_alone(rankwatch, tmp_path):
    rankwatch("run", "-H", "n1", "-d", "--stall-after", "2", "--", "sh", "-c", "python train.py fork hang > out; :")
    run = _await_hang(rankwatch)
    _assert_each_rank_has_its_row_and_log(run, ["n1", "n1"])
    assert (tmp_path / "out").read_text().count("I am rank") == 2
    rankwatch("kill", "last", "--rank", "1")
    run = status_once(rankwatch, lambda run: run["finished"])
    assert (run["state"], run["reason"]) == ("failed", "rank 1 on n1 was killed on request.")
    assert not rankwatch.job_processes()


def test_a_launcher_that_restarts_its_ranks_decides_the_end(rankwatch):
    command = "torchrun --rdzv-backend c10d --max-restarts 1 --standalone fails_once.py"
    run = rankwatch.json("run", "-H", "n1:2", "--", *command.split())
    assert (run["state"], run["attempt"], logs()) == ("succeeded", 1, ["try 0\ntry 1\n"] * 2)


def test_a_failure_that_a_pipe_hides_fails_the_run_once_the_script_has_ended(rankwatch):
    script = "torchrun --standalone --nproc-per-node 2 fails_once.py | cat; sleep 2; echo tidied"
    run = rankwatch.json("run", "-H", "n1", "--", "sh", "-c", script, check=False)
    assert (run["state"], run["failure"]["rank"], run["failure"]["exit_code"]) == ("failed", 1, 3)
    assert logs("scheduler")[0].endswith("tidied\n")
