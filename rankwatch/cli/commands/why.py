"""Say why a job stalled or failed: the suspects, the first failure, and the ranks' stacks, grouped.

Give a run, or log files (gzipped or not, here or as HOST:PATH, or - for standard input), or slurm:JOBID (with -H for
its login host), or a folder of PyTorch's flight-recorder dumps, or hosts and --match for a live job that something
else started.
"""

import argparse
import asyncio

from rankwatch.api import stale
from rankwatch.api.hosts import Connections
from rankwatch.api.log_files import LogFiles
from rankwatch.api.run import AsyncRun
from rankwatch.api.why import Passage, passages, verdict
from rankwatch.cli import output
from rankwatch.cli.options.arguments import run_among
from rankwatch.cli.options.host_options import add_host_options, hosts_from
from rankwatch.cli.options.job_flags import add_transport_flag
from rankwatch.cli.plain import run_text
from rankwatch.cli.prompter import prompter_for
from rankwatch.errors import InputError
from rankwatch.structs import replace
from rankwatch.typed_json import to_json

EXAMPLES = [
    "rankwatch why last",
    "rankwatch why slurm-4711.out",
    "rankwatch why slurm:4711 -H login1",
    "rankwatch why -H 'node[01-04]' --match train.py",
]

_SHOWN_ATTEMPTS = 5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="*", metavar="RUN|FILE|FOLDER|HOST:PATH|slurm:JOBID")
    parser.add_argument("--match", metavar="REGEX", help="the job with a command in which this is found")
    parser.add_argument("--job", metavar="ID", help="which job, if --match finds several")
    add_transport_flag(parser)
    add_host_options(parser)


def run(args: argparse.Namespace) -> int:
    if bool(args.sources) == bool(args.match):
        raise InputError("Give a run, log files, or --match: one of them. See `rankwatch why --help`.")
    if args.match:
        asyncio.run(_of_match(args))
    elif run := run_among(args.sources):
        asyncio.run(_of_run(run, args.json))
    else:
        asyncio.run(_of_logs(args))
    return 0


def _show(passages: list[Passage]) -> None:
    for heading, lines in passages:
        output.show("\n".join(["", heading, *(f"  {line}" for line in lines)]))


async def _of_run(run: AsyncRun, as_json: bool) -> None:
    async with run:
        why = await run.why()
    if as_json:
        output.print_json(why.to_json())
        return
    output.show("\n".join(filter(None, [run_text.summary(why), verdict(why), *why.warnings])))
    _show(passages(why.diagnosis) if why.diagnosis else [])
    if earlier := [f"{number}: {reason}" for number, reason in run.ends().items() if number < why.attempt]:
        _show([("Earlier attempts", earlier[-_SHOWN_ATTEMPTS:])])


async def _of_logs(args: argparse.Namespace) -> None:
    async with LogFiles(args.sources, prompter_for(), args.transport, args.hosts) as logs:
        diagnosis, job = await logs.why(), logs.job
    if args.json:
        output.print_json(to_json(diagnosis) | ({"slurm": job.to_json()} if job else {}))
    elif job:
        output.show(job.sentence())
        _show(passages(replace(diagnosis, suspects=()) if job.end else diagnosis))
    elif diagnosis.failure:
        _show(passages(replace(diagnosis, suspects=())))
    elif diagnosis.summary or diagnosis.suspects:
        _show(passages(diagnosis))
    else:
        output.show("No failure is recognised in the log. For a job that hangs, try `rankwatch why --match`.")
    if diagnosis.warnings and not args.json:
        _show([("Warnings", list(diagnosis.warnings))])


async def _of_match(args: argparse.Namespace) -> None:
    async with Connections(args.transport, prompter_for()) as connections:
        job, errors = await stale.find_job(connections, hosts_from(args), args.match, args.job)
        for error in errors:
            output.say(error)
        diagnosis = await stale.diagnose(connections, job)
    if job.run:
        output.say(f"This is run {job.run}. With its RANKWATCH_HOME, `rankwatch why {job.run}` says more.")
    if args.json:
        rows = [
            {"host": process.host.label} | {key: getattr(process, key) for key in ("role", "rank", "pid", "command")}
            for process in job.processes
        ]
        output.print_json({"job": job.id, "run": job.run, "processes": rows} | to_json(diagnosis))
    else:
        output.show(f"job {job.id}")
        _show(passages(diagnosis))
