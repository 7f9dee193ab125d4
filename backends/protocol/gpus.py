"""What nvidia-smi says of a host's GPUs. None is unknown."""

from msgspec import Struct

from rankwatch.backends.protocol.module import AgentModule, remote


class GpuProcess(Struct, frozen=True):
    pid: int
    user: str | None
    mine: bool | None
    memory: int | None


class Gpu(Struct, frozen=True):
    index: int
    uuid: str | None
    name: str | None
    use_pct: int | None
    memory_used: int | None
    memory_total: int | None
    temperature: int | None
    processes: tuple[GpuProcess, ...] | None


class GpuSurvey(Struct, frozen=True):
    gpus: tuple[Gpu, ...] | None
    problem: str | None  # why there are none
    age_s: float | None = None
    visible: str | None = None  # CUDA_VISIBLE_DEVICES, where it is set


class GpuUse(AgentModule):
    name = "gpu_use"

    @remote
    async def survey(self, seconds: float = 3) -> GpuSurvey:
        """A new reading if it comes in that time; else the last."""
