"""Asking Slurm about a job."""

from msgspec import Struct

from rankwatch.backends.protocol.module import AgentModule, remote


class ShownJob(Struct, frozen=True):
    said: str  # scontrol's output and errors
    srun: str  # the program's path


class Slurm(AgentModule):
    name = "slurm"

    @remote
    async def show(self, job: str) -> ShownJob:
        """What the controller knows."""

    @remote
    async def account(self, job: str) -> dict[str, str] | None:
        """What accounting remembers of a job that the controller has forgotten, by sacct's names."""
