"""Why one rank takes longer than a typical one."""

from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct

from rankwatch.backends.protocol.time_use import HostSample, OtherProcess, RankSample
from rankwatch.diagnosis.slow.places import Doing, Place, Places
from rankwatch.text import size

_EXPLAINS = 0.5  # of the excess, for a cause to be named
_LONGER_INPUTS = 1.15
_LITTLE_MEMORY, _MANY_FAULTS = 0.1, 20  # the share that is free, and page faults a second that went to the disk
_SLOW_CLOCK = 0.85
_BUSY_PCT = 5
_MOST_STRETCH = 50  # times as long in one place, for want of a CPU


class Cause(StrEnum):
    CODE = "code"
    LOADER = "loader"
    DISK = "disk"
    GC = "gc"
    CPU = "cpu"
    MEMORY = "memory"
    GPU = "gpu"
    INPUTS = "inputs"


class Sampled(Struct, frozen=True):
    sample: RankSample
    host_name: str
    host: HostSample
    places: Places

    def share(self, seconds: float) -> float:
        return seconds / (self.sample.whole.seconds or 1)


def excesses(slow: Sampled, typical: Sampled, pace_ratio: float = 1) -> dict[Place, float]:
    """By place, the largest first: the share of its time that it spends there beyond the typical rank."""
    found = {
        place: share - typical.places.shares.get(place, 0) * pace_ratio
        for place, share in slow.places.shares.items()
        if place.doing in (Doing.WORK, Doing.LOADING)
    }
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def explain(slow: Sampled, typical: Sampled, excess: float, pace_ratio: float) -> tuple[Cause, str]:
    """The machine comes first, since a rank that is short of it is slow wherever it happens to be."""
    own, usual, least = slow.sample, typical.sample, _EXPLAINS * excess

    def beyond(seconds: float, usual_seconds: float) -> float:
        return slow.share(seconds) - typical.share(usual_seconds) * pace_ratio

    # More work means more time in line too. Only a longer line for the same work is the host's doing.
    crowding = usual.whole.queued_s / usual.whole.cpu_s if usual.whole.cpu_s else 0
    queued = beyond(own.whole.queued_s, usual.whole.queued_s)
    if min(queued, _queued_beyond(slow, crowding), _stretched(slow, typical, _MOST_STRETCH)) >= least:
        return Cause.CPU, short_of_cpu(slow)
    if (words := short_of_memory(slow)) and own.major_faults > 2 * usual.major_faults:
        return Cause.MEMORY, words
    if beyond(own.gc_s, usual.gc_s) >= least:
        return Cause.GC, f"garbage collection, for {slow.share(own.gc_s):.0%} of its time"
    # A crowded host adds a stand in line to each wait for the disk.
    if beyond(own.disk_s, usual.disk_s) >= max(least / 2, _EXPLAINS * (excess - max(0, queued))):
        return Cause.DISK, f"the disk, which it waits for {slow.share(own.disk_s):.0%} of its time"
    if slow.places.share_of(Doing.LOADING) - typical.places.share_of(Doing.LOADING) * pace_ratio >= least:
        return _longer_inputs(slow, typical, excess) or (Cause.LOADER, "its data loader")
    return _longer_inputs(slow, typical, excess) or slow_gpu(slow, [typical]) or (Cause.CODE, "its own code")


def _queued_beyond(slow: Sampled, crowding: float) -> float:
    return slow.share(slow.sample.whole.queued_s - crowding * slow.sample.whole.cpu_s)


def _stretched(slow: Sampled, typical: Sampled, times: float) -> float:
    """The excess that is a typical rank's own work, taking up to so many times as long."""
    extras = ((place, extra) for place, extra in excesses(slow, typical).items() if extra > 0)
    return sum(min(extra, typical.places.shares.get(place, 0) * (times - 1)) for place, extra in extras)


def _longer_inputs(slow: Sampled, typical: Sampled, excess: float) -> tuple[Cause, str] | None:
    """They excuse up to the square of their length."""
    if not slow.sample.input_size or not typical.sample.input_size:
        return None
    ratio = slow.sample.input_size / typical.sample.input_size
    if ratio < _LONGER_INPUTS or _stretched(slow, typical, ratio**2) < _EXPLAINS * excess:
        return None
    return Cause.INPUTS, f"longer inputs, {ratio:.1f} times the size of a typical rank's"


def _named(process: OtherProcess) -> str:
    return f"`{process.name}` (pid {process.pid}{f', {process.user}' if process.user else ''})"


def short_of_cpu(rank: Sampled) -> str:
    cpus = set(rank.sample.cpus)
    rivals = [other for other in rank.host.others if other.cpu_pct >= _BUSY_PCT and cpus & set(other.cpus)]
    words = f"{rank.host_name} is short of CPU"
    if not rivals:
        return f"{words}, and no other job is seen to use it"
    by_name: dict[tuple[str, str | None], list[OtherProcess]] = {}
    for other in sorted(rivals, key=lambda other: -other.cpu_pct):
        by_name.setdefault((other.name, other.user), []).append(other)
    # A process that may run anywhere takes only a part of its time from this rank's CPUs.
    alike = max(
        by_name.values(),
        key=lambda group: sum(other.cpu_pct * len(cpus & set(other.cpus)) / len(other.cpus) for other in group),
    )
    who = f"{_named(alike[0])} and {len(alike) - 1} more like it use" if alike[1:] else f"{_named(alike[0])} uses"
    return f"{words}: {who} {sum(other.cpu_pct for other in alike)}% of a core"


def short_of_memory(rank: Sampled) -> str:
    host = rank.host
    if not host.memory_total or host.memory_available is None:
        return ""
    if (
        host.memory_available > _LITTLE_MEMORY * host.memory_total
        or rank.share(rank.sample.major_faults) < _MANY_FAULTS
    ):
        return ""
    words = f"{rank.host_name} is short of memory, with {size(host.memory_available)} free"
    largest = max(host.others, key=lambda other: other.rss, default=None)
    is_large = largest and largest.rss > _LITTLE_MEMORY * host.memory_total
    return f"{words}: {_named(largest)} holds {size(largest.rss)}" if largest and is_large else words


def slow_gpu(rank: Sampled, others: Sequence[Sampled]) -> tuple[Cause, str] | None:
    """Busy GPUs often run at their power limit. It counts only where the clock is well below its peers'."""
    gpu = rank.sample.gpu
    if not (gpu and gpu.throttled_by and gpu.clock_mhz):
        return None
    peers = (other.sample.gpu for other in others)
    clocks = sorted(peer.clock_mhz for peer in peers if peer and peer.name == gpu.name and peer.clock_mhz)
    if not clocks or gpu.clock_mhz > _SLOW_CLOCK * (usual := clocks[len(clocks) // 2]):
        return None
    words = f"GPU {gpu.index} is throttled by {gpu.throttled_by}, to {gpu.clock_mhz:,} MHz from the others' {usual:,}"
    return Cause.GPU, words


def shared_gpu(rank: Sampled) -> str:
    gpu = rank.sample.gpu
    return f"GPU {gpu.index} is shared with {_named(gpu.others[0])}" if gpu and gpu.others else ""
