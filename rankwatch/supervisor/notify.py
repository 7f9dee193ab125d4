"""Telling the job's --notify command of each stall, failure and finish, once."""

import asyncio
import contextlib
import os
import subprocess

from rankwatch import files
from rankwatch.store.run import StoredRun
from rankwatch.store.state import RunState
from rankwatch.store.status import RunStatus
from rankwatch.text import strict_json

_WAIT_S = 30


class Notifier:
    def __init__(self, run: StoredRun) -> None:
        self.run = run
        self._tasks: set[asyncio.Task[None]] = set()
        self._turn = asyncio.Lock()

    def see(self, status: RunStatus) -> None:
        if not self.run.job.notify:
            return
        attempt = self.run.attempt(status.attempt)
        end = attempt.end()
        stall = attempt.folder / "told-stall"
        if status.state == RunState.STALLED or (end and end.after_stall):
            self._once(status, "stall")
        elif status.state == RunState.RUNNING and status.caught_up and not end:
            stall.unlink(missing_ok=True)
        if end and end.state == RunState.FAILED and attempt.settlement():
            self._once(status, "failure")
        if status.finished:
            self._once(status, "finish")

    def _once(self, status: RunStatus, event: str) -> None:
        mark = self.run.attempt(status.attempt).folder / f"told-{event}"
        with contextlib.suppress(OSError):
            if not mark.exists() and files.create_json(mark, status.at):
                task = asyncio.create_task(self._send(status, event))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)

    async def _send(self, status: RunStatus, event: str) -> None:
        job = self.run.job
        document = strict_json({"event": event} | status.to_json()) + "\n"
        async with self._turn:
            try:
                done = await asyncio.to_thread(
                    subprocess.run,
                    job.notify or [],
                    input=document.encode(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd=job.origin if os.path.isdir(job.origin) else None,
                    timeout=_WAIT_S,
                    start_new_session=True,
                )
                problem = f"it exited with code {done.returncode}" if done.returncode else ""
            except (OSError, subprocess.TimeoutExpired) as error:
                problem = str(error)
        if problem:
            self.run.note("notify", f"--notify failed for the {event}: {problem}.", status.attempt)

    async def finish(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks)
