"""The real torchrun."""

import importlib.util
import re
import sys

import pytest

from tests.execution.launch.helpers import REPORT, has_printed, logs, reports, status_once, workers

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="no PyTorch")]

_TRAIN = """
import json, os, sys, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor(dist.get_rank())
dist.all_reduce(total)
facts = dict(rank=dist.get_rank(), total=int(total), pid=os.getpid(), python=sys.prefix)
print(json.dumps(dict(facts, elastic=dist.is_torchelastic_launched())))
def read_the_next_batch():
    time.sleep(600)
if dist.get_rank() == 2:
    read_the_next_batch()
dist.all_reduce(total)
"""


def test_ranks_are_told_apart_a_hung_one_is_named_and_a_kill_finds_all(rankwatch, tmp_path):
    (tmp_path / "train.py").write_text(_TRAIN)
    rankwatch("run", "-H", "n1:2,n2:1", "-d", "--stall-after", "2", "--", "torchrun", "train.py")
    has_printed("total")
    run = status_once(rankwatch, lambda run: any("read_the_next" in each["reason"] for each in run["suspects"]))
    assert [(suspect["rank"], suspect["host"]) for suspect in run["suspects"]] == [(2, "n2")]
    assert reports() == [
        {"rank": rank, "total": 3, "pid": worker["pid"], "python": sys.prefix, "elastic": True}
        for rank, worker in enumerate(workers(run))
    ]
    assert rankwatch.json("kill", "last")["state"] == "killed"
    assert not rankwatch.job_processes()


def test_a_torchrun_inside_a_script_gets_its_node_rank(rankwatch):
    script = "torchrun --nproc-per-node 2 --no-python sh -c 'echo rank $RANK of $WORLD_SIZE'"
    rankwatch("run", "--profile", "torch", "-H", "n1,n2", "--", "sh", "-c", script)
    assert [sorted(re.findall(r"rank (.) of 4", log)) for log in logs()] == [["0", "1"], ["2", "3"]]


def test_a_program_that_is_no_python_script(rankwatch):
    rankwatch("run", "--profile", "torch", "--", "torchrun", "--nproc_per_node=2", "--no-python", *REPORT, "a b")
    assert [(each["env"]["RANK"], each["argv"], "PYTHON_EXEC" in each["env"]) for each in reports()] == [
        ("0", ["a b"], False),
        ("1", ["a b"], False),
    ]


def test_the_rank_that_fails_is_the_only_suspect(rankwatch, tmp_path):
    (tmp_path / "fail.py").write_text("import os, time\nassert os.environ['RANK'] != '1', 'bad shard'\ntime.sleep(600)")
    command = ["python", "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2", "fail.py"]
    run = rankwatch.json("run", "-H", "n1", "--", *command, check=False)
    assert [(suspect["role"], suspect["rank"]) for suspect in run["suspects"]] == [("worker", 1)]
    assert "bad shard" in run["suspects"][0]["reason"]
    assert not rankwatch.job_processes()
