"""Driving a screen in a test, and comparing its text with a stored file. UPDATE_SNAPSHOTS=1 rewrites the files."""

import asyncio
import os
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from textual.screen import Screen

from rankwatch.tui.base_app import BaseApp
from rankwatch.tui.screenshot import screen_text

_FOLDER = Path(__file__).with_name("stored")


@asynccontextmanager
async def showing(subject, size=(80, 24), read_only=False):
    """A pilot for an app that shows this screen, or this one widget."""
    app = BaseApp(read_only)
    async with app.run_test(size=size, notifications=True) as pilot:
        if isinstance(subject, Screen):
            await app.push_screen(subject)
        else:
            await app.mount(subject)
            subject.focus()
        await pilot.pause()
        yield pilot


@asynccontextmanager
async def using(app, size=(80, 24)):
    """A pilot for a RankwatchApp. Afterwards `app.farewells` has what it would print."""
    try:
        async with app.run_test(size=size, notifications=True) as pilot:
            await pilot.pause()
            yield pilot
    finally:
        app.farewells = await app.wind_up()


async def until(pilot, condition):
    """Wait until a function returns true, or until the screen shows a text."""
    holds = condition if callable(condition) else lambda: condition in screen_text(pilot.app)
    deadline = asyncio.get_running_loop().time() + 30
    while not holds():
        assert asyncio.get_running_loop().time() < deadline, f"never saw {condition!r}:\n{screen_text(pilot.app)}"
        await pilot.pause(0.02)


async def assert_snapshot(pilot, name, text_of=screen_text):
    """Panels that a worker fills may be drawn a moment after the rest, so this waits for the stored text."""
    path = _FOLDER / f"{name}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        await pilot.pause(0.5)
        _FOLDER.mkdir(exist_ok=True)
        path.write_text(text_of(pilot.app), "utf-8")
    assert path.exists(), f"no {path.name} yet; run with UPDATE_SNAPSHOTS=1 and read it"
    stored = path.read_text("utf-8")
    with suppress(AssertionError):
        await until(pilot, lambda: text_of(pilot.app) == stored)
    assert text_of(pilot.app) == stored, "if the change is meant, run with UPDATE_SNAPSHOTS=1"


async def assert_dialog(pilot, name, run_id="abc2345"):
    """The dialog alone, so that the screen behind it may be live. A real run's id is stored as a made-up one."""
    await until(pilot, lambda: pilot.app.screen.query("Dialog > Vertical") and _dialog_text(pilot.app))
    await assert_snapshot(pilot, f"dialog_{name}", lambda app: _dialog_text(app).replace(run_id, "abc2345"))


def _dialog_text(app):
    box = app.screen.query_one("Dialog > Vertical").region
    return "".join(line[box.x : box.right] + "\n" for line in screen_text(app).splitlines()[box.y : box.bottom])
