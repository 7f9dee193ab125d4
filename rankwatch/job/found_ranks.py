"""An attempt's plan, once its workers have turned out to start ranks of their own."""

from collections import Counter
from collections.abc import Mapping

from msgspec import Struct

from rankwatch.job.plan import MAX_PROCESSES, LaunchPlan, Process, Role
from rankwatch.structs import replace


class FoundRank(Struct, frozen=True):
    launcher: int  # the rank of the worker that it descends from, or is
    slot: int  # its place under that worker, which a rank that is started again takes over
    rank: int
    world_size: int


def with_found(plan: LaunchPlan, found: Mapping[str, FoundRank]) -> LaunchPlan:
    """`plan` is as launched. `found` is by key, in the order of their finding."""
    if not found:
        return plan
    ranks = _by_own_number(plan, found) or _in_order(plan, found)
    workers, counts = [], Counter[int]()
    for rank, (key, parent) in enumerate(ranks):
        workers.append(Process(Role.WORKER, rank, parent.host, counts[parent.host], key, is_found=key != parent.key))
        counts[parent.host] += 1
    keys = {worker.key for worker in workers}
    others = [process for process in plan.processes if process.key not in keys]
    launchers = [
        process._replace(role=Role.SCHEDULER, rank=number, own_key=process.key, is_launcher=True)
        for number, process in enumerate(others)
    ]
    logs = dict.fromkeys([*(process.key for process in plan.processes), *found])
    return replace(plan, processes=workers + launchers, log_keys=list(logs))


def _by_own_number(plan: LaunchPlan, found: Mapping[str, FoundRank]) -> list[tuple[str, Process]] | None:
    """Each rank's key and the worker that it came from. None unless they can all be of one job across the hosts."""
    started, size = plan.workers, max(rank.world_size for rank in found.values())
    known = {rank.rank: (key, started[rank.launcher]) for key, rank in found.items()}
    if len(known) < len(found) or not len(started) <= size <= MAX_PROCESSES:
        return None
    launchers = {rank.launcher for rank in found.values()}

    def unseen(rank: int) -> tuple[str, Process]:
        parent = started[rank * len(started) // size]  # Launchers share out ranks evenly, and in order.
        is_itself = size == len(started) and parent.rank not in launchers
        return parent.key if is_itself else f"unseen-{rank}", parent

    return [known.get(rank) or unseen(rank) for rank in range(size)]


def _in_order(plan: LaunchPlan, found: Mapping[str, FoundRank]) -> list[tuple[str, Process]]:
    """Workers that each run a job of their own have ranks with the same numbers, so these are counted through."""
    keys: dict[int, list[str]] = {}
    for key, rank in sorted(found.items(), key=lambda item: item[1].slot):
        keys.setdefault(rank.launcher, []).append(key)
    return [(key, worker) for worker in plan.workers for key in keys.get(worker.rank, [worker.key])]
