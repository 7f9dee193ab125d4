"""Which GPUs a job gets, and what to say of them."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from rankwatch.backends.protocol.gpus import Gpu, GpuSurvey
from rankwatch.errors import RankwatchError
from rankwatch.hosts.ranges import fold, fold_numbers
from rankwatch.job.plan import gpu_numbers
from rankwatch.text import plural, size

VISIBLE = "CUDA_VISIBLE_DEVICES"
_IDLE_BYTES = 1 << 30  # The driver, or a desktop, holds some memory of a GPU that nobody uses.
_SLACK_BYTES = 256 << 20
_MOST_WARNINGS = 4


class Device(NamedTuple):
    name: str  # As CUDA_VISIBLE_DEVICES has it.
    gpu: Gpu | None

    @property
    def key(self) -> str:
        """What names it in a claim. Its number may differ between allocations and containers."""
        return self.gpu.uuid if self.gpu and self.gpu.uuid else self.name

    @property
    def is_used(self) -> bool | None:
        if not self.gpu or (self.gpu.processes is None and self.gpu.memory_used is None):
            return None
        return bool(self.gpu.processes) or (self.gpu.memory_used or 0) > _IDLE_BYTES


def devices(survey: GpuSurvey) -> list[Device] | None:
    """Those that a job would see, in CUDA's order. None where that is not known."""
    gpus = survey.gpus
    if survey.visible is None:
        return None if gpus is None else [Device(str(gpu.index), gpu) for gpu in gpus]
    found = []
    for name in map(str.strip, survey.visible.split(",")):
        if not (name.isdecimal() or name.startswith(("GPU-", "MIG-"))):
            break  # As CUDA does, so that -1 and NoDevFiles hide them all.
        same = (gpu for gpu in gpus or () if name == str(gpu.index) or (gpu.uuid or "").startswith(name))
        found.append(Device(name, next(same, None)))
    return found


def choose(spec: str, survey: GpuSurvey, count: int | None = None, claimed: Collection[str] = ()) -> list[Device]:
    """`count` is how many the job needs here: a restart keeps its size. Other runs hold the keys in `claimed`."""
    seen = devices(survey)
    among = "" if survey.visible is None else f" ({VISIBLE} is {survey.visible!r})"
    if spec not in ("all", "free"):
        wanted = gpu_numbers(spec)
        if seen is not None and max(wanted) >= len(seen):
            raise RankwatchError(f"--gpus {spec}: it has {plural(len(seen), 'GPU')}{among}, counted from 0.")
        return [Device(str(number), None) if seen is None else seen[number] for number in wanted]
    if seen is None or (spec == "free" and survey.gpus is None):
        raise RankwatchError(f"--gpus {spec}: {survey.problem}. Give their numbers, or use --per-host.")
    chosen = [device for device in seen if spec == "all" or (device.is_used is False and device.key not in claimed)]
    if len(chosen) < (count or 1):
        have = plural(len(chosen), "free GPU" if spec == "free" else "GPU")
        need = f", and the job needs {count}" if count else ""
        remedy = "`rankwatch hosts check` shows the hosts" + (", and --wait waits for them." if spec == "free" else ".")
        raise RankwatchError(f"--gpus {spec}: it has {have}{among}{need}. {remedy}")
    return chosen[:count]


def in_use(survey: GpuSurvey) -> str | None:
    used = [device.gpu for device in devices(survey) or () if device.gpu and device.is_used]
    if not used:
        return None
    users = sorted({process.user for gpu in used for process in gpu.processes or () if process.user})
    memory = [gpu.memory_used for gpu in used if gpu.memory_used is not None]
    details = ", ".join([*([size(sum(memory))] if len(memory) == len(used) else []), *users[:3]])
    which = fold_numbers(gpu.index for gpu in used)
    subject = f"GPU {which} is" if len(used) == 1 else f"GPUs {which} are"
    return f"{subject} already in use{f' ({details})' if details else ''}. `--gpus free` takes only the others."


def left_idle(survey: GpuSurvey, workers: int) -> str | None:
    free = sum(device.is_used is not True for device in devices(survey) or ())
    if 2 * workers >= free:
        return None
    share = f"{plural(workers, 'worker')} for {free} GPUs"
    return f"{share}: most stay idle, unless a worker uses several. `--gpus all` starts one for each."


def folded(warnings: Sequence[tuple[str, str | None]]) -> list[str]:
    """Each host's warnings, with hosts that have the same on one line."""
    hosts: dict[str, list[str]] = {}
    for host, warning in warnings:
        if warning:
            hosts.setdefault(warning, []).append(host)
    lines = [f"{fold(names)}: {warning}" for warning, names in hosts.items()]
    if rest := [host for names in list(hosts.values())[_MOST_WARNINGS:] for host in names]:
        lines[_MOST_WARNINGS:] = [f"{fold(rest)}: GPUs are in use or left idle there too."]
    return lines


def unowned_memory(survey: GpuSurvey) -> dict[str, int]:
    """By GPU, the memory that no live process accounts for: the driver's own, and that of processes that have ended."""
    return {
        str(gpu.index): gpu.memory_used - sum(p.memory or 0 for p in gpu.processes or () if p.user)
        for gpu in survey.gpus or ()
        if gpu.memory_used is not None
    }


def still_held(survey: GpuSurvey, before: Mapping[str, int]) -> int:
    """How much more of that there is than before the job first started."""
    extra = (now - before[index] for index, now in unowned_memory(survey).items() if index in before)
    return sum(count for count in extra if count > _SLACK_BYTES)
