"""What nvidia-smi says of real processes, and what rankwatch makes of it."""

import subprocess
import sys

import pytest

from tests.lab import until

pytestmark = pytest.mark.gpu
GIB = 1 << 30


def first_gpu(rankwatch):
    return rankwatch.json("hosts", "check", "-H", "n1", check=False)["hosts"][0]["vitals"]["gpus"][0]


def test_a_gpu_is_seen_in_use_waited_for_and_freed(rankwatch, launch):
    idle = first_gpu(rankwatch)
    assert (idle["processes"], idle["memory_used"] < GIB < idle["memory_total"]) == ([], True)
    first = launch("hold.py", "--gpus", "free", ranks=1)
    [rank] = first.until(lambda run: (run["processes"][0]["gpu_pct"] or 0) > 50)["processes"]
    assert 2 * GIB < rank["gpu_mem"] < 4 * GIB
    assert [(held["pid"], held["mine"]) for held in first_gpu(rankwatch)["processes"]] == [(rank["pid"], True)]
    assert "0 free GPUs" in rankwatch("run", "-H", "n1", "--gpus", "free", "--", "true", check=False).stderr

    second = launch("hold.py", "--gpus", "free", "--wait", ranks=1)
    second.until_state("queued")
    rankwatch("kill", first.id)
    second.until_training()
    rankwatch("restart", second.id)
    assert second.until(lambda run: run["attempt"] == 2 and run["step"])["warnings"] == []
    rankwatch("kill", second.id)
    assert first_gpu(rankwatch)["memory_used"] < GIB


def test_stale_ends_a_process_that_holds_the_gpu(rankwatch, tmp_path):
    script = str(tmp_path / "hold.py")
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            until(lambda: first_gpu(rankwatch)["memory_used"] > 2 * GIB)
            assert str(process.pid) in rankwatch("stale", "-H", "n1", "--match", script).stdout
            rankwatch("stale", "-H", "n1", "--match", script, "--kill", "--yes")
            assert first_gpu(rankwatch)["memory_used"] < GIB
        finally:
            process.kill()


def test_a_silent_rank_that_sleeps_while_its_gpu_works_is_no_stall(launch):
    job = launch("ddp.py long-evaluation", "--on-stall", "kill", ranks=1)
    assert job.wait()["state"] == "succeeded"
    assert [event for event in job.events() if "stall" in event["kind"]] == []


def test_hosts_test_times_an_all_reduce_over_nccl(rankwatch, nccl_setup):
    found = rankwatch.json("hosts", "test", "-H", "n1,n2", "--all-reduce", "--setup", nccl_setup, "--yes", check=False)
    assert [(link["all_reduce_backend"], link["all_reduce_gb_per_s"] > 0) for link in found["links"]] == [
        ("nccl", True)
    ] * 2
