"""`watch` and `why` on jobs that something else started."""

import gzip
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.external.following.helpers import TRACEBACK, append, lines
from tests.lab import Lab, Rankwatch, until
from tests.snapshots.helpers import save

slow = pytest.mark.slow


@slow
def test_without_a_terminal_it_prints_lines_until_it_is_interrupted(rankwatch, tmp_path):
    (log := tmp_path / "train.log").write_text(lines([1, 2]))
    watching = rankwatch.start("watch", "train.log", "--stall-after", 1)
    assert any("No progress for" in line for line in watching.stderr)
    append(log, TRACEBACK)
    assert any("OSError: no such shard" in line for line in watching.stderr)
    watching.send_signal(signal.SIGINT)
    assert watching.communicate()[0].startswith("train.log  failed  step 2  loss 0.5")
    assert watching.returncode == 130


def test_a_batch_is_given_with_its_epoch(rankwatch, tmp_path):
    logged = [f"Epoch[{epoch}] Batch [{batch}]\tSpeed: 90 samples/sec\n" for epoch in range(3) for batch in (10, 20)]
    (tmp_path / "0.log").write_text("".join(logged[:4]))
    (tmp_path / "1.log").write_text("".join(logged[:5]))
    followed = rankwatch.json("watch", "?.log")["files"]
    assert [(file["epoch"], file["step"]) for file in followed] == [(1, 20), (2, 10)]
    run = rankwatch.json("run", "--per-host", 2, "--", "sh", "-c", "cat $RANK.log")
    assert (run["epoch"], run["step"]) == (2, 10)
    assert "epoch 2  batch 10" in rankwatch("status", "last").stdout
    assert re.search(r"EPOCH +STEP .*\n.* 2 +10 ", rankwatch("ls").stdout)


def test_json_is_one_look_and_a_mistyped_name_is_an_error(home, tmp_path):
    (log := tmp_path / "train.log").write_text(lines([1, 2]))
    os.utime(log, (1e9, 1e9))
    rankwatch = Rankwatch(home, cwd=tmp_path)
    seen = rankwatch.json("watch", "train.log")
    assert (seen["state"], seen["step"], seen["files"][0]["loss"]) == ("quiet", 2, 0.5)
    mistyped = rankwatch("watch", "trian.log", check=False)
    assert (mistyped.returncode, "no file trian.log" in mistyped.stderr) == (2, True)
    rankwatch.close()


@slow
def test_a_packed_log_on_another_host_or_in_a_pipe(rankwatch, tmp_path):
    (log := tmp_path / "train.log.gz").write_bytes(gzip.compress(lines([1, 2]).encode()))
    remote = rankwatch("watch", f"n1:{log}")
    assert ("connecting to n1" in remote.stderr, "quiet  step 2" in remote.stdout) == (True, True)
    with log.open("rb") as piped:
        assert rankwatch.json("watch", "-", stdin=piped)["loss"] == 0.5


@slow
def test_a_pipe_is_followed_to_its_end_and_leaving_does_not_break_it(rankwatch, tmp_path):
    temporary = {"TMPDIR": str(tmp_path)}
    ended = rankwatch("watch", "-", "--json", input=lines([1, 2]) + TRACEBACK, check=False, env=temporary)
    assert (ended.returncode, json.loads(ended.stdout)["step"], list(tmp_path.glob("rankwatch-*"))) == (1, 2, [])
    watching = rankwatch.start("watch", "-", stdin=subprocess.PIPE, env=temporary)
    print(lines([1]), file=watching.stdin, flush=True)
    assert any("step 1" in line for line in watching.stderr)
    watching.terminate()
    kept = Path(re.search(r"goes on into (\S+)\. ", watching.stderr.read())[1])
    assert watching.wait() == 143
    print(lines([2]), file=watching.stdin, flush=True)
    until(lambda: "step 2" in kept.read_text())


@pytest.fixture(scope="module")
def login(slurm, tmp_path_factory):
    """SSH hosts that see the cluster, which the tests' own commands do not."""
    with Lab(tmp_path_factory.mktemp("login"), hosts=1, variables=slurm.env) as lab:
        yield lab


@slow
def test_a_batch_job_is_followed_from_the_queue_to_its_failure(slurm, login, home, tmp_path):
    save(tmp_path / "ck/m_2.pt")
    (tmp_path / "my logs").mkdir()
    script = f"printf '{lines([1, 2])}step 2 val_loss=0.4\nsaved checkpoint to ck/m_2.pt\n'; printf '{TRACEBACK}' >&2"
    names = ("--output=my logs/%x-%N-%a.out", "--error=my logs/%j.err", "--job-name=r[1]")
    job = slurm.sbatch(f"{script}; exit 3", "--hold", "--array=1-2", f"--chdir={tmp_path}", *names) + "_1"
    rankwatch = Rankwatch(home, login.env, tmp_path.parent)
    try:
        watching = rankwatch.start("watch", f"slurm:{job}", "-H", "n1", "--json")
        assert any("is PENDING" in line for line in watching.stderr)
        slurm.run("scontrol", "release", job)
        seen = json.loads(watching.communicate(timeout=120)[0])
        assert (watching.returncode, seen["state"], seen["loss"], len(seen["files"])) == (1, "failed", 0.5, 2)
        assert "with exit status 3" in seen["reason"]
        assert "no such shard" in seen["failure"]["summary"]
        assert "no such shard" in rankwatch("why", f"slurm:{job}", env=slurm.env).stdout
        assert rankwatch("snapshots", f"slurm:{job}", "-H", "n1", "--best").stdout == f"{tmp_path}/ck/m_2.pt\n"
        unknown = rankwatch("why", "slurm:99999", "-H", "n1", check=False)
        assert (unknown.returncode, "knows no job 99999" in unknown.stderr) == (2, True)
    finally:
        rankwatch.close()
        slurm.run("scancel", job.partition("_")[0])


@slow
def test_why_names_the_stopped_rank_of_a_batch_job_through_a_login_host(slurm, login, home, tmp_path):
    (tmp_path / "train.py").write_text(
        "import os, signal, time\nprint('pid', os.getpid(), flush=True)\n"
        "os.kill(os.getpid(), signal.SIGSTOP) if os.environ['SLURM_PROCID'] == '3' else time.sleep(600)\n"
    )
    job = slurm.sbatch(f"srun {sys.executable} {tmp_path}/train.py", "--nodes=2", "--ntasks-per-node=2")
    rankwatch = Rankwatch(home, login.env, tmp_path)
    try:
        until(lambda: slurm.output(job).exists() and slurm.output(job).read_text().count("pid") == 4)
        found = rankwatch.json("why", f"slurm:{job}", "-H", "n1")
        assert [(each["rank"], each["host"]) for each in found["suspects"]] == [(3, "s2")]
        assert "rank 3 on s2" in rankwatch("why", f"slurm:{job}", env=slurm.env).stdout
        assert slurm.state(job) == "RUNNING"
    finally:
        rankwatch.close()
        slurm.cancel(job)
