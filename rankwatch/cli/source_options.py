"""The options of the commands that take logs from anywhere: FILE, HOST:PATH or slurm:JOBID."""

import argparse
import os

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.transports import make_transport
from rankwatch.cli import output
from rankwatch.cli.prompter import prompter_for
from rankwatch.profiles.catalog import log_formats
from rankwatch.runs.log_files import LogFile
from rankwatch.runs.sources import Source, parse_sources, read_sources


def add_source_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--transport", choices=("asyncssh", "ssh"), default="asyncssh", help="how to reach the host of HOST:PATH"
    )


def fleet_from(args: argparse.Namespace) -> Fleet:
    return Fleet(make_transport(args.transport, os.environ.get("RANKWATCH_SSH_CONFIG"), prompter_for()))


async def read(
    fleet: Fleet, args: argparse.Namespace, only: frozenset[str] | None = None
) -> list[tuple[Source, LogFile]]:
    formats = log_formats(args.profile, args.pattern)
    files = await read_sources(fleet, parse_sources(args.sources), formats, only)
    for warning in (*(file.warning for _, file in files if file.warning), *formats.complaints):
        output.say(warning)
    return files
