"""A host's load, memory, disk and GPUs. None is unknown, and sizes are in bytes."""

from msgspec import Struct

from rankwatch.backends.protocol.gpus import Gpu
from rankwatch.backends.protocol.module import AgentModule, remote


class Readings(Struct, frozen=True):
    load: float | None
    cpus: int | None
    memory_total: int | None
    memory_used: int | None
    disk_free: int | None
    gpus: tuple[Gpu, ...] | None
    gpu_problem: str | None  # None also for a host that has no nvidia-smi


class Gauges(AgentModule):
    name = "vitals"

    @remote
    async def clock(self) -> float:
        """The host's wall time."""

    @remote
    async def read(self) -> Readings:
        """Waits at most a second each for the disk and the GPUs."""
