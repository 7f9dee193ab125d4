"""A step in a Slurm allocation, for sites that forbid SSH to the nodes."""

import asyncio
import contextlib
import inspect
import os
import re
import subprocess

from rankwatch.backends.transport import HostError, Pipe, Transport
from rankwatch.backends.transports import pacing, srun_task
from rankwatch.backends.transports.process import ProcessPipe
from rankwatch.backends.transports.slurm_gpus import GpuRequest, gpu_requests
from rankwatch.hosts.host import Host
from rankwatch.text import printable

# The step shares the whole node with the user's own steps, and no MPI plugin or CPU mask gets into the job.
_STEP = ("--overlap", "--whole", "--nodes=1", "--ntasks=1", "--cpu-bind=none", "--mpi=none", "--job-name=rankwatch")
# srun takes these as options. They would label or redirect the pipe, or ask for more than one task.
_UNWANTED = re.compile(r"SLURM_(LABELIO|STD(IN|OUT|ERR)MODE|NTASKS_PER_\w+|EXCLUSIVE|EXACT|DISTRIBUTION)")
_ENDED = re.compile(re.escape(srun_task.ENDED) + rb"(\d{3})\Z")
_ENDED_SIZE = len(srun_task.ENDED) + 3


class SrunTransport(Transport):
    def __init__(self, job: str | None) -> None:
        self._job = job
        self._gate = pacing.Gate(pacing.LOGINS_AT_ONCE, patience=0.5)
        self._gpus: dict[str, GpuRequest] | None = None
        self._asking: asyncio.Task[None] | None = None

    def shell_command(self, host: Host) -> list[str]:
        return self._gpus_on(host).without_variables([*self._srun(host), "--pty", "bash"])

    async def open(self, host: Host, argv: list[str]) -> Pipe:
        task = ["python3", "-I", "-S", "-c", inspect.getsource(srun_task), *argv]
        if self._job and self._gpus is None:
            if not self._asking or self._asking.done():
                self._asking = asyncio.create_task(asyncio.to_thread(self._ask_for_gpus, self._job))
            await asyncio.shield(self._asking)
        unset = self._gpus_on(host).unset
        env = {name: value for name, value in os.environ.items() if not (_UNWANTED.fullmatch(name) or name in unset)}
        async with self._gate.slot():
            pipe = await _StepPipe.start(host, [*self._srun(host), "--quiet", "--unbuffered", *task], env)
            try:
                async with asyncio.timeout(pacing.SESSION_TIMEOUT):
                    if await pipe.skip_past(srun_task.STARTED):
                        return pipe
                raise self._explain(host, (await pipe.ending())[1])
            except BaseException as error:
                pipe.process.terminate()
                pipe.close()
                if isinstance(error, TimeoutError):
                    raise self._explain(host, pipe.errors or f"no step started in {pacing.SESSION_TIMEOUT} s") from None
                raise

    def _srun(self, host: Host) -> list[str]:
        if not self._job:
            raise HostError(host, "bad set-up", "srun needs an allocation. Run rankwatch inside salloc or sbatch.")
        return ["srun", f"--jobid={self._job}", *_STEP, *self._gpus_on(host).options, f"--nodelist={host.name}"]

    def _gpus_on(self, host: Host) -> GpuRequest:
        return (self._gpus or {}).get(host.name, GpuRequest())

    def _ask_for_gpus(self, job: str) -> None:
        """Once for all hosts. If Slurm does not answer, srun says why, and the next step asks again."""
        command, nothing = ["scontrol", "--details", "show", "job", job], subprocess.DEVNULL
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            shown = subprocess.check_output(command, stdin=nothing, stderr=nothing, timeout=pacing.SESSION_TIMEOUT)
            self._gpus = gpu_requests(os.fsdecode(shown), job)

    def _explain(self, host: Host, errors: str) -> HostError:
        if "python3: No such file" in errors:
            return HostError(host, "no python3", "nodes need Python 3.6 or later as `python3` on your PATH.")
        said = printable("; ".join(errors.splitlines()[:2])).rstrip(".") or "srun ended"
        return HostError(host, "unreachable", f"{said}. Does `squeue -j {self._job}` show it running on this host?")


class _StepPipe(ProcessPipe):
    """srun outlasts our command while a job goes on, so the task says when the command has ended.

    Closing leaves srun running too, since Slurm ends a step whose srun is killed.
    """

    _status: int | None = None
    _tail = b""

    @property
    def errors(self) -> str:
        return super().errors.removeprefix("srun: cluster configuration lacks support for cpu binding").strip()

    def on_output(self, data: bytes) -> None:
        self._tail = (self._tail + data[-_ENDED_SIZE:])[-_ENDED_SIZE:]
        ended = _ENDED.match(self._tail)
        super().on_output(data[:-_ENDED_SIZE] if ended else data)
        if ended:
            self._status = int(ended[1])
            self.on_output_end()
            self.on_input_end()

    async def ending(self) -> tuple[int | None, str]:
        _, errors = await super().ending()
        return self._status, errors
