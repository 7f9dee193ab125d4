"""A batch job that Slurm runs, as `slurm:JOBID`: its state, its output files, and who holds it up."""

import glob
import posixpath
import re

from msgspec import Struct

from rankwatch.backends.fleet import Fleet, ask_each
from rankwatch.backends.protocol.slurm import Slurm
from rankwatch.backends.protocol.stale import Stale
from rankwatch.backends.transports.slurm_steps import StepsThroughLogin
from rankwatch.errors import InputError, RankwatchError
from rankwatch.external.following.sources import Location
from rankwatch.external.stale import diagnosis
from rankwatch.external.stale.jobs import StaleJob, group_jobs
from rankwatch.hosts.host import Host
from rankwatch.hosts.parse import parse_spec
from rankwatch.store.diagnosis import Diagnosis
from rankwatch.store.state import RunState
from rankwatch.structs import replace

_ENDS = {"COMPLETED": RunState.SUCCEEDED, "CANCELLED": RunState.KILLED}
_ENDS |= dict.fromkeys(("TIMEOUT", "DEADLINE"), RunState.TIMED_OUT)
_ENDS |= dict.fromkeys(("FAILED", "NODE_FAIL", "BOOT_FAIL", "OUT_OF_MEMORY", "PREEMPTED"), RunState.FAILED)
_WHOLE_LINES = ("JobName", "WorkDir", "StdOut", "StdErr")


class SlurmJob(Struct, frozen=True):
    login: Host
    id: str  # as the user gave it, which may be an array's 12_3
    fields: dict[str, str]  # by scontrol's names
    srun: str
    shown: str = ""  # all that scontrol said

    @property
    def state(self) -> str:
        return self.fields["JobState"]

    @property
    def end(self) -> RunState | None:
        """None while it waits or runs."""
        return _ENDS.get(self.state)

    @property
    def has_started(self) -> bool:
        return self.state not in ("PENDING", "CONFIGURING", "REQUEUED")

    @property
    def is_running(self) -> bool:
        return self.has_started and not self.end

    def sentence(self) -> str:
        status, _, signal = self.fields.get("ExitCode", "0:0").partition(":")
        how = f", by signal {signal}" if signal != "0" else f", with exit status {status}" if status != "0" else ""
        reason = self.fields.get("Reason", "None")
        why = f" ({reason})" if not self.has_started and reason != "None" else ""
        return f"Slurm says that job {self.id} is {self.state}{why}{how if self.end else ''}."

    def outputs(self) -> list[Location]:
        cwd = self.fields["WorkDir"]
        paths = dict.fromkeys(self.fields.get(name, "/dev/null") for name in ("StdOut", "StdErr"))
        return [
            Location(self.login, self._glob(posixpath.join(cwd, path)), cwd) for path in paths if path != "/dev/null"
        ]

    def _glob(self, path: str) -> str:
        """scontrol fills in only some of the % patterns of a file's name."""
        names = {"j": "JobId", "J": "JobId", "A": "ArrayJobId", "a": "ArrayTaskId", "x": "JobName"}

        def fill(found: re.Match[str]) -> str:
            value = "%" if found[2] == "%" else self.fields.get(names.get(found[2], ""))
            return (
                "*" if value is None else glob.escape(value.zfill(int(found[1] or 0)) if value.isdecimal() else value)
            )

        return re.sub(r"%(\d?\d?)([%AaJjNnstux])", fill, glob.escape(path))

    def to_json(self) -> dict[str, str | None]:
        named = {"name": "JobName", "nodes": "NodeList", "exit_code": "ExitCode"}
        return {"id": self.id, "state": self.state} | {key: self.fields.get(name) for key, name in named.items()}


async def find_job(fleet: Fleet, login: Host, job_id: str) -> SlurmJob:
    slurm = Slurm(fleet, login, wait_s=90)
    shown = await slurm.show(job_id)
    records = [_fields(record) for record in re.split(r"(?m)^(?=JobId=)", shown.said) if record.startswith("JobId=")]
    if len(records) > 1:
        raise InputError(f"Job {job_id} has several parts. Name one, as in slurm:{job_id}_1 for an array's task.")
    if records:
        return SlurmJob(login, job_id, records[0], shown.srun, shown.said)
    if "Invalid job id" not in shown.said:
        raise RankwatchError(f"Slurm on {login.label} cannot be asked: {shown.said.strip()[-300:]}")
    if kept := await slurm.account(job_id):
        # Accounting does not say where the output went, so sbatch's default is tried.
        known = {"JobId": kept["JobIDRaw"], "JobState": kept["State"].split()[0], "StdOut": f"slurm-{job_id}.out"}
        return SlurmJob(login, job_id, kept | known, shown.srun)
    raise InputError(f"Slurm on {login.label} knows no job {job_id}. For an old one, give its output file.")


def _fields(record: str) -> dict[str, str]:
    fields = dict(reversed(re.findall(r"(?:^|\s)(\w+)=(\S*)", record)))
    for name in _WHOLE_LINES:
        if found := re.search(rf"(?m)^(?:JobId=.*?)? +{name}=(.*)$", record):
            fields[name] = found[1]
    return fields


async def diagnose(fleet: Fleet, job: SlurmJob) -> Diagnosis:
    """Look at a running job's processes, from a short step on each of its nodes."""
    nodes, number = parse_spec(job.fields["NodeList"], "Slurm's node list"), job.fields["JobId"]
    async with Fleet(StepsThroughLogin(fleet.transport, job.login, job.srun, number, job.shown)) as steps:
        censuses, failed = await ask_each(nodes, lambda node: Stale(steps, node).of_slurm_job(number))
        found, errors = group_jobs(censuses, ""), list(failed.values())
        if not found:
            summary = f"its nodes cannot be asked: {errors[0]}" if errors else "none of your processes is on its nodes"
            return Diagnosis(summary=summary)
        verdict = await diagnosis.diagnose(steps, max(found, key=_weight))
    return replace(verdict, summary="; ".join(filter(None, [verdict.summary, *errors[:3]])))


def _weight(job: StaleJob) -> tuple[int, int]:
    """Beside the training, a batch script may run srun, tee or a monitor."""
    workers = sum(process.role == "worker" for process in job.processes)
    return workers, sum(process.rss for process in job.processes)
