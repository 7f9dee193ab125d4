"""Who holds up a job that records no collectives: the odd one out, never one that waits for it."""

from rankwatch.diagnosis.evidence import Blame, Process, grouped
from rankwatch.diagnosis.whereabouts import Load, load_of, place, signs

_SPINNING_GPU_PCT, _IDLE_GPU_PCT = 80, 5


def odd_one_out(processes: list[Process], workers: list[Process]) -> Blame:
    return _idle_gpus(workers) or _elsewhere(workers) or _left_early(processes, workers) or _unlike_the_rest(workers)


def spins_on_gpu(worker: Process) -> bool:
    """NCCL's waiters do, and each stands at whatever line next needed a result."""
    return worker.runs and (worker.seen.gpu_pct or 0) >= _SPINNING_GPU_PCT


def _idle_gpus(workers: list[Process]) -> Blame:
    """A rank that is held up on its host gives its GPU nothing to do."""
    if not any(map(spins_on_gpu, workers)):
        return []
    idle = [worker for worker in workers if worker.seen.gpu_pct is not None and worker.seen.gpu_pct <= _IDLE_GPU_PCT]
    return [
        (worker, f"in {place(worker)}{signs(worker)}")
        for worker in idle
        if worker.runs and not worker.waits and not worker.finished
    ]


def _elsewhere(workers: list[Process]) -> Blame:
    """The few that are in their own code while the rest wait."""
    placed = [worker for worker in workers if worker.runs and worker.stack.frames and not worker.finished]
    groups = list(grouped((worker for worker in placed if not worker.waits), lambda worker: worker.stack.key).values())
    waiting = sum(worker.waits or worker.finished for worker in workers)
    if groups and len(groups[0]) > max(1, waiting, *map(len, groups[1:2])):
        # A wait in native code, such as loss.item(), shows only as a line at which most ranks stand.
        waiting += len(groups.pop(0))
    odd = [worker for group in reversed(groups) for worker in group]
    idle = [worker for worker in odd if load_of(worker) not in (Load.BUSY, None)]
    if idle and 2 * sum(worker.is_busy for worker in workers) > len(workers):
        odd, waiting = idle, len(workers) - len(idle)  # The busy ones spin in NCCL, at lines of their own.
    if len(odd) > waiting:
        return []
    return [(worker, f"in {place(worker)}{signs(worker)}") for worker in odd]


def _left_early(processes: list[Process], workers: list[Process]) -> Blame:
    left = [process for process in processes if process.finished]
    staying = [worker for worker in workers if not worker.finished]
    few = sum(process.seen.role == "worker" for process in left) <= len(staying)
    if not staying or not (few or all(worker.waits for worker in staying)):
        return []
    return [
        (process, "its program has ended" if process.runs else "exited with code 0 before the others")
        for process in left
    ]


def _unlike_the_rest(workers: list[Process]) -> Blame:
    """With no stacks to tell them apart, by what the system shows. Under NCCL it is the waiters that are busy."""
    open_to_doubt = [worker for worker in workers if worker.runs and not worker.waits and not worker.finished]
    if len(open_to_doubt) == 1 < len(workers) and all(
        worker.waits or worker.finished or worker in open_to_doubt for worker in workers
    ):
        return [(worker, f"the only rank that is not seen to wait{signs(worker)}") for worker in open_to_doubt]
    groups = grouped((worker for worker in workers if worker.runs and load_of(worker)), lambda worker: load_of(worker))
    total = sum(map(len, groups.values()))
    doubted = set(open_to_doubt)
    for load in (Load.IN_KERNEL, Load.ASLEEP, Load.BUSY, Load.IDLE):
        group = groups.get(load, [])
        # One busy and one idle could each be waiting for the other. Nobody waits for a peer by sleeping.
        room = total - len(group) - (1 if load in (Load.BUSY, Load.IDLE) else 0)
        if len(group) <= room and (odd := [worker for worker in group if worker in doubted]):
            usual = next(name for name in groups if name != load)
            return [(worker, f"unlike the ranks that are {usual}{signs(worker)}") for worker in odd]
    steps = grouped((worker for worker in workers if worker.seen.has_printed), lambda worker: worker.seen.step)
    if len(steps) == 2 and None not in steps:
        (usual_step, most), (step, few) = steps.items()
        if len(few) == 1 < len(most) and few[0] in doubted and (step or 0) < (usual_step or 0):
            return [(few[0], f"at step {step:,}, behind the others at {usual_step:,}")]
    return []
