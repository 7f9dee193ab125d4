"""`watch` and `why` on jobs that something else started."""

import asyncio
import gzip
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.transports import make_transport
from rankwatch.profiles.catalog import log_formats
from rankwatch.runs.following.follower import Follower
from rankwatch.runs.following.sources import parse_sources
from rankwatch.runs.following.view import view_of
from rankwatch.runs.snapshots.file_shelf import FileShelf
from tests.cli.test_snapshots import save
from tests.lab import Lab, Rankwatch, eventually, until

TRACEBACK = 'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\nOSError: no such shard\n'
slow = pytest.mark.slow


def lines(steps):
    return "".join(f"step {step} loss={1 / step:.6f}\n" for step in steps)


def append(path, text):
    with path.open("a") as log:
        log.write(text)


@asynccontextmanager
async def following(*sources, config=None, **options):
    async with (
        Fleet(make_transport("asyncssh", config)) as fleet,
        Follower(fleet, parse_sources(list(map(str, sources))), log_formats(None, []), **options) as follower,
    ):
        await eventually(lambda: follower.is_warm)
        yield follower


def steps(follower):
    return [int(step) for log in follower.logs.values() for series in log.series("loss") for step in series.steps]


@slow
def test_a_remote_log_gives_each_point_once_through_rotation_and_a_lost_connection(lab, tmp_path):
    log = tmp_path / "train.log"

    async def main(net):
        async with following(f"c1:{log}*", config=str(lab.ssh_config)) as follower:
            assert view_of(follower).state == "starting"
            log.write_text(lines(range(1, 10)))
            await eventually(lambda: len(steps(follower)) == 9)
            net.cut("c1")
            await eventually(lambda: view_of(follower).state == "unknown")
            append(log, lines(range(10, 20)).rstrip("\n"))
            log.rename(f"{log}.1")
            log.write_text(lines(range(20, 30)))
            net.restore("c1")
            await eventually(lambda: 29 in steps(follower))
            log.write_text(lines(range(30, 90)))
            await eventually(lambda: 89 in steps(follower))
            assert (steps(follower), view_of(follower).state) == (list(range(1, 90)), "running")
            (followed,) = follower.logs.values()
            assert [line.text for line in await asyncio.to_thread(followed.text.before, None, 1)] == [lines([89])[:-1]]

    with lab.cuttable("c1") as net:
        asyncio.run(main(net))


def test_a_quiet_log_stalls_and_moves_again_and_a_failure_is_told_until_it_is_outlived(tmp_path):
    (log := tmp_path / "train.log").write_text(lines([1]))

    async def main():
        async with following(log, stall_after=0.5) as follower:
            await eventually(lambda: view_of(follower).state == "stalled")
            follower.pulse.stall_after = 600
            append(log, lines([2]) + TRACEBACK)
            await eventually(lambda: view_of(follower).state == "failed")
            assert "OSError: no such shard" in view_of(follower).reason
            append(log, lines(range(3, 9)))
            await eventually(lambda: view_of(follower).state == "running")
            append(log, "step 9 loss=nan\n")
            await eventually(lambda: "NaN" in view_of(follower).reason)
            assert view_of(follower).state == "running"

    asyncio.run(main())


def test_a_long_log_is_thinned_and_keeps_its_lowest_point_and_its_snapshots_values(tmp_path):
    save(tmp_path / "m_1234.pt")
    text = lines(range(1, 1235)) + "saved checkpoint to m_1234.pt\n" + lines(range(1235, 60_000))
    (log := tmp_path / "train.log").write_text(text.replace("step 777 loss=", "step 777 loss=-"), "utf-16")

    async def main():
        async with following(log) as follower:
            (series,) = next(iter(follower.logs.values())).series("loss")
            assert (len(series) <= 20_000, min(series.values), series.steps[-1]) == (True, -0.001287, 59_999)
            listing = await FileShelf(follower.fleet, follower.host_logs).look("loss")
            assert listing.snapshots[0].value == 0.00081
            assert "The lowest loss, -0.001287 at step 777, has no snapshot" in listing.remarks[0]

    asyncio.run(main())


def test_a_progress_bar_is_progress_and_one_line(tmp_path):
    (log := tmp_path / "train.log").touch()

    async def main():
        async with following(log, stall_after=0.1) as follower:
            await eventually(lambda: follower.pulse.is_overdue)
            follower.pulse.quiet_s = 1000
            append(log, "".join(f"\r\x1b[32m {n // 1000}%|##| {n}/100000 [00:01<00:02]\x1b[0m" for n in range(100_000)))
            await eventually(lambda: follower.pulse.quiet_s < 1000)
            (followed,) = follower.logs.values()
            assert [line.text for line in followed.text.before(None, 5)] == [" 99%|##| 99999/100000 [00:01<00:02]"]
            assert len(followed.reader.unfinished) < 100

    asyncio.run(main())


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


def test_json_is_one_look_and_a_mistyped_name_is_an_error(home, tmp_path):
    (log := tmp_path / "train.log").write_text(lines([1, 2]))
    os.utime(log, (1e9, 1e9))
    rankwatch = Rankwatch(home, cwd=tmp_path)
    seen = rankwatch.json("watch", "train.log")
    assert (seen["state"], seen["step"], seen["files"][0]["loss"]) == ("quiet", 2, 0.5)
    mistyped = rankwatch("watch", "trian.log", check=False)
    assert (mistyped.returncode, "no file trian.log" in mistyped.stderr) == (2, True)
    rankwatch.close()


def test_an_old_log_is_stalled_only_while_a_process_has_it_open(tmp_path):
    async def state():
        async with following(log) as follower:
            return view_of(follower).state

    with (log := tmp_path / "train.log").open("w") as writer:
        print(lines([1, 2]), file=writer, flush=True)
        os.utime(log, (1e9, 1e9))
        assert asyncio.run(state()) == "stalled"
    assert asyncio.run(state()) == "quiet"


def test_a_packed_log_is_read_to_its_end_or_its_damage(tmp_path):
    packed = gzip.compress((lines(range(1, 3000)) + TRACEBACK).encode())
    (tmp_path / "a.log.gz").write_bytes(packed)
    (tmp_path / "b.log.gz").write_bytes(packed[: len(packed) // 2])

    async def main():
        async with following(tmp_path / "*.gz") as follower:
            await eventually(lambda: follower.is_finished)
            view = view_of(follower)
            whole, cut = view.files
            assert (view.state, whole.label, whole.step, 0 < cut.step < 2999) == ("failed", "a.log.gz", 2999, True)
            assert "b.log.gz is cut off" in view.warnings[0]
            assert next(iter(follower.logs.values())).text.before(None, 1)[0].text == "OSError: no such shard"

    asyncio.run(main())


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
