import json

import pytest

from tests.lab import until
from tests.lab.jobs import Job, program


def test_restarts_are_counted_and_each_attempt_keeps_its_log(rankwatch):
    job = Job(rankwatch, "print('step', ATTEMPT, 'loss=1'); sys.exit(3)", "--restarts", 1, hosts="n1")
    run = job.wait()
    assert (run["state"], run["attempt"], "--restarts is 1" in run["reason"]) == ("failed", 2, True)
    assert [job.log(0, "--attempt", number) for number in (1, 2)] == [b"step 1 loss=1\n", b"step 2 loss=1\n"]


@pytest.mark.slow
def test_restarts_that_get_nowhere_stop_and_back_off(rankwatch):
    job = Job(rankwatch, "print('step 5 loss=1'); sys.exit(3)", "--restarts", 50, hosts="n1")
    run = job.wait()
    assert (run["attempt"], "no progress" in run["reason"]) == (4, True)
    pauses = [int(event["text"].split()[-2]) for event in job.events() if "follows in" in event["text"]]
    assert pauses == [4, 16]


def test_two_restarts_at_once_launch_once_after_the_old_attempt_is_gone(rankwatch):
    source = """
        import fcntl
        lock = open("only%d" % RANK, "w")
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        signal.signal(signal.SIGTERM, lambda *_: (await_file("may-exit"), sys.exit()))
        train()
    """
    job = Job(rankwatch, source, "--grace", 100)
    job.until(lambda status: all(process["step"] for process in status["processes"]))
    first = rankwatch.start("restart", job.id, "--json")
    until(lambda: "restart" in [event["kind"] for event in job.events()])
    assert rankwatch("restart", job.id, check=False).returncode == 1
    job.touch("may-exit")
    result = json.loads(first.communicate(timeout=60)[0])
    assert (result["attempt"], result["state"], result["steps_lost"] > 0) == (2, "running", True)
    run = job.until_training()
    assert (run["attempt"], run["state"], run["supervised"], len(rankwatch.job_processes())) == (2, "running", True, 2)


def test_a_killed_run_can_be_restarted_by_hand(rankwatch):
    job = Job(rankwatch, "ATTEMPT == 1 and train()", hosts="n1")
    rankwatch("kill", job.id)
    rankwatch("restart", job.id)
    assert job.wait()["state"] == "succeeded"


@pytest.mark.slow
def test_the_next_controller_makes_a_restart_that_is_due(rankwatch):
    job = Job(rankwatch, "await_file('go'); sys.exit(ATTEMPT == 1)", "--restarts", 1, hosts="n1")
    rankwatch.kill_supervisors()
    (rankwatch.home / "supervised" / job.id).unlink()  # The first release listed no run for revival.
    job.touch("go")
    assert "A restart is due" in job.until_state("failed")["reason"]
    assert job.wait()["state"] == "succeeded"


@pytest.mark.parametrize(
    ("error", "hosts"), [("CUDA error: uncorrectable ECC error encountered", ["n3", "n2"]), ("bad label", ["n1", "n2"])]
)
def test_a_spare_replaces_a_faulty_host_but_not_for_a_bug(rankwatch, error, hosts):
    source = f"if ATTEMPT == 1 and RANK == 0: raise RuntimeError({error!r})\nATTEMPT == 1 and train()"
    run = Job(rankwatch, source, "--spare", "n3").wait()
    assert (run["state"], [process["host"] for process in run["processes"]]) == ("succeeded", hosts)


def test_the_same_exception_at_the_same_step_ends_the_restarts(rankwatch):
    run = Job(rankwatch, "print('step 5 loss=1'); {}['otter']", "--restarts", 5, hosts="n1").wait()
    assert (run["state"], run["attempt"], run["failure"]["whose"]) == ("failed", 2, "code")
    assert "the same exception" in run["reason"]


@pytest.mark.slow
def test_a_spare_replaces_a_lost_host_which_is_cleaned_when_it_returns(rankwatch, lab):
    with lab.cuttable("c1") as net:
        source = "train('hang' if ATTEMPT == 1 else 'stop'); ATTEMPT == 1 and time.sleep(600)"
        job = Job(rankwatch, source, "--spare", "n3", "--on-stall", "restart", "--stall-after", 4, hosts="n2,c1")
        job.until_training()
        net.cut("c1")
        job.touch("hang")
        run = job.until(lambda status: (status["attempt"], status["state"]) == (2, "running"))
        assert [process["host"] for process in run["processes"]] == ["n2", "n3"]
        assert len(rankwatch.job_processes()) == 3
        assert run["warnings"][0].startswith("Of attempt 1, processes may be left on c1")
        net.restore("c1")
        until(lambda: len(rankwatch.job_processes()) == 2)
        assert job.status()["state"] == "running"


@pytest.mark.slow
def test_a_restart_ends_nothing_while_a_host_is_away_and_its_old_figures_do_not_count(rankwatch, lab):
    with lab.cuttable("c1") as net:
        job = Job(rankwatch, "print('step 1 loss=%d' % (1 + RANK)); time.sleep(600)", hosts="n2,c1")
        job.until(lambda status: status["loss"] == 1.5)
        net.cut("c1")
        refused = rankwatch("restart", job.id, check=False)
        assert (refused.returncode, "nothing was ended" in refused.stderr) == (1, True)
        run = job.until(lambda status: status["processes"][1]["state"] == "unreachable")
        assert (run["processes"][0]["state"], run["loss"]) == ("running", 1)


def test_a_wait_that_runs_out_is_told_from_a_failure_and_a_lone_spare_is_warned_of(rankwatch, tmp_path):
    launched = rankwatch("run", "-d", "--spare", "n3", "--restarts", 0, *program("await_file('go'); sys.exit(1)"))
    assert "needs --on-stall restart" in launched.stderr
    waited = rankwatch("wait", "last", "--timeout", 0.1, "--json", check=False)
    assert (waited.returncode, json.loads(waited.stdout)["wait_timed_out"], "has not failed" in waited.stderr) == (
        1,
        True,
        True,
    )
    (tmp_path / "go").touch()
    assert rankwatch.json("wait", "last", "--timeout", 100, check=False)["wait_timed_out"] is False
