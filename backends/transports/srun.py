"""A step in a Slurm allocation, for sites that forbid SSH to the nodes."""

from rankwatch.backends.transport import HostError, Pipe
from rankwatch.backends.transports.process import ProcessPipe
from rankwatch.hosts.host import Host


class SrunTransport:
    needed_a_person = False

    def __init__(self, job: str | None) -> None:
        self._job = job

    def shell_command(self, host: Host) -> list[str]:
        return [*self._srun(host), "--pty", "bash"]

    async def open(self, host: Host, argv: list[str]) -> Pipe:
        return await ProcessPipe.start(host, [*self._srun(host), "--unbuffered", *argv])

    async def close(self) -> None:
        """Nothing is shared."""

    def _srun(self, host: Host) -> list[str]:
        if not self._job:
            raise HostError(host, "bad set-up", "srun needs an allocation. Run rankwatch inside salloc or sbatch.")
        return ["srun", f"--jobid={self._job}", "--overlap", "--nodes=1", "--ntasks=1", f"--nodelist={host.name}"]
