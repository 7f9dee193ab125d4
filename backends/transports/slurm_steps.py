"""A short visit to the nodes of someone's Slurm job, by steps that a login host starts."""

from rankwatch.backends.transport import Pipe, Transport
from rankwatch.backends.transports.slurm_gpus import GpuRequest, gpu_requests
from rankwatch.hosts.host import Host

_STEP = ("--overlap", "--nodes=1", "--ntasks=1", "--cpu-bind=none", "--mpi=none", "--job-name=rankwatch")


class StepsThroughLogin(Transport):
    """Whatever the command leaves running ends with its step. `inner` stays open afterwards."""

    def __init__(self, inner: Transport, login: Host, srun: str, job: str, shown: str) -> None:
        """`shown` is what `scontrol --details` says of the job."""
        self._gpus = gpu_requests(shown, job)
        self._inner, self._login = inner, login
        self._srun = [srun, f"--jobid={job}", *_STEP]

    @property
    def needed_a_person(self) -> bool:
        return self._inner.needed_a_person

    def shell_command(self, host: Host) -> list[str]:
        return self._inner.shell_command(self._login)

    async def open(self, host: Host, argv: list[str]) -> Pipe:
        gpus = self._gpus.get(host.name, GpuRequest())
        step = [*self._srun, *gpus.options, f"--nodelist={host.name}", "--quiet", "--unbuffered"]
        return await self._inner.open(self._login, gpus.without_variables([*step, *argv]))
