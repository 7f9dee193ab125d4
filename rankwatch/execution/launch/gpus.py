"""Asking the hosts about their GPUs, before an attempt has a plan and once its hosts are prepared."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.link import NodeError
from rankwatch.backends.protocol.gpus import GpuSurvey, GpuUse
from rankwatch.errors import RankwatchError
from rankwatch.execution.launch import environment, gpu_choice
from rankwatch.hosts.host import Host
from rankwatch.job.job import Job
from rankwatch.job.plan import LaunchPlan, gpu_spec
from rankwatch.store.run import StoredRun
from rankwatch.text import size

FREED_WITHIN_S = 60
_ANSWER_S = 16
_ASK_AGAIN_S = 0.5


class GpuSearch:
    """Waits until an earlier attempt's memory is free, and then chooses for `--gpus`."""

    def __init__(self, run: StoredRun, fleet: Fleet, hosts: Sequence[Host], progress: Callable[[str], None]) -> None:
        self.warnings: list[tuple[str, str | None]] = []
        self._job, self._fleet, self._hosts, self._progress = run.job, fleet, hosts, progress
        self._run, self._has_waited = run, False
        self._spec = gpu_spec(run.job, run.record.launch)
        self._before: dict[str, dict[str, int]] = {}
        self._counts: list[int] = []
        for attempt in reversed(run.attempts()):
            if ready := attempt.ready():
                places = zip(attempt.plan.hosts, ready.places, strict=True)
                self._before |= {host.label: place.gpu_memory for host, place in places if place.gpu_memory}
                self._counts = list(map(len, attempt.plan.gpus))

    @property
    def is_needed(self) -> bool:
        return bool(self._spec or self._before)

    async def on_host(self, index: int) -> list[str]:
        host = self._hosts[index]
        if not (self._spec or host.label in self._before):
            return []
        survey = await self._once_freed(host)
        if not self._spec:
            return []
        given = environment.host_variables(self._job, host)
        survey = replace(survey, visible=given.get(gpu_choice.VISIBLE, survey.visible))
        if self._job.slurm_job and self._job.transport != "srun" and survey.visible is None:
            self.warnings.append((host.label, "SSH is not told which GPUs are the allocation's. Use --transport srun."))
        try:
            return gpu_choice.choose(self._spec, survey, self._counts[index] if index < len(self._counts) else None)
        except RankwatchError as error:
            raise NodeError(host, str(error)) from None

    async def _once_freed(self, host: Host) -> GpuSurvey:
        deadline = time.monotonic() + FREED_WITHIN_S
        while True:
            survey = await GpuUse(self._fleet, host).survey(_ANSWER_S)
            if not (held := gpu_choice.still_held(survey, self._before.get(host.label, {}))):
                return survey
            if (left_s := deadline - time.monotonic()) <= 0:
                self.warnings.append((host.label, f"{size(held)} of GPU memory was not freed in {FREED_WITHIN_S} s."))
                return survey
            if not self._has_waited:  # An automatic restart has nobody to show progress to.
                self._has_waited = True
                self._run.note("gpus", f"The restart waits up to {FREED_WITHIN_S} s for GPU memory on {host.label}.")
            self._progress(f"waiting for GPU memory to be freed: {size(held)} on {host.label}, {left_s:.0f} s at most")
            await asyncio.sleep(_ASK_AGAIN_S)


def warnings_of(job: Job, plan: LaunchPlan, index: int, survey: GpuSurvey) -> list[tuple[str, str | None]]:
    """`survey` is from just before the host's ranks start, with the variables that they will have."""
    host = plan.hosts[index].label
    if plan.gpus:
        unchecked = None if survey.gpus is not None else f"--gpus is not checked, since {survey.problem}."
        return [(host, unchecked or gpu_choice.in_use(replace(survey, visible=",".join(plan.gpus[index]))))]
    idle = None if job.workload else gpu_choice.left_idle(survey, plan.local_workers[index])
    return [(host, gpu_choice.in_use(survey)), (host, idle)]
