import json
import signal

import psutil
import pytest

from tests.lab import until
from tests.lab.jobs import Job, program

ESCAPES = """
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            os.execve("/bin/sh", ["sh", "-c", "echo $$ > loader%d; exec sleep 600" % RANK], {"PATH": os.defpath})
        os._exit(0)
    train()
"""


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_kill_finds_what_escaped_and_spares_an_identical_job(rankwatch, tmp_path):
    doomed = Job(rankwatch, ESCAPES)
    loaders = [int(until(lambda p=tmp_path / f"loader{rank}": p.exists() and p.read_text())) for rank in (0, 1)]
    twin = Job(rankwatch, ESCAPES)
    assert all(map(is_alive, loaders))
    killed = rankwatch.json("kill", doomed.id, "--grace", 0.3)
    assert (killed["state"], [p["exit_code"] for p in killed["processes"]]) == ("killed", [-15, -15])
    assert not any(map(is_alive, loaders))
    assert [p["state"] for p in twin.status()["processes"]] == ["running", "running"]
    rankwatch("kill", twin.id, "--grace", 0)
    assert not rankwatch.job_processes()


def test_kill_from_a_second_terminal_ends_the_first_ones_watch(rankwatch):
    first = rankwatch.start("run", "-H", "n1,n2", "--json", "--restarts", 5, *program("train()"))
    until(lambda: "running" in first.stderr.readline())
    rankwatch("kill", "last")
    run = json.loads(first.communicate(timeout=60)[0])
    assert (first.returncode, run["state"], run["attempt"]) == (1, "killed", 1)
    assert not rankwatch.job_processes()
    assert "had ended already" in rankwatch("kill", "last").stderr


def test_a_job_gets_one_term_and_its_grace_time_even_when_stopped(rankwatch):
    source = """
        def save(*_):
            print("saving"); time.sleep(0.7); print("saved"); sys.exit(0)
        signal.signal(signal.SIGTERM, save)
        train()
    """
    job = Job(rankwatch, source, hosts="n1")
    psutil.Process(job.until_training(1)["processes"][0]["pid"]).suspend()
    assert rankwatch.json("kill", job.id)["state"] == "killed"
    assert [line for line in job.log(0).split() if line.startswith(b"sav")] == [b"saving", b"saved"]


@pytest.mark.slow
def test_what_a_forced_removal_leaves_on_a_lost_host_is_found_as_stale(rankwatch, lab):
    with lab.cuttable("c1") as net:
        job = Job(rankwatch, "train()", hosts="c1")
        [pid] = [process["pid"] for process in job.until_training(1)["processes"]]
        net.cut("c1")
        rankwatch("kill", job.id, check=False)
        assert "`rankwatch stale -H c1` finds them" in rankwatch("rm", job.id, "--force").stderr
        until(lambda: not rankwatch.supervisors())
        net.restore("c1")
        [found] = [each for each in rankwatch.json("stale", "-H", "c1")["processes"] if each["run"] == job.id]
        assert found["pid"] == pid
        rankwatch("stale", "-H", "c1", "--job", found["job"], "--kill", "--yes")
        assert not is_alive(pid)


def test_a_host_that_cannot_be_reached_is_named_and_cleaned_when_it_returns(rankwatch, lab):
    with lab.cuttable("c1") as net:
        job = Job(rankwatch, "train()", hosts="n2,c1")
        net.cut("c1")
        done = rankwatch("kill", job.id, "--json", check=False)
        assert (done.returncode, "left on c1" in done.stderr) == (1, True)
        run = json.loads(done.stdout)
        assert (run["state"], [p["state"] for p in run["processes"]]) == ("unknown", ["exited", "unreachable"])
        assert len(rankwatch.job_processes()) == 1
        net.restore("c1")
        until(lambda: not rankwatch.job_processes())
        job.until_state("killed")


def test_killing_one_rank_ends_the_attempt_and_is_never_undone(rankwatch):
    job = Job(rankwatch, "train()", "--restarts", 2)
    assert "Its last worker is number 1" in rankwatch("kill", job.id, "--rank", 2, check=False).stderr
    assert rankwatch.json("kill", job.id, "--rank", 1)["processes"][1]["state"] == "exited"
    run = job.wait()
    assert (run["state"], run["attempt"], run["reason"]) == ("failed", 1, "rank 1 on n2 was killed on request.")


def test_any_signal_goes_to_one_rank(rankwatch):
    job = Job(rankwatch, "signal.signal(signal.SIGUSR1, lambda *_: os.write(1, b'poked')); train()")
    job.until(lambda status: all(process["step"] for process in status["processes"]))
    rankwatch("kill", job.id, "--rank", 1, "--signal", "usr1")
    until(lambda: b"poked" in job.log(1))
    assert b"poked" not in job.log(0)


def test_the_timeout_holds_with_nobody_attached(rankwatch):
    job = Job(rankwatch, "train()", "--timeout", 3, "--restarts", 1)
    rankwatch.kill_supervisors()
    until(lambda: not rankwatch.job_processes())
    run = job.wait()
    assert (run["state"], run["attempt"]) == ("timed-out", 1)


def test_an_interrupted_launch_leaves_nothing(rankwatch, tmp_path):
    launching = rankwatch.start("run", "-H", "n1,n2", "--setup", "echo $$ >> shells; sleep 600", "--", "true")
    shells = tmp_path / "shells"
    until(lambda: shells.exists() and len(shells.read_text().split()) == 2)
    launching.send_signal(signal.SIGINT)
    assert "interrupted" in launching.communicate(timeout=60)[1]
    assert not any(is_alive(int(pid)) for pid in shells.read_text().split())
    assert rankwatch.json("status", "last")["state"] == "killed"
