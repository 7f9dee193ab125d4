"""Reaching hosts: a job's the way it was launched, and others as the user says now."""

import asyncio
import os

from rankwatch import settings
from rankwatch.backends.fleet import Fleet
from rankwatch.backends.link import Link
from rankwatch.backends.transport import Prompter
from rankwatch.backends.transports.choose import make_transport
from rankwatch.backends.transports.local import LocalTransport
from rankwatch.execution import slurm
from rankwatch.hosts.host import LOCALHOST, Host
from rankwatch.job.job import Job
from rankwatch.store.queue import Allocation
from rankwatch.store.run import StoredRun


def fleet_for(job: Job, prompter: Prompter | None = None) -> Fleet:
    """Another ssh config may give the job's host names to other machines, so it serves only if the job's is gone."""
    config = job.ssh_config
    if not os.path.exists(config or os.path.expanduser("~/.ssh/config")):
        config = settings.ssh_config() or config
    return Fleet(make_transport(job.transport, config, prompter, job.slurm_job))


def fleet_of(run: StoredRun, prompter: Prompter | None = None) -> Fleet:
    return fleet_for(run.job, prompter) if run.job.slurm is None else _AllocationFleet(run)


class _AllocationFleet(Fleet):
    """srun reaches the nodes that the run has now. For any other, this machine reads the disk that they share."""

    def __init__(self, run: StoredRun) -> None:
        super().__init__(LocalTransport())
        self._run = run
        self._allocation: Allocation | None = None

    async def link(self, host: Host) -> Link:
        allocation = self._run.allocation() if self._run.has_nodes() else None
        if allocation != self._allocation:
            self._allocation = allocation
            self.transport = make_transport("srun", slurm_job=allocation.job) if allocation else LocalTransport()
            await self.close()
            if allocation:
                await asyncio.to_thread(slurm.put_on_path)
        is_ours = allocation and any(host.label == node.label for node in allocation.hosts)
        return await super().link(host if is_ours else Host(LOCALHOST))


def fleet_over(transport: str, prompter: Prompter | None = None) -> Fleet:
    return Fleet(make_transport(transport, settings.ssh_config(), prompter))
