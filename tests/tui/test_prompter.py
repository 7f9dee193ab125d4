import asyncio

from textual.screen import Screen

from rankwatch.backends.transport import holding_the_terminal
from rankwatch.cli.prompter import TerminalPrompter
from rankwatch.tui.prompter import AppPrompter
from rankwatch.tui.screenshot import screen_text
from rankwatch.tui.widgets.text_pane import EmptyState
from tests.tui.snapshots import assert_dialog, showing, until


async def test_questions_come_one_at_a_time_and_a_password_is_hidden():
    async with showing(Screen()) as pilot:
        prompter = AppPrompter(pilot.app)
        asked = asyncio.gather(prompter.secret("Password for [/me]@n1: ", False), prompter.confirm("Trust SHA256:abc?"))
        await until(pilot, "Password for [/me]@n1:")
        await pilot.press(*"xyzzy")
        await assert_dialog(pilot, "password")
        assert "xyzzy" not in screen_text(pilot.app) and "SHA256" not in screen_text(pilot.app)
        await pilot.press("enter")
        await until(pilot, "Trust SHA256:abc?")
        await assert_dialog(pilot, "host_key")
        await pilot.press("enter")  # A stray enter trusts nothing.
        assert await asked == ["xyzzy", False]


async def test_another_threads_loop_may_ask():
    async with showing(Screen()) as pilot:
        asked = asyncio.create_task(asyncio.to_thread(asyncio.run, AppPrompter(pilot.app).confirm("Trust it?")))
        await until(pilot, "Trust it?")
        await pilot.press("y")
        assert await asked is True


async def test_a_login_that_ends_takes_its_question_along_and_a_closed_app_says_no():
    async with showing(Screen()) as pilot:
        prompter = AppPrompter(pilot.app)
        first = asyncio.create_task(prompter.secret("First code:", True))
        await until(pilot, "First code:")
        first.cancel()
        await until(pilot, lambda: "First code:" not in screen_text(pilot.app))
        second = asyncio.create_task(prompter.secret("Second code:", True))
        await until(pilot, "Second code:")
    assert (await second, await prompter.confirm("Trust it?")) == (None, False)


async def test_the_terminals_prompter_asks_in_the_app_while_that_is_open():
    async with showing(EmptyState("waiting")) as pilot:
        with holding_the_terminal(AppPrompter(pilot.app)):
            asking = asyncio.create_task(TerminalPrompter().secret("Password for n1:", echo=False))
            await until(pilot, "Password for n1:")
            await pilot.press("p", "w", "enter")
            assert await asking == "pw"
