"""Slurm's commands, run on this machine: submitting a run's job, asking after it, requeueing and cancelling it."""

import asyncio
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from msgspec import Struct

from rankwatch import files, settings
from rankwatch.backends.agent.slurm import find_program
from rankwatch.errors import RankwatchError
from rankwatch.store.run import StoredRun
from rankwatch.text import printable

_ANSWER_S = 60
_WAITING = ("PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT")
_OVER = (
    "COMPLETED",
    "CANCELLED",
    "FAILED",
    "TIMEOUT",
    "DEADLINE",
    "PREEMPTED",
    "NODE_FAIL",
    "BOOT_FAIL",
    "OUT_OF_MEMORY",
)
FORGOTTEN = "FORGOTTEN"  # Ours: neither the controller nor accounting knows the job any more.


class BatchJob(Struct, frozen=True):
    id: str
    state: str
    reason: str = ""
    restarts: int = 0
    starts: float | None = None  # expected, while it waits
    ends: float | None = None
    is_preempted: bool = False  # It may still run, for its partition's grace time.

    @property
    def is_waiting(self) -> bool:
        return self.state in _WAITING

    @property
    def is_over(self) -> bool:
        return self.state in (*_OVER, FORGOTTEN)


def log_path(run: StoredRun) -> Path:
    return run.folder / "slurm.log"


def _script_path(run: StoredRun) -> Path:
    return run.folder / "slurm.sh"


async def submit(run: StoredRun) -> str:
    """Returns the job's id. The user's options come last, so they win."""
    command = [sys.executable, "-m", "rankwatch.supervisor.batch_script", run.id]
    script = f"#!/bin/sh\nexport RANKWATCH_HOME={shlex.quote(str(settings.home()))}\ncd /\nexec {shlex.join(command)}\n"
    files.write_atomically(_script_path(run), os.fsencode(script), 0o600)
    output = str(log_path(run)).replace("%", "%%")
    ours = ["--parsable", "--requeue", f"--job-name={run.record.name}", f"--output={output}", "--open-mode=append"]
    folder = run.job.origin if os.path.isdir(run.job.origin) else os.path.expanduser("~")
    said = await _run("sbatch", *ours, *(run.job.slurm or ()), str(_script_path(run)), cwd=folder)
    if not (found := re.search(r"(?m)^(\d+)(;.*)?$", said)):
        raise RankwatchError(f"sbatch named no job: {printable(said.strip()[-300:])}")
    return found[1]


async def look_up(run: StoredRun, job_id: str) -> BatchJob:
    try:
        said = await _run("scontrol", "show", "job", job_id)
    except RankwatchError as error:
        if "Invalid job id" not in str(error):
            raise
        return BatchJob(job_id, await _accounted_state(job_id))
    if f"{run.id}/{_script_path(run).name}" not in said:  # Slurm has given the number to another job.
        return BatchJob(job_id, FORGOTTEN)
    # The first line has the job's name, which may hold anything.
    fields = dict(reversed(re.findall(r"\s(\w+)=(\S*)", said.partition("\n")[2])))
    starts, ends, preempted = (_time(fields.get(name, "")) for name in ("StartTime", "EndTime", "PreemptTime"))
    return BatchJob(
        job_id,
        fields["JobState"],
        printable(fields.get("Reason", "None")).removeprefix("None"),
        int(fields.get("Restarts", 0)),
        starts,
        ends,
        is_preempted=bool(preempted and starts and preempted >= starts),
    )


async def _accounted_state(job_id: str) -> str:
    try:
        said = await _run("sacct", "--allocations", "--noheader", "--parsable2", "--format=State", f"--jobs={job_id}")
    except RankwatchError:  # Many clusters keep no accounts.
        return FORGOTTEN
    return next((word for word in said.split()[:1] if word in _OVER), FORGOTTEN)


def _time(text: str) -> float | None:
    return float(text) if text.isdecimal() else None


async def requeue(job_id: str) -> None:
    await _run("scontrol", "requeue", job_id)


async def cancel(job_id: str) -> None:
    await _run("scancel", job_id)


def put_on_path() -> None:
    """A command that came over SSH may lack the PATH of a login shell, and our jobs and steps need Slurm's commands."""
    if not (sbatch := find_program("sbatch")):
        raise RankwatchError("Slurm's sbatch is not on this machine. Add --via with the cluster's login node.")
    if (folder := os.path.dirname(sbatch)) not in os.get_exec_path():
        os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), folder])


async def _run(*command: str, cwd: str = "/") -> str:
    def run() -> subprocess.CompletedProcess[str]:
        put_on_path()
        # A job that is submitted from inside another must not inherit that one's shape.
        is_nested = "SLURM_JOB_ID" in os.environ
        kept = {
            name: value
            for name, value in os.environ.items()
            if not (is_nested and name.startswith("SLURM_") and not name.startswith("SLURM_CONF"))
        }
        env = kept | {"SLURM_TIME_FORMAT": "%s"} if command[0] == "scontrol" else kept
        return subprocess.run(
            command, cwd=cwd, env=env, input="", capture_output=True, errors="replace", timeout=_ANSWER_S
        )

    try:
        done = await asyncio.to_thread(run)
    except (OSError, subprocess.TimeoutExpired) as error:
        why = error.strerror if isinstance(error, OSError) else f"no answer in {_ANSWER_S} s"
        raise RankwatchError(f"{command[0]} failed: {why}.") from None
    if done.returncode:
        said = " ".join((done.stderr or done.stdout).replace(f"{command[0]}: ", "").replace("error: ", "").split())
        raise RankwatchError(f"{command[0]} failed: {printable(said[-400:]).rstrip('.')}.")
    return done.stdout
