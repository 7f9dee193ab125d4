"""Ending what a test started, by pid, and nothing else."""

import contextlib
import shutil
import subprocess

import psutil

from tests.lab.waiting import until

# Put before a server's command, so that it does not outlive a test run that is killed.
_DIE_WITH_PARENT = [setpriv, "--pdeathsig", "KILL"] if (setpriv := shutil.which("setpriv")) else []


def start_server(command, log, env=None):
    with log.open("ab") as file:
        streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
        return subprocess.Popen([*_DIE_WITH_PARENT, *command], **streams, env=env, cwd="/", start_new_session=True)


def carrying(variables):
    """Live processes whose environment holds any of these (name, value) pairs."""
    wanted = set(variables)
    found = []
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if not wanted.isdisjoint(process.environ().items()):
                found.append(process)
    return found


def end_trees(processes):
    """Kill these psutil processes and their descendants."""
    doomed = {process.pid: process for process in processes if process.is_running()}
    children = {}
    for pid in psutil.pids() if doomed else ():
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            children.setdefault(process.ppid(), []).append(process)
    for pid in (pids := list(doomed)):
        fresh = {child.pid: child for child in children.get(pid, []) if child.pid not in doomed}
        doomed |= fresh
        pids += fresh
    for process in doomed.values():
        with contextlib.suppress(psutil.Error):
            process.kill()


def end_carrying(variables):
    def none_left():
        found = carrying(variables)
        end_trees(found)
        return not found

    until(none_left)


def end_child(popen):
    """Kill a child of ours and its descendants."""
    if popen.poll() is None:
        end_trees([psutil.Process(popen.pid)])
    popen.wait()
