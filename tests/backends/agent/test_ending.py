import json
import os
import signal
import subprocess

import pytest

from rankwatch.backends.agent import ending, process_tree, procs
from rankwatch.backends.agent.part import FORMAT, TOKEN, Part
from tests.lab import until

pytestmark = pytest.mark.skipif(not procs.HAS_PROC, reason="needs /proc")


@pytest.fixture
def part(tmp_path):
    part = Part(str(tmp_path), "run", 1, 0, os.urandom(8).hex())
    part.create()
    return part


@pytest.fixture
def start():
    started = []

    def start(script, **variables):
        started.append(subprocess.Popen(["sh", "-c", script], env=os.environ | variables, start_new_session=True))
        return started[-1].pid

    yield start
    for process in started:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def members(part):
    return {process.pid for process in ending.members(part)[0]}


def test_the_token_decides_and_a_nested_run_is_spared(part, start):
    start("exec sleep 600", RANKWATCH_RUN="run")
    ours = start(f"env -i sleep 600 & {TOKEN}=other:0:worker-0 sleep 601 & wait", **{TOKEN: part.token_for("worker-0")})

    def children():
        found = {procs.arguments(each.pid)[-1]: each.pid for each in process_tree.trees([procs.look(ours)])[0][1:]}
        return found.keys() == {"600", "601"} and found

    wiped = until(children)["600"]
    assert members(part) == {ours, wiped}


@pytest.mark.parametrize(("shift", "boot_id", "is_ours"), [(0, None, True), (1, None, False), (0, "earlier", False)])
def test_a_reused_pid_is_not_ours(part, start, shift, boot_id, is_ours):
    pid = start("exec sleep 600")
    identity = {"pid": pid, "started": procs.look(pid).started - shift}
    state = {"format": FORMAT, "boot_id": boot_id or procs.boot_id(), "keeper": identity, "processes": {}}
    with open(part.path("state.json"), "w") as file:
        json.dump(state, file)
    assert members(part) == ({pid} if is_ours else set())


def test_a_pid_that_was_reused_since_the_last_look_is_not_ours(part, start):
    pid = start("exec sleep 600", **{TOKEN: part.token_for("worker-0")})
    assert members(part) == {pid}
    seen = process_tree.latest(60)._parents
    inode, parent, started = seen[pid]
    seen[pid] = (inode, parent, started - 1)
    assert ending.members(part, max_age_s=60) == ([], [])
    seen[pid] = (inode, parent, started)


def test_a_process_that_was_first_seen_during_an_exec_is_found_later(part, start, monkeypatch):
    pid = start("exec sleep 600", **{TOKEN: part.token_for("worker-0")})
    until(lambda: procs.arguments(pid) == ["sleep", "600"])
    monkeypatch.setattr(process_tree, "SETTLED_S", -1)
    with monkeypatch.context() as during_exec:
        during_exec.setattr(procs, "environment_block", lambda _: b"")
        assert members(part) == set()
    assert members(part) == {pid}


def test_what_survives_kill_is_returned(start, monkeypatch):
    pid, sent = start("exec sleep 600"), []
    monkeypatch.setattr(ending, "_AFTER_KILL_S", 0)
    monkeypatch.setattr(procs, "send_signal", lambda _, number: sent.append(number))
    assert [process.pid for process in ending.end_processes(lambda: [procs.look(pid)], 0.01)] == [pid]
    assert sent[:3] == [signal.SIGCONT, signal.SIGTERM, signal.SIGKILL]


def test_the_portable_table_agrees_with_proc(start):
    from rankwatch.backends.agent import portable

    pid = start("exec sleep 600", MARK="here")
    until(lambda: procs.arguments(pid) == ["sleep", "600"])
    table = {row[0]: procs.Process(*row) for row in portable.rows()}
    assert (table[pid].parent, portable.arguments(pid)) == (os.getpid(), ["sleep", "600"])


@pytest.mark.skipif(procs.read_proc(2, "comm") != b"kthreadd\n", reason="kernel threads are not visible here")
def test_a_kernel_threads_environment_is_never_read(monkeypatch):
    read = []
    monkeypatch.setattr(process_tree, "_parents", {})
    monkeypatch.setattr(process_tree, "_badges", {})
    monkeypatch.setattr(procs, "environment_block", lambda pid: read.append(pid) or b"")
    for _ in range(2):
        process_tree.latest().badges()
    assert os.getpid() in read and 2 not in read
