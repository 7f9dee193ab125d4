import json
import sys

import psutil
import pytest

from tests.lab import until
from tests.lab.jobs import Job, program

ONE_HANGS = """
    def load_image(): time.sleep(600)
    def meet(): await_file("never")
    for step in range(1, 9):
        if RANK == 0:
            print("step", step, "loss=0.5")
        time.sleep(0.1)
    if ATTEMPT == 1:
        load_image() if RANK == 2 else meet()
"""


def test_a_stopped_rank_is_named_at_once_and_cleared_when_it_goes_on(rankwatch):
    job = Job(rankwatch, "train()")
    victim = psutil.Process(job.until_training(1)["processes"][1]["pid"])
    victim.suspend()
    run = job.until_state("stalled")
    assert [(s["rank"], s["host"], "stopped" in s["reason"]) for s in run["suspects"]] == [(1, "n2", True)]
    assert (run["processes"][1]["state"], run["speed"]) == ("stopped", None)
    victim.resume()
    assert job.until_state("running")["suspects"] == []
    until(lambda: [event["kind"] for event in job.events()] == ["started", "stalled", "moving"])


@pytest.mark.slow
def test_a_stall_is_one_event_whoever_watches_and_while_nobody_can(rankwatch, lab):
    with lab.cuttable("c1") as net:
        job = Job(rankwatch, "train()", "--per-host", 2, hosts="c1")
        victim = psutil.Process(job.until_training(1)["processes"][1]["pid"])
        victim.suspend()
        until(lambda: job.events()[-1]["kind"] == "stalled")
        net.cut("c1")
        job.until_state("unknown")
        net.restore("c1")
        job.until_state("stalled")
        rankwatch.kill_supervisors()
        job.until_state("stalled")
        victim.resume()
        job.until(lambda _: job.events()[-1]["kind"] == "moving")  # With no supervisor, it is `status` that looks.
    assert [event["kind"] for event in job.events() if event["kind"] != "host"] == ["started", "stalled", "moving"]


def test_the_odd_stack_is_blamed_and_its_evidence_outlasts_the_kill(rankwatch):
    job = Job(rankwatch, ONE_HANGS, "--per-host", 2, "--stall-after", 4, "--on-stall", "kill")
    run = job.wait()
    assert (run["state"], [suspect["rank"] for suspect in run["suspects"]]) == ("killed", [2])
    assert not rankwatch.job_processes()
    told = rankwatch("why", job.id).stdout
    assert "3 ranks in await_file; rank 2 in load_image" in told
    assert "3 ranks (0-1,3) in await_file" in told


def test_a_stall_restarts_with_nobody_attached_and_each_event_is_told(rankwatch, tmp_path):
    notify = f"{sys.executable} -c \"import sys; open('told', 'a').write(sys.stdin.read())\""
    job = Job(rankwatch, ONE_HANGS, "--per-host", 2, "--stall-after", 4, "--on-stall", "restart", "--notify", notify)
    until(lambda: not rankwatch.supervisors(), 120)
    run = job.status()
    assert (run["state"], run["attempt"]) == ("succeeded", 2)
    told = [json.loads(line) for line in (tmp_path / "told").read_text().splitlines()]
    assert [(each["event"], each["attempt"]) for each in told] == [("stall", 1), ("failure", 1), ("finish", 2)]
    assert told[0]["suspects"][0]["rank"] == 2
    assert "Earlier attempts\n  1: It stalled" in rankwatch("why", job.id).stdout
    assert job.log(0, "--attempt", 1) == job.log(0)
    assert len(rankwatch.json("metrics", job.id)["series"][0]["points"]) == 16


@pytest.mark.slow
def test_the_limit_is_learned_and_a_repeated_warning_is_no_progress(rankwatch):
    source = """
        train("hang", pace=0.5)
        for count in range(9999):
            print(time.ctime(), "WARNING: no answer from the store after", count, "tries")
            time.sleep(0.2)
    """
    job = Job(rankwatch, source)
    job.until(lambda status: status["stall_limit_s"] == 10)
    job.touch("hang")
    run = job.until_state("stalled")
    assert run["quiet_s"] > 10
    assert run["suspects"] == []
    assert "nothing singles out" in run["reason"]


@pytest.mark.slow
def test_a_growing_snapshot_is_progress_and_quiet_ranks_are_no_suspects(rankwatch):
    source = """
        if RANK == 0:
            print("step 1 loss=0.5")
            with open("model.bin", "wb", 0) as snapshot:
                for _ in range(100):
                    snapshot.write(bytes(1000))
                    time.sleep(0.1)
            open("stop", "w")
        await_file("stop")
    """
    job = Job(rankwatch, source, "--stall-after", 6, "--on-stall", "kill")
    assert job.wait()["state"] == "succeeded"
    assert "stalled" not in [event["kind"] for event in job.events()]


@pytest.mark.slow
def test_a_long_pause_warns_and_kills_nothing_unless_it_passes_the_users_limit(rankwatch):
    source = """
        def hang(): time.sleep(600)
        train("validate", pace=0.5)
        await_file("validated")
        train("hang", pace=0.5)
        hang()
    """
    paused = Job(rankwatch, source, "--on-stall", "kill")
    hung = Job(rankwatch, "train('validate', pace=0.5); time.sleep(600)", "--on-stall", "kill", "--stall-after", 10)
    for job in (paused, hung):
        job.until(lambda status: status["stall_limit_s"] == 10)
    paused.touch("validate")
    stalled = paused.until(lambda status: status["state"] == "stalled" and status["quiet_s"] > 20)
    assert any("--on-stall waits 10" in warning for warning in stalled["warnings"])
    paused.touch("validated")
    assert paused.until_state("running")["stall_limit_s"] > 40
    assert hung.wait()["state"] == "killed"
    assert paused.status()["state"] == "running"


@pytest.mark.slow
def test_the_keeper_saves_evidence_of_a_silence_that_nobody_watches(rankwatch, lab):
    job = Job(rankwatch, ONE_HANGS, "--per-host", 3, hosts="n1")
    rankwatch.kill_supervisors()
    saved = until(lambda: next(lab.home.rglob(f"{job.id}/1/host-0/evidence.json"), None), 120)
    assert "load_image" in json.loads(saved.read_text())["stacks"]["worker-2"]
    run = job.status()
    assert (run["state"], run["suspects"][0]["rank"]) == ("stalled", 2)


def test_the_first_failure_is_kept_apart_from_those_it_caused(rankwatch):
    source = """
        if RANK == 2:
            print("bad shard 17"); open("gone", "w"); os._exit(7)
        await_file("gone")
        raise ConnectionResetError(104, "Connection reset by peer")
    """
    done = rankwatch("run", "-H", "n1,n2", "--per-host", 2, *program(source), check=False)
    assert (done.returncode, "rank 2 on n2" in done.stdout, "| bad shard 17" in done.stdout) == (1, True, True)
    run = rankwatch.json("why", "last")
    assert (run["state"], [suspect["rank"] for suspect in run["suspects"]]) == ("failed", [2])
    assert (run["failure"]["rank"], run["failure"]["exit_code"]) == (2, 7)


def test_a_rank_that_raises_and_cannot_exit_fails_but_a_logged_traceback_does_not(rankwatch):
    source = """
        import atexit, traceback
        atexit.register(time.sleep, 600)
        if RANK == 0:
            try: 1 / 0
            except Exception: traceback.print_exc()
            time.sleep(600)
        await_file("raise")
        raise ValueError("bad label")
    """
    job = Job(rankwatch, source)
    assert job.until(lambda status: status["processes"][0]["silent_s"] > 3)["state"] == "running"
    job.touch("raise")
    run = job.wait()
    assert (run["state"], run["suspects"][0]["rank"], "bad label" in run["reason"]) == ("failed", 1, True)
    assert not rankwatch.job_processes()


def test_why_reads_a_log_file(rankwatch):
    lines = ["Traceback (most recent call last):", '  File "t.py", line 1, in <module>', "KeyError: 5"]
    log = "".join(f"[rank3]: {line}\n" for line in lines)
    found = rankwatch.json("why", "-", input=log)
    assert (found["suspects"][0]["rank"], "KeyError: 5" in found["failure"]["summary"]) == (3, True)
    assert "No failure" in rankwatch("why", "-", input="step 1 loss=1\n").stdout
