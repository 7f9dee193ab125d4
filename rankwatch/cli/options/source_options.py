"""The options of the commands that take logs from anywhere: FILE, HOST:PATH or slurm:JOBID."""

import argparse

from rankwatch.api.log_files import LogFile, LogFiles
from rankwatch.cli import output
from rankwatch.cli.options.job_flags import add_transport_flag
from rankwatch.cli.progress import Progress
from rankwatch.cli.prompter import prompter_for


def add_source_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("logs on other hosts")
    group.add_argument(
        "-H", "--hosts", metavar="HOST", help="the login host that knows slurm:JOBID (default: this one)"
    )
    add_transport_flag(group)


def log_files(args: argparse.Namespace, progress: Progress, sources: list[str] | None = None) -> LogFiles:
    return LogFiles(
        sources or args.sources,
        prompter_for(progress),
        args.transport,
        args.hosts,
        args.profile,
        args.pattern,
        progress,
    )


async def read(
    logs: LogFiles,
    progress: Progress,
    only: frozenset[str] | None = None,
    explains: bool = False,
    spills: bool = False,
) -> list[LogFile]:
    with progress:
        files = await logs.read(only, explains, spills)
    for warning in logs.warnings:
        output.say(warning)
    return files
