"""`watch` on logs that something else writes: the screen, plain lines, or one JSON document."""

import argparse
import asyncio
import os
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager

from rankwatch.api.followed import FollowedLogs, FollowedState, FollowedView, PipedInput, passages
from rankwatch.api.log_files import STANDARD_INPUT
from rankwatch.cli import output
from rankwatch.cli.leaving import cancel_on_leaving
from rankwatch.cli.options import source_options
from rankwatch.cli.plain import run_text
from rankwatch.cli.plain.ticker import Ticker
from rankwatch.cli.progress import Progress
from rankwatch.errors import InputError
from rankwatch.structs import replace


async def watch_logs(args: argparse.Namespace) -> int:
    with _taking_the_input(STANDARD_INPUT in args.sources) as piped:
        async with AsyncExitStack() as stack:
            with Progress() as progress:
                files = await stack.enter_async_context(source_options.log_files(args, progress))
                logs = await stack.enter_async_context(files.follow(args.stall_after, piped))
            if output.is_interactive() and not (args.json or args.plain or args.once):
                return await _on_screen(logs, args)
            return await _in_lines(logs, args, piped)


@contextmanager
def _taking_the_input(is_wanted: bool) -> Iterator[PipedInput | None]:
    if not is_wanted:
        yield None
        return
    if os.isatty(0):
        raise InputError("- is for a pipe, as in `python train.py 2>&1 | rankwatch watch -`. Or name a log file.")
    piped = PipedInput(0)
    if os.isatty(1):  # The screen reads its keys from standard input.
        os.dup2(os.open(os.ttyname(1), os.O_RDWR | os.O_NOCTTY), 0)
    try:
        yield piped
    finally:
        if farewell := piped.leave():
            output.say(farewell)


async def _on_screen(logs: FollowedLogs, args: argparse.Namespace) -> int:
    from rankwatch.tui.app import open_app
    from rankwatch.tui.screens.followed.screen import FollowedScreen

    for farewell in await open_app(read_only=args.read_only, screen=FollowedScreen(logs, args.dir, args.by)):
        output.say(farewell)
    return _status(view) if (view := logs.view()).finished else 0


async def _in_lines(logs: FollowedLogs, args: argparse.Namespace, piped: PipedInput | None) -> int:
    # A file never says that it has ended, so JSON is one look at it. A pipe is read to its end.
    is_one_look = not piped and (args.once or (args.json and logs.view().slurm is None))
    printing = asyncio.create_task(_print_progress(logs, is_one_look))
    interrupted = cancel_on_leaving(printing)
    await asyncio.wait([printing])
    if not printing.cancelled():
        printing.result()
    view = logs.view()
    if args.json:
        output.print_json(view.to_json())
    else:
        output.show("\n".join([f"{view.name}  {_line(view)}", *_details(view), *view.warnings]))
    return 128 + interrupted[0] if interrupted else _status(view)


def _status(view: FollowedView) -> int:
    return int(
        view.state in (FollowedState.FAILED, FollowedState.KILLED, FollowedState.TIMED_OUT, FollowedState.UNKNOWN)
    )


async def _print_progress(logs: FollowedLogs, is_one_look: bool) -> None:
    ticker, state = Ticker(at_once=False), ("", False)
    while True:
        view = await logs.next_view()
        if view.is_unreadable and view.warnings and not view.slurm:
            raise InputError(view.warnings[-1])
        if view.finished or (is_one_look and view.read is None):
            return
        is_news = view.read is None and state != (state := (view.state, bool(view.diagnosis)))
        ticker.figures(_line(view), _details(view) if is_news else None)
        ticker.warn(view.warnings)


def _line(view: FollowedView) -> str:
    if view.read is not None:
        return f"reading  {view.read:.0%}"
    label = view.leading.label if view.leading and len(view.files) > 1 else ""
    known = [run_text.figures(view.leading), run_text.progress(view.leading)] if view.leading else []
    return "  ".join(filter(None, [view.state, label, *known]))


def _details(view: FollowedView) -> list[str]:
    told = passages(replace(view.diagnosis, suspects=())) if view.diagnosis else []
    lines = [line for heading, body in told for line in (heading, *(f"  {text}" for text in body))]
    return list(filter(None, [view.reason, *lines]))
