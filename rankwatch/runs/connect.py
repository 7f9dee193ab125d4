"""Reaching a job's hosts the way it was launched."""

import os

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.transport import Prompter, holding_the_terminal
from rankwatch.backends.transports import make_transport
from rankwatch.runs.jobs.job import Job

__all__ = ["Fleet", "Prompter", "fleet_for", "holding_the_terminal"]


def fleet_for(job: Job, prompter: Prompter | None = None) -> Fleet:
    config = os.environ.get("RANKWATCH_SSH_CONFIG") or job.ssh_config
    return Fleet(make_transport(job.transport, config, prompter, job.slurm_job))
