"""What holds for sweeps and experiments alike: their supervisor, its logins, and stopping."""

import asyncio
import json
import signal
import sys
import threading

import asyncssh
import pytest

from tests.lab import Terminal, asyncssh_server, until

pytestmark = pytest.mark.slow

# The first run waits while there is a file `hold`.
STEP = "touch began-$1; while [ -e hold ]; do sleep 0.02; done; echo step 1 speed 5 samples/s; touch ended-$1"
JOB = '[[stage]]\nname = "a"\ncommand = "sh step.sh 1"\n[[stage]]\nname = "b"\ncommand = "sh step.sh 2"\nhosts = "n2"'
SWEEP = (("scale", "-H", "n1,n2"), ("--", "sh", "step.sh", "{nodes}"), ("scale",))
EXPERIMENT = (("pipeline", "job.toml", "-H", "n1"), (), ("experiments", "last"))


class Started:
    """A sweep or an experiment of two runs, the second of which needs n2."""

    def __init__(self, rankwatch, words):
        self.folder, (self._command, self._tail, self.steer) = rankwatch.cwd, words
        (self.folder / "step.sh").write_text(STEP)
        (self.folder / "job.toml").write_text(JOB)
        (self.folder / "hold").touch()

    def line(self, *flags):
        return (*self._command, *flags, *self._tail)

    def wait_for(self, name):
        until((self.folder / name).exists)

    def wait_for_launch(self, home):
        until(lambda: list(home.glob("runs/*/attempts/1/started.json")))

    def release(self):
        (self.folder / "hold").unlink()


@pytest.fixture(params=[SWEEP, EXPERIMENT], ids=["sweep", "experiment"])
def workflow(request, rankwatch):
    return Started(rankwatch, request.param)


def test_a_dead_supervisor_is_revived_and_a_suspended_command_stops_nothing(rankwatch, workflow, home):
    watcher = rankwatch.start(*workflow.line("--json"))
    workflow.wait_for_launch(home)
    (first,) = rankwatch.supervisors()
    first.kill()
    until(lambda: set(rankwatch.supervisors()) - {first})
    watcher.send_signal(signal.SIGSTOP)
    workflow.release()
    workflow.wait_for("ended-2")
    watcher.send_signal(signal.SIGCONT)
    assert json.loads(watcher.communicate()[0])["state"] == "succeeded"
    assert len(rankwatch.json("ls")["runs"]) == 2


def test_a_supervisor_that_is_killed_comes_back_with_no_command_run(rankwatch, workflow, home):
    rankwatch(*workflow.line("--detach"))
    workflow.wait_for_launch(home)
    until(rankwatch.watchdogs)
    (first,) = rankwatch.supervisors()
    first.kill()
    workflow.release()
    workflow.wait_for("ended-2")
    until(lambda: not (rankwatch.supervisors() or rankwatch.watchdogs()))
    assert [run["state"] for run in rankwatch.json("ls")["runs"]] == ["succeeded"] * 2


def test_a_stop_needs_no_supervisor(rankwatch, workflow, home):
    rankwatch(*workflow.line("--detach"))
    workflow.wait_for_launch(home)
    rankwatch.kill_supervisors()
    assert rankwatch.json(*workflow.steer, "--stop")["state"] == "stopped"
    assert not rankwatch.job_processes() and not (workflow.folder / "began-2").exists()


def test_the_end_of_a_batch_script_stops_it(rankwatch, workflow, home):
    watcher = rankwatch.start(*workflow.line("--json"), env={"ENVIRONMENT": "BATCH", "PBS_JOBID": "1"})
    workflow.wait_for_launch(home)
    for process in (*rankwatch.supervisors(), watcher):  # A scheduler signals every process.
        process.terminate()
    assert json.loads(watcher.communicate()[0])["state"] == "stopped" and watcher.returncode
    assert not rankwatch.job_processes()


class AsksForACode(asyncssh.SSHServer):
    def kbdint_auth_supported(self):
        return True

    def get_kbdint_challenge(self, username, lang, submethods):
        return "", "", "", [("One-time code: ", True)]

    def validate_kbdint_response(self, username, responses):
        return responses == ["123456"]


@pytest.fixture
def n2_asks(lab, monkeypatch):
    """n2 wants a one-time code for each login."""
    monkeypatch.setattr(sys, "argv", ["", str(lab.folder)])
    loop = asyncio.new_event_loop()

    async def listen():
        options = {"server_host_keys": [lab.folder / "host_key"], "encoding": None, "line_editor": False}
        return await asyncssh.listen(
            lab.addresses["n2"], 0, server_factory=AsksForACode, process_factory=asyncssh_server.serve, **options
        )

    server = loop.run_until_complete(listen())
    (thread := threading.Thread(target=loop.run_forever)).start()
    with lab.configured(f"Host n2\nPort {server.get_port()}\n"):
        yield
    loop.call_soon_threadsafe(server.close)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()


def answer(terminal):
    terminal.sees("One-time code")
    terminal.press("123456\r")


@pytest.mark.parametrize("is_revived", [False, True])
def test_a_login_that_nobody_answers_pauses_a_sweep_until_the_app_is_back(rankwatch, n2_asks, home, is_revived):
    sweep = Started(rankwatch, SWEEP)
    with Terminal(rankwatch, *sweep.line("--plain")) as terminal:
        sweep.wait_for_launch(home)
        terminal.press("\x03")
        terminal.sees("goes on")
    if is_revived:
        (first,) = rankwatch.supervisors()
        first.kill()
        until(lambda: set(rankwatch.supervisors()) - {first})
    sweep.release()
    until(lambda: rankwatch.json("scale", "--list")["sweeps"][0]["state"] == "paused")
    with Terminal(rankwatch, "scale", "--resume") as terminal:
        answer(terminal)
        terminal.sees("succeeded")
        until(lambda: rankwatch.json("scale", "--list")["sweeps"][0]["state"] == "succeeded")
        terminal.press("q")
        assert terminal.exit_status() == 0


def test_detaching_answers_the_logins_first(rankwatch, n2_asks):
    experiment = Started(rankwatch, EXPERIMENT)
    with Terminal(rankwatch, *experiment.line("--detach")) as terminal:
        answer(terminal)  # once, for the set-up and the stages alike
        terminal.sees("A login needed your answer")
        assert terminal.exit_status() == 0
    experiment.release()
    until(lambda: rankwatch.json("experiments", "last")["state"] == "succeeded")


def test_a_refused_set_up_leaves_no_supervisor_and_no_file(rankwatch, home):
    line = Started(rankwatch, EXPERIMENT).line("--grid", "a=1,2", "--directory-format", "same")
    command = rankwatch.start(*line)
    assert "would share the id" in command.communicate()[1] and command.returncode == 2
    until(lambda: not (rankwatch.supervisors() or rankwatch.watchdogs()))
    assert not list(home.glob("experiments/.batches/*"))
