"""The options of the commands that take logs from anywhere: FILE, HOST:PATH or slurm:JOBID."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING

from rankwatch.backends.fleet import Fleet
from rankwatch.cli import output
from rankwatch.cli.options.job_flags import add_transport_flag
from rankwatch.cli.progress import Progress
from rankwatch.cli.prompter import prompter_for
from rankwatch.errors import InputError
from rankwatch.execution.connect import fleet_over
from rankwatch.external.following.sources import HERE, Source, job_id_among, parse_sources, read_sources
from rankwatch.hosts.ranges import fold
from rankwatch.hosts.resolve import resolve as resolve_hosts
from rankwatch.metrics.log_files import LogFile
from rankwatch.metrics.parsing.catalog import log_formats

if TYPE_CHECKING:
    from rankwatch.external.following.slurm_jobs import SlurmJob


def add_source_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("logs on other hosts")
    group.add_argument(
        "-H", "--hosts", metavar="HOST", help="the login host that knows slurm:JOBID (default: this one)"
    )
    add_transport_flag(group)


def fleet_from(args: argparse.Namespace, progress: Progress | None = None) -> Fleet:
    return fleet_over(args.transport, prompter_for(progress))


async def resolve(
    fleet: Fleet, args: argparse.Namespace, progress: Callable[[str], None] = lambda _: None
) -> tuple[list[Source], "SlurmJob | None"]:
    """The files that `args.sources` stand for, and the batch job if they name one."""
    if (job_id := job_id_among(args.sources)) is None:
        if args.hosts is not None:
            raise InputError("-H names the login host of slurm:JOBID. For a file on another host, give HOST:PATH.")
        sources = parse_sources(args.sources)
        if remote := fold(source.host.label for source in sources if not source.host.is_local):
            progress(f"connecting to {remote}")
        return sources, None
    from rankwatch.external.following.slurm_jobs import find_job

    login, *others = [HERE] if args.hosts is None else resolve_hosts(args.hosts, None, {})
    if others:
        raise InputError(f"Give -H one login host, not {args.hosts}: Slurm knows the job's nodes.")
    progress(f"asking Slurm on {login.label}")
    job = await find_job(fleet, login, job_id)
    return job.sources(), job


async def read(
    fleet: Fleet, args: argparse.Namespace, progress: Progress, only: frozenset[str] | None = None
) -> list[tuple[Source, LogFile]]:
    formats = log_formats(args.profile, args.pattern)
    with progress:
        files = await read_sources(fleet, (await resolve(fleet, args, progress))[0], formats, only)
    for warning in (*(file.warning for _, file in files if file.warning), *formats.complaints):
        output.say(warning)
    return files
