"""`watch` on logs that something else writes: the screen, plain lines, or one JSON document."""

import argparse
import asyncio
import signal
import time

from rankwatch.cli import output
from rankwatch.cli.options import source_options
from rankwatch.errors import InputError
from rankwatch.profiles.catalog import log_formats
from rankwatch.runs.actions.why import passages
from rankwatch.runs.following.follower import Follower, check_sources
from rankwatch.runs.following.view import FileView, FollowedView, view_of
from rankwatch.text import number

_FIRST_LINES_S, _RAREST_LINE_S = 2, 60


async def watch_logs(args: argparse.Namespace) -> int:
    formats = log_formats(args.profile, args.pattern)
    async with source_options.fleet_from(args) as fleet:
        sources, job = await source_options.resolve(fleet, args)
        if job is None:
            await check_sources(fleet, sources)
        async with Follower(fleet, sources, formats, args.stall_after, job) as follower:
            # A file never says that it has ended, so JSON is one look at it.
            is_one_look = args.once or (args.json and job is None)
            if output.is_interactive() and not (args.json or args.plain or args.once):
                from rankwatch.tui.app import open_app
                from rankwatch.tui.screens.followed.screen import FollowedScreen

                screen = FollowedScreen(follower, args.dir, args.by)
                for farewell in await open_app(read_only=args.read_only, screen=screen):
                    output.say(farewell)
                return _status(view_of(follower)) if follower.is_finished else 0
            interrupted = await _until_interrupted(asyncio.create_task(_print_progress(follower, is_one_look)))
            view = view_of(follower)
    if args.json:
        output.print_json(view.to_json())
    else:
        output.show("\n".join([f"{view.name}  {_line(view)}", *_details(view)]))
    return 128 + interrupted if interrupted else _status(view)


def _status(view: FollowedView) -> int:
    return int(view.state in ("failed", "killed", "timed-out", "unknown"))


async def _until_interrupted(task: asyncio.Task[None]) -> int:
    """Returns the signal's number, or 0."""
    caught = [0]

    def leave(signal_number: int) -> None:
        caught.append(signal_number)
        task.cancel()

    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(each) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(each, leave, each)
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()
    return caught[-1]


async def _print_progress(follower: Follower, is_one_look: bool) -> None:
    """Changes as they happen, and a line of figures: often at first, then once a minute."""
    began = line_at = time.monotonic()
    line, state, warned = "", ("", False), list[str]()
    while True:
        await follower.changed()
        view, now = view_of(follower), time.monotonic()
        if follower.is_warm and not view.files and not follower.job and any(follower.skipped.values()):
            raise InputError(view.warnings[-1])
        if view.finished or (is_one_look and follower.is_warm):
            return
        is_news = follower.is_warm and state != (state := (view.state, bool(view.diagnosis)))
        pause = min(_RAREST_LINE_S, max(_FIRST_LINES_S, (now - began) / 10))
        if is_news or now - line_at >= (pause if _line(view) != line else _RAREST_LINE_S):
            line, line_at = _line(view), now
            _say("\n".join([line, *(_details(view)[: -len(view.warnings) or None] if is_news else ())]))
        for warning in (warning for warning in view.warnings if warning not in warned):
            _say(warning)
        warned = view.warnings


def _line(view: FollowedView) -> str:
    if view.read is not None:
        return f"reading  {view.read:.0%}"
    label = view.leading.label if view.leading and len(view.files) > 1 else ""
    return "  ".join(filter(None, [view.state, label, *(_figures(view.leading) if view.leading else ())]))


def _figures(file: FileView) -> list[str]:
    known = [
        ("step ", file.step, ""),
        ("", file.speed, f" {file.speed_unit or 'a second'}"),
        ("loss ", file.loss, ""),
        ("test loss ", file.test_loss, ""),
    ]
    return [f"{before}{number(value)}{after}" for before, value, after in known if value is not None]


def _details(view: FollowedView) -> list[str]:
    told = passages(view.diagnosis | {"suspects": []}) if view.diagnosis else []
    lines = [line for heading, body in told for line in (heading, *(f"  {each}" for each in body))]
    return list(filter(None, [view.reason, *lines, *view.warnings]))


def _say(text: str) -> None:
    output.say(f"{time.strftime('%H:%M:%S')}  {text}")
