import re
from xml.etree import ElementTree

import pytest

from rankwatch.tui.screenshot import screen_svg, screen_text
from rankwatch.tui.theme import Look
from rankwatch.tui.widgets.bars import TabBar
from tests.tui.gallery import ChartsScreen, RunScreen
from tests.tui.snapshots import assert_snapshot, showing, until


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log").write_text("Epoch[3] Batch [20] Speed: 230 samples/sec\nlast line\n")
    return tmp_path / "log"


async def test_the_run_layout_at_each_size(log):
    async with showing(RunScreen(log)) as pilot:
        await until(pilot, "last line")
        await assert_snapshot(pilot, "gallery_run")
        for size in ((20, 6), (200, 60)):
            await pilot.resize_terminal(*size)
        await until(pilot, lambda: screen_text(pilot.app).count("\n") == 60 and "◇ snapshot" in screen_text(pilot.app))


async def test_the_charts():
    async with showing(ChartsScreen(), (120, 36)) as pilot:
        await assert_snapshot(pilot, "gallery_charts")


async def test_keys_are_in_the_help_the_palette_and_the_footer(log):
    screen = RunScreen(log)
    async with showing(screen) as pilot:
        await pilot.press("question_mark")
        await until(pilot, "light or dark")
        await assert_snapshot(pilot, "help")
        await pilot.press("escape", "k", "enter")
        assert not screen.killed
        await pilot.click(offset=(10, 23))
        await until(pilot, "Kill resnet-50?")
        await pilot.press("y", "ctrl+p", *"go to ev")
        await until(pilot, lambda: "go to Events" in (text := screen_text(pilot.app)) and "go to Logs" not in text)
        await pilot.press("enter")
        await until(pilot, lambda: screen.query_one(TabBar).active == 5)
        assert screen.killed


async def test_read_only_removes_actions_everywhere(log):
    screen = RunScreen(log)
    async with showing(screen, read_only=True) as pilot:
        await pilot.press("k")
        assert pilot.app.screen is screen
        assert "read-only" in screen_text(pilot.app) and "kill" not in screen_text(pilot.app)
        assert not [command for command in pilot.app.get_system_commands(screen) if "kill" in command.title]
        await pilot.press("question_mark")
        assert "kill" not in screen_text(pilot.app)


async def test_without_colour_the_palette_shows_its_edge_and_its_choice(log, monkeypatch):
    def is_bold(word):
        texts = ElementTree.fromstring(screen_svg(pilot.app)).iter()
        return any(node.text == word and node.get("font-weight") for node in texts)

    monkeypatch.setenv("NO_COLOR", "1")
    async with showing(RunScreen(log)) as pilot:
        await pilot.press("ctrl+p")
        await until(pilot, lambda: re.search("│ +go to Events", screen_text(pilot.app)) and is_bold("(6)"))
        await pilot.press("down")
        await until(pilot, lambda: is_bold("(5)") and not is_bold("(6)"))


async def test_ascii_without_colour(log, monkeypatch):
    monkeypatch.setenv("RANKWATCH_ASCII", "1")
    monkeypatch.setenv("NO_COLOR", "1")
    async with showing(RunScreen(log)) as pilot:
        await until(pilot, "last line")
        await assert_snapshot(pilot, "gallery_ascii")
        for screen in (ChartsScreen(), RunScreen(log, "naïve 名")):
            await pilot.app.push_screen(screen)
            await pilot.pause()
            assert screen_text(pilot.app).isascii()
            fills = {node.get("fill") for node in ElementTree.fromstring(screen_svg(pilot.app)).iter()}
            assert fills <= {None, Look().colours["text"], Look().colours["background"]}
