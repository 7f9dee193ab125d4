import asyncio
import re
import threading

from textual.containers import Vertical
from textual.widgets import ContentSwitcher

from rankwatch.metrics.logs.log_text import FileText
from rankwatch.tui.dialogs import working
from rankwatch.tui.dialogs.confirm import Choice
from rankwatch.tui.dialogs.form import Field, FieldError, Form
from rankwatch.tui.dialogs.prompt import Prompt
from rankwatch.tui.keys import live_keys
from rankwatch.tui.screens.base import BaseScreen
from rankwatch.tui.screenshot import screen_text
from rankwatch.tui.widgets.bars import ProgressLine
from rankwatch.tui.widgets.grid import Grid
from rankwatch.tui.widgets.log_view import LogView
from rankwatch.tui.widgets.table import Column, Table
from tests.tui.gallery import COLUMNS, ranks
from tests.tui.snapshots import assert_dialog, showing, until


async def test_a_table_sorts_filters_marks_and_keeps_its_cursor_on_the_item():
    table, rows = Table(COLUMNS, key=lambda r: r.rank, search=lambda r: r.host, multi=True), ranks(8)
    async with showing(table) as pilot:
        table.show(rows)
        await pilot.press("down", "space")
        table.show(rows[::-1])
        assert (table.current.rank, [row.rank for row in table.marked]) == (2, [0])
        await pilot.press("o", "o", "O")
        assert [row.speed for row in table.rows] == [230, 230, 228, 227, 226, 225, 224, None]
        await pilot.click(table, offset=(4, 0))
        await pilot.press("slash", "n", "4", "enter")
        assert ([row.rank for row in table.rows], table.marked) == ([6, 7], [])
        await pilot.press("escape")
        assert len(table.rows) == 8


async def test_an_empty_table_offers_no_keys_for_rows():
    table = Table(COLUMNS, key=lambda r: r.rank, search=lambda r: r.host, multi=True)
    for_rows = {"mark", "sort", "search"}
    async with showing(table) as pilot:
        for rows, offered in (([], set()), (ranks(8), for_rows), ([], set())):
            table.show(rows)
            assert {key.binding.description for key in live_keys(pilot.app.screen)} & for_rows == offered
        await pilot.press("slash")
        assert not table.typing


async def test_a_wait_shows_its_steps_and_is_stopped_once(monkeypatch):
    monkeypatch.setattr(working, "duration", lambda _: "3s")
    stops = []
    async with showing(dialog := working.Working("Launching train", stop=lambda: stops.append(1))) as pilot:
        for step in ("reaching 2 hosts", "copying 1 of 9 files", "copying 5 of 9 files"):
            dialog.tell(step)
        await pilot.press("escape", "escape")
        await assert_dialog(pilot, "working")
    assert stops == [1]


async def test_a_question_clears_good_news_away_but_not_a_failure():
    async with showing(Table(COLUMNS, key=id)) as pilot:
        for words, severity in (("It was copied.", "information"), ("The disk is full.", "error")):
            pilot.app.notify(words, severity=severity, timeout=600)
            await until(pilot, words)
        await pilot.app.push_screen(Prompt("Fetch", "Into which folder?"))
        await until(pilot, lambda: pilot.app.screen.query("Toast"))
        assert [toast.render().plain for toast in pilot.app.screen.query("Toast")] == ["The disk is full."]


async def test_no_worker_of_a_closing_screen_sees_its_widgets_taken_apart():
    table, seen = Table(COLUMNS, key=id), set()

    class Busy(BaseScreen):
        def compose_body(self):
            yield Vertical(table)

    async def look():
        while True:
            seen.add(table.is_attached)
            await asyncio.sleep(0)

    async with showing(Table(COLUMNS, key=id)) as pilot:
        await pilot.app.push_screen(screen := Busy())
        for node in (screen, table.parent):
            node.run_worker(look())
        await pilot.app.pop_screen()
    assert seen == {True}


async def test_a_table_formats_only_what_is_seen_and_can_stay_on_the_worst():
    formatted = set()
    table = Table([Column("n", lambda n: formatted.add(n) or f"row {n}", 9)], key=int, stay_on_top=True)
    async with showing(table) as pilot:
        table.show(range(4096))
        table.show(range(4095, -1, -1))
        await until(pilot, "▸row 4095")
        assert len(formatted) < 50


async def test_a_grid_shows_one_failure_among_more_ranks_than_cells():
    grid = Grid()
    async with showing(grid) as pilot:
        grid.show(["running"] * 4090 + ["failed"] + ["running"] * 5)
        await until(pilot, "●✗●")
        await pilot.press("end", "left")
        await until(pilot, "rank 4090 failed")
        assert "✗ 1 failed  ● 4,095 running" in screen_text(pilot.app)


async def test_a_log_follows_pauses_searches_and_is_read_off_the_screens_thread(tmp_path):
    path, threads = tmp_path / "log", set()
    path.write_text("".join(f"line {n}.\n" for n in range(500)))

    class Watched(FileText):
        def revision(self):
            threads.add(threading.current_thread())
            return super().revision()

    async with showing(LogView(Watched(path))) as pilot:
        await until(pilot, "line 499.")
        with path.open("a") as file:
            file.write("fresh\n")
        await until(pilot, "fresh")
        await pilot.press("pageup")
        await until(pilot, "paused")
        await pilot.press("slash", *"77.", "enter")
        await until(pilot, "▸line 477.")
        await pilot.press("n")
        await until(pilot, "▸line 377.")
        await pilot.press("home")
        await until(pilot, " line 0.")
        path.write_text("anew\n")
        await until(pilot, "anew")
    assert threads and threading.main_thread() not in threads


async def test_a_log_on_a_hidden_tab_is_read_only_once_shown(tmp_path):
    (tmp_path / "log").write_text("hello\n")
    view = LogView(FileText(tmp_path / "log"), id="log")
    tabs = ContentSwitcher(Grid(id="grid"), view, initial="grid")
    async with showing(tabs) as pilot:
        assert view.page is None
        tabs.current = "log"
        await until(pilot, "hello")


async def answer(pilot, dialog, *keys):
    answers = []
    await pilot.app.push_screen(dialog, answers.append)
    await pilot.press(*keys)
    await until(pilot, lambda: answers)
    return answers[0]


async def test_dialogs_give_their_answers():
    progress = ProgressLine()
    async with showing(progress) as pilot:
        progress.show("fetch", 0.5, "3s left")
        await until(pilot, "50%  3s left")
        choices = [("l", "leave it running"), ("k", "kill it")]
        assert await answer(pilot, Choice("Leave?", "", choices), "k") == "k"
        assert await answer(pilot, Choice("Leave?", "", choices), "enter") is None
        assert await answer(pilot, Prompt("Fetch", "To:", "a"), "q", "?", "enter") == "aq?"


async def test_a_long_notice_has_its_whole_frame():
    async with showing(ProgressLine()) as pilot:
        pilot.app.notice(
            "Sweep s865f52 goes on, while this machine is awake. `rankwatch scale --resume s865f52` returns to it, "
            "and `rankwatch scale --stop s865f52` ends it."
        )
        await until(pilot, lambda: re.search(r"it\. +│\n +╰─+╯", screen_text(pilot.app)))


async def test_a_form_keeps_what_was_typed_when_it_is_refused():
    def build(values):
        if values["hosts"] != "n1":
            raise FieldError("hosts", "No such host [/x].")
        return values

    form = Form("New run", [Field("hosts", "hosts"), Field("trace", "trace", "switch")], build)
    answers = []
    async with showing(ProgressLine()) as pilot:
        await pilot.app.push_screen(form, answers.append)
        await pilot.press("n", "down", "space", "enter")
        await until(pilot, "No such host [/x].")
        assert [row.name for row in form.query(".-current, .-wrong")] == ["hosts"]
        await pilot.press("1", "enter")
        await until(pilot, lambda: answers)
    assert answers == [{"hosts": "n1", "trace": True}]


async def test_only_a_log_line_that_loses_words_ends_in_an_ellipsis(tmp_path):
    (tmp_path / "log").write_text(f"padded{' ' * 100}\ngapped{' ' * 300}end\n")
    async with showing(LogView(FileText(tmp_path / "log"))) as pilot:
        await until(pilot, "gapped")
        assert [line.endswith("…") for line in screen_text(pilot.app).splitlines()[:2]] == [False, True]
