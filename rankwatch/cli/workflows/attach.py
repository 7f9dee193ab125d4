"""Staying with a sweep or with experiments, in the app or in plain lines, or leaving them to their supervisor."""

import argparse
import asyncio
import os
from collections.abc import Callable, Coroutine

from rankwatch.api.workflows import AsyncWorkflow
from rankwatch.cli import output
from rankwatch.cli.leaving import cancel_on_leaving
from rankwatch.job.job import in_batch_script


def add_watching_flags(parser: argparse.ArgumentParser, dry_run: str) -> None:
    group = parser.add_argument_group("watching")
    group.add_argument("--detach", "-d", action="store_true", help="return at once, and go on in the background")
    group.add_argument("--plain", action="store_true", help="print lines in place of the screen, and exit at the end")
    group.add_argument("--dry-run", action="store_true", help=dry_run)


def wants_screen(args: argparse.Namespace) -> bool:
    return output.is_interactive() and not (args.json or args.plain)


async def attach(
    workflow: AsyncWorkflow, args: argparse.Namespace, narrate: Callable[[], Coroutine[None, None, None]]
) -> tuple[list[str], int]:
    """`narrate` prints lines until the end. Returns what the user should know, and 128 + any signal, or else 0."""
    if args.detach:
        return await workflow.leave(log_in=True), 0
    if wants_screen(args):
        from rankwatch.tui.app import open_app
        from rankwatch.tui.screens.opening import screen_for

        return await open_app(screen=screen_for(workflow)), 0
    narrating = asyncio.create_task(narrate())
    signals = cancel_on_leaving(narrating)
    await asyncio.wait([narrating])
    problems = []
    if not narrating.cancelled():
        narrating.result()
    elif in_batch_script(os.environ):  # The allocation is ending, and the supervisor with it.
        problems = await workflow.stop()
    return problems + await workflow.leave(), 128 + signals[0] if signals else 0
