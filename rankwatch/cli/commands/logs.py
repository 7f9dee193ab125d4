"""Print a run's logs: all ranks in the order of arrival, or one rank's.

With --rank, into a file or a pipe, these are exactly the bytes that the process wrote. Otherwise control sequences
are removed.
"""

import argparse
import asyncio
import sys

from rankwatch.api.logs import LogStream
from rankwatch.api.run import AsyncRun
from rankwatch.cli import output
from rankwatch.cli.options.arguments import add_process_flags, add_run_argument
from rankwatch.cli.prompter import client_for
from rankwatch.typed_json import to_json

EXAMPLES = ["rankwatch logs last -f", "rankwatch logs resnet --rank 0 --attempt 1 > rank0.log"]

_PRINT_EVERY_S = 0.2


def configure(parser: argparse.ArgumentParser) -> None:
    add_run_argument(parser)
    add_process_flags(parser)
    parser.add_argument("--attempt", type=int, metavar="N", help="this attempt (default: the latest)")
    parser.add_argument("--follow", "-f", action="store_true", help="go on printing until the run ends")


def run(args: argparse.Namespace) -> int:
    async def main() -> int:
        async with client_for().run(args.run) as run:
            return await (_follow if args.follow and not args.json else _print_once)(run, args)

    return asyncio.run(main())


def _stream(run: AsyncRun, attempt: int | None, args: argparse.Namespace) -> LogStream:
    return run.logs.stream(attempt, args.rank, args.role, exact=args.rank is not None and not sys.stdout.isatty())


def _print(stream: LogStream, is_last: bool) -> None:
    sys.stdout.buffer.writelines(stream.read(is_last))
    sys.stdout.buffer.flush()


async def _print_once(run: AsyncRun, args: argparse.Namespace) -> int:
    stream, fetching = _stream(run, args.attempt, args), asyncio.create_task(run.logs.fetch())
    while not (await asyncio.wait([fetching], timeout=_PRINT_EVERY_S))[0]:
        if not args.json:  # A long backlog is printed as it comes.
            await asyncio.to_thread(_print, stream, False)
    hosts = fetching.result().hosts
    await run.close()
    if args.json:
        output.print_json({"logs": to_json(stream.whole_logs())})
    else:
        _print(stream, is_last=True)
    missing = [] if stream.attempt.is_complete() else [host.problem for host in hosts if host.problem]
    for problem in missing:
        output.say(f"The log may go on: {problem}")
    return int(bool(missing))


async def _follow(run: AsyncRun, args: argparse.Namespace) -> int:
    stream = _stream(run, args.attempt, args)
    async for status in run.logs.arrivals():
        number, is_last = stream.attempt.number, stream.has_ended or status.finished
        await asyncio.to_thread(_print, stream, is_last)  # A slow reader must not hold up the copying.
        if is_last and not args.attempt and status.attempt > number:
            output.say(f"--- attempt {number + 1} ---")
            stream = _stream(run, number + 1, args)
        elif is_last and (args.attempt or status.finished):
            break
    return 0
