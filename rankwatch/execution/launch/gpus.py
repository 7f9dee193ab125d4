"""Asking the hosts about their GPUs, before an attempt has a plan and once its hosts are prepared."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Sequence

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.link import NodeError
from rankwatch.backends.protocol.claims import Claim, Claims
from rankwatch.backends.protocol.gpus import GpuSurvey, GpuUse
from rankwatch.errors import RankwatchError
from rankwatch.execution.launch import claims, environment, gpu_choice
from rankwatch.hosts.host import Host
from rankwatch.job.job import Job
from rankwatch.job.plan import LaunchPlan, gpu_spec
from rankwatch.store.run import StoredRun
from rankwatch.structs import replace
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
        self._counts, self._attempt = counts_so_far(run), len(run.attempts()) + 1
        self._held: dict[int, tuple[str, ...]] = {}
        for attempt in reversed(run.attempts()):
            if ready := attempt.ready():
                places = zip(attempt.plan.hosts, ready.places, strict=True)
                self._before |= {host.label: place.gpu_memory for host, place in places if place.gpu_memory}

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
        if self._job.slurm_job and self._job.transport != "srun" and survey.visible is None:
            self.warnings.append((host.label, "SSH is not told which GPUs are the allocation's. Use --transport srun."))
        while True:  # Another launch may claim something between our look and our claim.
            found = await claims.claims_on(self._fleet, host)
            others = [claim for claim in found if claim.run != self._run.id]
            try:
                chosen = self._choose(self._spec, index, survey, found)
            except RankwatchError as error:
                raise NodeError(host, str(error)) from None
            self._held[index] = tuple(device.key for device in chosen)
            if await Claims(self._fleet, host).take(self.claim_on(index), index, claims.holders(others)):
                self.warnings.append((host.label, claims.shared_with(chosen, others)))
                return [device.name for device in chosen]

    def _choose(self, spec: str, index: int, survey: GpuSurvey, found: Sequence[Claim]) -> list[gpu_choice.Device]:
        devices, count = gpu_choice.devices(survey) or [], self._counts[index] if index < len(self._counts) else None
        held = [claim for claim in found if not claim.is_waiting]
        ours = {key for claim in held if claim.run == self._run.id for key in claim.gpus or ()}
        if spec == "free" and self._job.wait and ours:  # Its turn was for these. Those ahead of it may want the rest.
            with contextlib.suppress(RankwatchError):
                return gpu_choice.choose(spec, survey, count or len(ours), {one.key for one in devices} - ours)
        others = [claim for claim in held if claim.run != self._run.id]
        claimed = {device.key for device in devices if any(claims.covers(claim, device) for claim in others)}
        return gpu_choice.choose(spec, survey, count, claimed)

    def claim_on(self, index: int) -> Claim:
        """Without --gpus, a run that waited has the whole host, and any other only says that it is there."""
        gpus = self._held.get(index, None if self._job.wait else ())
        return Claim(self._run.id, self._attempt, gpus, self._run.record.created)

    async def _once_freed(self, host: Host) -> GpuSurvey:
        deadline = time.monotonic() + FREED_WITHIN_S
        while True:
            survey = await survey_for(self._job, self._fleet, host)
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


def counts_so_far(run: StoredRun) -> list[int]:
    """How many GPUs the run had on each host when it first started."""
    return next((list(map(len, attempt.plan.gpus)) for attempt in run.attempts() if attempt.ready()), [])


async def survey_for(job: Job, fleet: Fleet, host: Host) -> GpuSurvey:
    """The GPUs as the job would see them."""
    survey = await GpuUse(fleet, host).survey(_ANSWER_S)
    return replace(survey, visible=environment.host_variables(job, host).get(gpu_choice.VISIBLE, survey.visible))


def warnings_of(job: Job, plan: LaunchPlan, index: int, survey: GpuSurvey) -> list[tuple[str, str | None]]:
    """`survey` is from just before the host's ranks start, with the variables that they will have."""
    host = plan.hosts[index].label
    if plan.gpus:
        unchecked = None if survey.gpus is not None else f"--gpus is not checked, since {survey.problem}."
        return [(host, unchecked or gpu_choice.in_use(replace(survey, visible=",".join(plan.gpus[index]))))]
    idle = None if job.workload else gpu_choice.left_idle(survey, plan.local_workers[index])
    return [(host, gpu_choice.in_use(survey)), (host, idle)]
