"""Print a run's logs: all ranks in the order of arrival, or one rank's.

With --rank, into a file or a pipe, these are exactly the bytes that the process wrote. Otherwise control sequences
are removed.
"""

import argparse
import asyncio
import sys

from rankwatch.cli import output
from rankwatch.cli.options.arguments import add_process_flags, add_run_argument
from rankwatch.cli.prompter import prompter_for
from rankwatch.metrics.logs.log_stream import LogStream
from rankwatch.store.attempt import Attempt
from rankwatch.store.run import StoredRun, find_run
from rankwatch.store.status import RunStatus
from rankwatch.supervisor.handle import Power, RunHandle
from rankwatch.supervisor.refresh import refresh

EXAMPLES = ["rankwatch logs last -f", "rankwatch logs resnet --rank 0 --attempt 1 > rank0.log"]

_PRINT_EVERY_S = 0.2


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    add_process_flags(parser)
    parser.add_argument("--attempt", type=int, metavar="N", help="this attempt (default: the latest)")
    parser.add_argument("--follow", "-f", action="store_true", help="go on printing until the run ends")


def run(args: argparse.Namespace) -> int:
    run = find_run(args.run)
    stream = _stream(run.attempt(args.attempt), args)
    if args.follow and not args.json:
        asyncio.run(_follow(run, stream, args))
        return 0
    view = asyncio.run(_fetch(run, None if args.json else stream))
    if args.json:
        output.print_json({"logs": stream.documents()})
    else:
        _print(stream, is_last=True)
    missing = [] if stream.attempt.is_complete() else [host.problem for host in view.hosts if host.problem]
    for problem in missing:
        output.say(f"The log may go on: {problem}")
    return int(bool(missing))


def _stream(attempt: Attempt, args: argparse.Namespace) -> LogStream:
    process = None if args.rank is None else attempt.plan.find(args.rank, args.role)
    return LogStream(attempt, process, exact=process is not None and not sys.stdout.isatty())


def _print(stream: LogStream, is_last: bool) -> None:
    sys.stdout.buffer.writelines(stream.read(is_last))
    sys.stdout.buffer.flush()


async def _fetch(run: StoredRun, stream: LogStream | None) -> RunStatus:
    """Bring the stored logs up to date. A long backlog is printed as it comes."""
    fetching = asyncio.create_task(refresh(run, prompter=prompter_for(), patience_s=3600, logs_only=True))
    while not (await asyncio.wait([fetching], timeout=_PRINT_EVERY_S))[0]:
        if stream:
            await asyncio.to_thread(_print, stream, False)
    return fetching.result()


async def _follow(run: StoredRun, stream: LogStream, args: argparse.Namespace) -> None:
    async with RunHandle(run, Power.TIDY, prompter=prompter_for()) as handle:
        while True:
            view = await handle.next_view()
            number = stream.attempt.number
            is_last = stream.attempt.settlement() is not None or view.finished
            # A reader that is slow must not hold up the controller.
            await asyncio.to_thread(_print, stream, is_last)
            if is_last and not args.attempt and view.attempt > number:
                output.say(f"--- attempt {number + 1} ---")
                stream = _stream(run.attempt(number + 1), args)
            elif is_last and (args.attempt or view.finished):
                return
