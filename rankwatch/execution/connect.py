"""Reaching hosts: a job's the way it was launched, and others as the user says now."""

import os

from rankwatch import settings
from rankwatch.backends.fleet import Fleet
from rankwatch.backends.transport import Prompter
from rankwatch.backends.transports.choose import make_transport
from rankwatch.job.job import Job


def fleet_for(job: Job, prompter: Prompter | None = None) -> Fleet:
    """Another ssh config may give the job's host names to other machines, so it serves only if the job's is gone."""
    config = job.ssh_config
    if not os.path.exists(config or os.path.expanduser("~/.ssh/config")):
        config = settings.ssh_config() or config
    return Fleet(make_transport(job.transport, config, prompter, job.slurm_job))


def fleet_over(transport: str, prompter: Prompter | None = None) -> Fleet:
    return Fleet(make_transport(transport, settings.ssh_config(), prompter))
