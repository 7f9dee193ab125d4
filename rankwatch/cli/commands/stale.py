"""Find leftover processes, grouped into jobs, and end them.

Lists what ended runs have left behind. With --match, lists your jobs that have such a command, whatever started
them, with their launchers. A live run is never listed. Nothing is ended without --kill.
"""

import argparse
import asyncio
from collections.abc import Sequence

from rankwatch import text
from rankwatch.api.hosts import Connections
from rankwatch.api.stale import GRACE_S, Ending, StaleJob, StaleProcess, end, extent, survey
from rankwatch.cli import output
from rankwatch.cli.options.arguments import seconds
from rankwatch.cli.options.host_options import add_host_options, hosts_from
from rankwatch.cli.options.job_flags import add_transport_flag
from rankwatch.cli.prompter import prompter_for
from rankwatch.errors import InputError
from rankwatch.hosts.host import Host
from rankwatch.hosts.ranges import fold
from rankwatch.typed_json import Document

EXAMPLES = [
    "rankwatch stale -H 'node[01-16]'",
    "rankwatch stale -H @lab --kill",
    "rankwatch stale -H @lab --match train.py",
    "rankwatch stale -H @lab --match train.py --job 3fa9c1 --kill --yes",
]
_COMMAND_WIDTH = 100


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--match", metavar="REGEX", help="jobs with a command in which this is found")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--job", action="append", metavar="ID", help="only this job of the list; may repeat")
    which.add_argument("--all", action="store_true", help="let --kill end every job that --match finds")
    parser.add_argument("--kill", action="store_true", help="end the listed processes, and confirm it")
    parser.add_argument("--yes", "-y", action="store_true", help="do not ask first")
    parser.add_argument("--grace", type=seconds, default=GRACE_S, metavar="S", help="from TERM to KILL (default 5)")
    add_transport_flag(parser)
    add_host_options(parser)


def run(args: argparse.Namespace) -> int:
    hosts = hosts_from(args)
    # The question is asked between two turns of the loop, so that Ctrl-C ends it at once.
    with asyncio.Runner() as runner:
        connections = Connections(args.transport, prompter_for())
        try:
            return _list_and_end(args, hosts, connections, runner)
        finally:
            runner.run(connections.close())


def _list_and_end(args: argparse.Namespace, hosts: list[Host], connections: Connections, runner: asyncio.Runner) -> int:
    found = runner.run(survey(connections, hosts, args.match))
    for error in found.errors.values():
        output.say(error)
    jobs = list({found.job(name): None for name in args.job} if args.job else found.jobs)
    if not args.json:
        _show(jobs)
    if not jobs and (asked := fold(host.label for host in hosts if host not in found.errors)):
        hint = " For jobs that rankwatch did not start, add --match REGEX."
        if args.match:
            hint = " Live runs of rankwatch are not listed."
        output.say(f"Nothing {'matches' if args.match else 'is left over'} on {asked}.{hint}")
    ending = None
    if args.kill and jobs and _confirm(args, jobs):
        ending = runner.run(end(connections, _processes(jobs), args.grace))
        _report(ending, jobs)
    if args.json:
        output.print_json(_document(jobs, found.errors, ending))
    left_undone = args.kill and jobs and not (ending and ending.confirmed)
    return 1 if found.errors or left_undone else 0


def _processes(jobs: Sequence[StaleJob]) -> list[StaleProcess]:
    return [process for job in jobs for process in job.processes]


def _extent(jobs: Sequence[StaleJob]) -> str:
    return extent(_processes(jobs))


def _confirm(args: argparse.Namespace, jobs: list[StaleJob]) -> bool:
    names = ", ".join(job.id for job in jobs)
    if args.match and len(jobs) > 1 and not (args.job or args.all):
        raise InputError(f"--match covers {len(jobs)} jobs ({names}). Say which with --job ID, or add --all.")
    return output.confirm(f"End {_extent(jobs)} ({'job' if len(jobs) == 1 else 'jobs'} {names})?", args.yes)


def _show(jobs: list[StaleJob]) -> None:
    for job in jobs:
        output.show(f"job {job.id}: {_extent([job])}; {text.printable(job.reason)}")
        output.show_table(("HOST", "PID", "ROLE", "STATE", "AGE", "CPU", "MEM", "COMMAND"), map(_row, job.processes))
        output.show()


def _row(process: StaleProcess) -> tuple[object, ...]:
    cpu = None if process.cpu_pct is None else f"{process.cpu_pct:.0f}%"
    command = process.command if len(process.command) <= _COMMAND_WIDTH else process.command[:_COMMAND_WIDTH] + "..."
    figures = text.duration(process.age_s), cpu, text.size(process.rss)
    return process.host.label, process.pid, process.title, process.state, *figures, "  " * process.depth + command


def _report(ending: Ending, jobs: list[StaleJob]) -> None:
    if ending.confirmed:
        output.say(f"Ended {_extent(jobs)}. All are gone.")
    for left in ending.survivors:
        output.say(f"{left.host}: pid {left.pid} survived SIGKILL (state {left.state}): {left.command}")
    for error in ending.errors.values():
        output.say(f"Not confirmed: {error}")


def _document(jobs: list[StaleJob], errors: dict[Host, str], ending: Ending | None) -> Document:
    keys = ("pid", "parent", "command", "role", "rank", "state", "age_s", "cpu_pct", "rss")
    processes = [
        {"host": process.host.label, "job": job.id, "run": job.run, "reason": job.reason}
        | {key: getattr(process, key) for key in keys}
        for job in jobs
        for process in job.processes
    ]
    errors = errors | (ending.errors if ending else {})
    document = {"processes": processes, "errors": [{"host": host.label, "error": errors[host]} for host in errors]}
    if not ending:
        return document
    survivors = [{"host": left.host, "pid": left.pid, "state": left.state} for left in ending.survivors]
    return {**document, "ended": ending.confirmed, "survivors": survivors}
