"""The supervisor as a process of its own, and its clients."""

import asyncio
import gc
import json
import signal
import subprocess

import psutil
import pytest

from rankwatch.api.client import AsyncClient
from rankwatch.supervisor import restarting
from rankwatch.supervisor.loop import Supervisor
from tests.lab import Rankwatch, Terminal, until
from tests.lab.jobs import Job, program

CRASHES_ONCE = "train('crash' if ATTEMPT == 1 else 'stop'); sys.exit(ATTEMPT == 1)"


def test_a_crashed_job_is_restarted_while_the_app_is_suspended(rankwatch, home, tmp_path):
    with Terminal(rankwatch, "run", "-H", "n1", "--restarts", 1, *program(CRASHES_ONCE)) as app:
        app.sees("loss=0.")
        app.process.suspend()
        (tmp_path / "crash").touch()
        until(lambda: list(home.glob("runs/*/attempts/2/started.json")))
        assert app.process.status() == psutil.STATUS_STOPPED
        app.process.resume()
        app.sees("attempt 2")


def test_a_client_that_follows_replaces_a_supervisor_that_dies(rankwatch):
    job = Job(rankwatch, CRASHES_ONCE, "--restarts", 1, hosts="n1")
    waiting = rankwatch.start("wait", job.id)
    until(lambda: "running" in waiting.stderr.readline())
    [supervisor], [watchdog] = rankwatch.supervisors(), rankwatch.watchdogs()
    supervisor.suspend(), watchdog.kill(), supervisor.kill()
    job.touch("crash"), job.touch("stop")
    assert waiting.wait(60) == 0


def test_a_supervisor_that_is_killed_comes_back_with_no_command_run(rankwatch):
    job = Job(rankwatch, CRASHES_ONCE, "--restarts", 1, hosts="n1")
    [first] = until(rankwatch.watchdogs)
    first.kill()
    for end in (psutil.Process.kill, psutil.Process.terminate):
        until(lambda: [found for found in rankwatch.watchdogs() if found != first and found.name() == "sh"])
        [supervisor] = rankwatch.supervisors()
        end(supervisor)
        until(lambda gone=supervisor: set(rankwatch.supervisors()) - {gone})
    job.touch("crash"), job.touch("stop")
    until(lambda: not (rankwatch.supervisors() or rankwatch.watchdogs()))
    assert [(event["kind"], event["attempt"]) for event in job.events()][-1] == ("succeeded", 2)
    assert not list(rankwatch.home.glob("supervised/*"))


def test_after_a_reboot_any_commands_revive_each_run_with_a_policy_once(rankwatch):
    jobs = [Job(rankwatch, CRASHES_ONCE, *options, hosts="n1") for options in (["--restarts", 1], [])]
    rankwatch.kill_supervisors()
    rankwatch("ls", "--offline")
    assert rankwatch.supervisors() == []
    for command in [rankwatch.start("hosts", "list", "-H", "n1") for _ in range(3)]:
        assert command.wait(60) == 0
    assert [jobs[0].id in supervisor.cmdline() for supervisor in rankwatch.supervisors()] == [True]
    jobs[0].touch("crash")
    until((jobs[0].folder / "attempts/2/started.json").exists)


def test_a_revival_does_not_forestall_a_restart_by_hand(rankwatch):
    job = Job(rankwatch, CRASHES_ONCE, "--restarts", 1, hosts="n1")
    rankwatch.kill_supervisors()
    job.touch("crash")
    until(lambda: not rankwatch.job_processes())
    restarted = rankwatch.json("restart", job.id, "--from", "none")
    assert (restarted["attempt"], restarted["supervised"]) == (2, True)
    assert not json.loads((job.folder / "attempts/2/attempt.json").read_text())["automatic"]


@pytest.mark.slow
def test_a_kill_passes_a_frozen_supervisor_which_then_kills_nothing_of_the_next_attempt(rankwatch):
    job = Job(rankwatch, "train()", hosts="n1")
    with Terminal(rankwatch, "watch", job.id) as app:
        app.sees("loss=0.")
        supervisor = psutil.Process(job.status()["supervisor"]["pid"])
        supervisor.suspend()
        app.answer_s("k", "TERM comes first")
        app.answer_s("y", "are gone")
    assert not rankwatch.job_processes()
    rankwatch("restart", job.id)
    supervisor.resume()
    run = job.until(lambda status: status["attempt"] == 2 and (status["step"] or 0) > 10)
    assert (run["state"], run["supervisor"]["pid"]) == ("running", supervisor.pid)


@pytest.mark.slow
async def test_a_restart_waits_for_no_logs_from_a_frozen_supervisor(rankwatch, monkeypatch):
    monkeypatch.setattr(restarting, "_LAST_LOGS_S", 3600)
    job = Job(rankwatch, "train()", hosts="n1")
    psutil.Process(job.status()["supervisor"]["pid"]).suspend()
    async with asyncio.timeout(60), AsyncClient().run(job.id) as run:
        assert (await run.restart()).attempt == 2


def test_a_logins_question_goes_to_the_terminal_and_the_answer_outlasts_it(rankwatch, lab, tmp_path):
    key, config = tmp_path / "key", tmp_path / "config"
    key.write_bytes(lab.key.read_bytes())
    key.chmod(0o600)
    subprocess.run(["ssh-keygen", "-q", "-p", "-N", "sesame", "-P", "", "-f", key], check=True, capture_output=True)
    config.write_text(lab.ssh_config.read_text().replace(str(lab.key), str(key)))
    with Terminal(rankwatch, "run", "-d", "-F", config, "-H", "n1", "--restarts", 1, *program(CRASHES_ONCE)) as shell:
        shell.shows("(?i)passphrase")
        shell.press("sesame\n")
        shell.sees("A login needed your answer")
        assert shell.exit_status() == 0
    (tmp_path / "crash").touch(), (tmp_path / "stop").touch()
    run = rankwatch.json("wait", "last")
    assert (run["state"], run["attempt"]) == ("succeeded", 2)
    assert not any(b"sesame" in path.read_bytes() for path in rankwatch.home.rglob("*") if path.is_file())


def test_clients_reach_a_supervisor_in_a_deep_folder_and_share_its_logins(lab, tmp_path):
    rankwatch = Rankwatch(tmp_path / ("deep" * 40), lab.env, tmp_path)
    try:
        job = Job(rankwatch, "train()", hosts="n1")
        logins = lab.logins()
        assert rankwatch.json("why", job.id)["groups"]
        rankwatch("kill", job.id)
        assert lab.logins() == logins
    finally:
        rankwatch.close()


def test_a_schedulers_warning_does_not_end_the_supervisor(rankwatch):
    job = Job(rankwatch, "train()", hosts="localhost")
    supervisor = job.status()["supervisor"]
    for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP):
        psutil.Process(supervisor["pid"]).send_signal(number)
    assert job.until_training(8)["supervisor"] == supervisor


def test_a_read_only_watcher_starts_no_supervisor_and_makes_no_restart(rankwatch):
    job = Job(rankwatch, CRASHES_ONCE, "--restarts", 1, hosts="n1")
    rankwatch.kill_supervisors()
    with Terminal(rankwatch, "watch", job.id, "--read-only") as app:
        app.sees("unsupervised")
        job.touch("crash")
        app.sees("FAILED")
    assert (rankwatch.supervisors(), [path.name for path in job.folder.glob("attempts/*")]) == ([], ["1"])


async def test_a_watchers_memory_does_not_grow_as_supervisors_come_and_go(rankwatch):
    job = Job(rankwatch, "await_file('never')")
    gc.collect()
    gc.disable()  # A command collects so rarely that it may as well be off.
    try:
        before = sum(type(found) is Supervisor for found in gc.get_objects())
        async with asyncio.timeout(60), AsyncClient(read_only=True).run(job.id) as run:
            for _ in range(3):
                rankwatch.kill_supervisors()
                while (await run.next_status()).supervised:
                    pass
                waiting = rankwatch.start("wait", job.id)
                while run.link._stand_in:
                    await run.next_status()
                waiting.kill()
            assert sum(type(found) is Supervisor for found in gc.get_objects()) <= before + 1
    finally:
        gc.enable()
