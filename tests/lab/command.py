"""The real command line, as a subprocess."""

import contextlib
import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

import psutil

from tests.lab import processes
from tests.lab.waiting import until


class Rankwatch:
    """Runs rankwatch with a store of its own. `close` ends whatever that left running."""

    def __init__(self, home, env=None, cwd=None):
        self.home = Path(home)
        self.cwd = cwd
        self._mark = ("LAB_TEST_MARK", uuid.uuid4().hex)
        self.env = {**(env or {}), "RANKWATCH_HOME": str(home), self._mark[0]: self._mark[1]}
        self._started = []

    def __call__(self, *args, check=True, timeout=120, input=None, **options):
        stdin = {} if input is None else {"stdin": subprocess.PIPE}
        process = self.start(*args, **stdin, **options)
        output, errors = process.communicate(input, timeout)
        if check:
            assert process.returncode == 0, f"rankwatch {args} ended with {process.returncode}:\n{output}\n{errors}"
        return subprocess.CompletedProcess(process.args, process.returncode, output, errors)

    def json(self, *args, **options):
        at = args.index("--") if "--" in args else len(args)
        return json.loads(self(*args[:at], "--json", *args[at:], **options).stdout)

    def start(self, *args, env=None, text=True, **options):
        """A Popen, with its output piped as text unless the options say otherwise."""
        # So that `python` on localhost is ours, as it is on the lab's nodes.
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        defaults = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.cwd}
        process = subprocess.Popen(
            [sys.executable, "-m", "rankwatch", *map(str, args)],
            env={**os.environ, "PATH": path, **self.env, **(env or {})},
            errors="replace" if text else None,
            **{**defaults, "start_new_session": True, **options},
        )
        self._started.append(process)
        return process

    def job_processes(self):
        """The live processes of this store's runs, on any of the lab's hosts."""
        return processes.carrying(self._run_marks())

    def supervisors(self):
        """The rankwatch processes of this store that run in the background."""
        return self._with_argument("supervise")

    def watchdogs(self):
        return self._with_argument("rankwatch.supervisor.watchdog")

    def _with_argument(self, word):
        found = []
        for process in processes.carrying([self._mark]):
            with contextlib.suppress(psutil.Error):
                found += [process] * (word in process.cmdline())
        return found

    def kill_supervisors(self):
        """As a reboot would: they and their watchdogs alone, with no time to tidy up."""

        def kill():
            for signal_one in (psutil.Process.suspend, psutil.Process.kill):
                found = [*self.watchdogs(), *self.supervisors()]
                for process in found:
                    with contextlib.suppress(psutil.Error):
                        signal_one(process)
            return not found

        until(kill)

    def close(self):
        self.kill_supervisors()  # First, or they would restart what we end.
        processes.end_carrying([self._mark])
        if marks := self._run_marks():
            processes.end_carrying(marks)
        for process in self._started:
            with process:
                process.kill()

    def _run_marks(self):
        return [("RANKWATCH_RUN", run.name) for run in self.home.glob("runs/*")]
