"""The list of runs on made-up views, and the whole app on real runs."""

import asyncio
import re
import shlex
import sys

import pytest

from rankwatch.api.client import AsyncClient
from rankwatch.store.run import all_runs, find_run
from rankwatch.store.status import publish
from rankwatch.tui.app import RankwatchApp
from rankwatch.tui.dialogs.form import FieldError
from rankwatch.tui.screens.runs.launch import job_fields, job_from
from rankwatch.tui.screenshot import screen_text
from tests.lab.jobs import PRELUDE, Job
from tests.tui.made_runs import NOON, running, stalled, stored_run, train
from tests.tui.snapshots import assert_dialog, assert_snapshot, until, using


@pytest.fixture
def real(rankwatch, monkeypatch, tmp_path):
    """The app in this process works as the fixture's command line does, which ends whatever it starts."""
    for name, value in rankwatch.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    return rankwatch


def fill(form, **values):
    for name, value in values.items():
        next(row for row in form.query(".field") if row.name == name).query_one("LineInput").value = value


async def test_an_empty_list_says_what_to_do_and_the_form_keeps_what_was_typed():
    async with using(RankwatchApp()) as pilot:
        await until(pilot, "Press d for a one-minute demo")
        await assert_snapshot(pilot, "runs_none")
        await pilot.click(offset=(30, 1))
        await until(pilot, "No sweep or benchmark yet")
        await pilot.press("escape", "escape", "ctrl+p")
        await until(pilot, "launch the demo")
        await assert_snapshot(pilot, "palette")
        await pilot.press("escape", "d")
        await assert_dialog(pilot, "demo")
        await pilot.press("escape", "n")
        await until(pilot, "New run")
        await until(pilot, lambda: all(line.startswith("  ") for line in screen_text(pilot.app).splitlines()))
        fill(pilot.app.screen, command="python train.py", per_host="many", cwd="/data")
        await pilot.press("enter")
        await until(pilot, "Per host cannot be 'many'")
        await assert_snapshot(pilot, "launch")
        assert all_runs() == []


@pytest.mark.parametrize(
    ("name", "value"),
    [("hosts", "n[3-"), ("command", "echo 'open"), ("env", "A=1\nNOT_SET_ANYWHERE"), ("sync", "/no/dir")],
)
def test_an_error_belongs_to_its_field(name, value):
    with pytest.raises(FieldError) as refusal:
        job_from({field.name: field.value for field in job_fields()} | {"command": "true", name: value})
    assert refusal.value.name == name


async def test_runs_are_listed_filtered_and_compared(monkeypatch):
    monkeypatch.setattr("time.time", lambda: NOON + 724)
    first, second, third = (stored_run(name, id=name[:3] + "2345") for name in ("baseline", "warmup", "resnet-50"))
    train(first.attempt(), range(40, 1241, 40))
    train(second.attempt(), range(40, 801, 40), rate=150)
    publish(first, running(first, state="succeeded", finished=True, created=NOON - 90_000))
    publish(second, running(second, state="failed", finished=True, created=NOON - 7200, reason="Out of memory."))
    publish(third, stalled(third))
    async with using(RankwatchApp(read_only=True)) as pilot:
        await until(pilot, "resnet-50 (res2345)")
        await assert_snapshot(pilot, "runs")
        await pilot.press("down", "space", "space", "c")
        await until(pilot, "━ warmup 0.3092  ━ baseline 0.3294")
        await until(pilot, lambda: "reading logs" not in screen_text(pilot.app))
        await assert_snapshot(pilot, "compare")
        await pilot.press("q", "slash", *"fail", "enter")
        await until(pilot, "1 of 3")
        assert "Out of memory." in screen_text(pilot.app)


@pytest.mark.slow
@pytest.mark.parametrize(("width", "after_the_bar"), [(80, "1,843"), (130, "3m00s")])
async def test_a_run_with_a_total_has_its_bar_in_a_narrow_list_too(monkeypatch, width, after_the_bar):
    monkeypatch.setattr("time.time", lambda: NOON + 724)
    run = stored_run()
    publish(run, running(run, total_steps=2480, eta_s=180))
    async with using(RankwatchApp(read_only=True), size=(width, 24)) as pilot:
        await until(pilot, "resnet-50 (abc2345)")
        assert re.search(f"━{{5}}─{{5}}  50% +{after_the_bar}", screen_text(pilot.app))


async def test_a_run_is_launched_left_killed_and_removed(real, tmp_path):
    (tmp_path / "job.py").write_text(PRELUDE + "train()")
    async with using(RankwatchApp()) as pilot:
        await pilot.press("n")
        await until(pilot, "New run")
        fill(pilot.app.screen, command=shlex.join([sys.executable, "job.py"]), hosts="n1,n2")
        await pilot.press("enter")
        await until(pilot, "loss=0.")
        await pilot.press("q")
        await until(pilot, real.supervisors)
        await until(pilot, "k kill")
        await pilot.press("k")
        await until(pilot, "2 processes on n[1-2]")
        await pilot.press("y")
        await until(pilot, "All its processes are gone")
        assert real.job_processes() == []
        await until(pilot, "x remove")
        await pilot.press("x")
        await until(pilot, "Remove job?")
        await assert_dialog(pilot, "remove", find_run("last").id)
        await pilot.press("y")
        await until(pilot, "No runs yet")
    assert pilot.app.farewells == []


@pytest.mark.slow
async def test_a_launch_that_fails_returns_to_the_form_and_leaving_says_what_goes_on(real):
    async with using(RankwatchApp()) as pilot:
        await pilot.press("n")
        await until(pilot, "New run")
        fill(pilot.app.screen, command="sleep 600", hosts="n1,refused")
        await pilot.press("enter")
        await until(pilot, lambda: re.search("New run.*hosts +n1,refused.*did not start", screen_text(pilot.app), re.S))
        fill(pilot.app.screen, hosts="n1")
        await pilot.press("enter")
        await until(pilot, "log: rank 0 on n1")
        await pilot.press("ctrl+c")
        await until(pilot, "Leave rankwatch?")
        await assert_dialog(pilot, "leave")
        await pilot.press("l")
    assert f"Run {find_run('last').id} goes on" in pilot.app.farewells[0]
    assert find_run("last").is_supervised()


@pytest.mark.slow
async def test_signal_restart_and_kill_of_one_rank(real):
    source = """
        signal.signal(signal.SIGUSR1, lambda *_: open(f"signalled-{RANK}", "w").close())
        train()
    """
    run = AsyncClient().run(Job(real, source).id)
    async with using(RankwatchApp(run)) as pilot:
        await until(pilot, "loss=0.")
        await pilot.press("down", "S")
        await until(pilot, "Send a signal")
        await assert_dialog(pilot, "signal")
        await pilot.press(*"usr1", "enter")
        await until(pilot, "Send SIGUSR1 to rank 1?")
        await assert_dialog(pilot, "signal_question")
        await pilot.press("y")
        await until(pilot, (real.cwd / "signalled-1").exists)
        assert not (real.cwd / "signalled-0").exists()
        for tab, words in (("4", "without a trace"), ("5", "napshot"), ("1", "━ loss")):
            await pilot.press(tab)
            await until(pilot, words)
        await pilot.press("r")
        await until(pilot, "It starts from the beginning: ")
        await pilot.press("y")
        await until(pilot, "Attempt 2 has started")
        await until(pilot, "● running  attempt 2")
        await pilot.press("end", "K")
        await until(pilot, "Kill rank 1?")
        await assert_dialog(pilot, "kill_rank")
        await pilot.press("y")
        await until(pilot, lambda: pilot.app.screen.following.status.finished)
    assert real.job_processes() == []


@pytest.mark.slow
async def test_a_run_that_another_shell_removes_offers_no_more_actions(real):
    real("run", "--", "true")
    async with using(RankwatchApp(AsyncClient().run("last"))) as pilot:
        await until(pilot, "r restart")
        await asyncio.to_thread(real, "rm", "last")
        await until(pilot, "has been removed")
        await pilot.resize_terminal(100, 30)
        await until(pilot, lambda: "restart" not in screen_text(pilot.app))
        assert "has been removed" in screen_text(pilot.app)


async def test_the_form_starts_from_the_run_at_the_cursor():
    run = stored_run(notify_url=["http://127.0.0.1/secret"])
    publish(run, running(run, finished=True))
    async with using(RankwatchApp()) as pilot:
        await until(pilot, "resnet-50 (abc2345)")
        await pilot.press("n")
        await until(pilot, "New run, like resnet-50")
        assert re.search(r"(?s)command +python train.py.*hosts +n\[1-4\].*per host +2", screen_text(pilot.app))
        await pilot.resize_terminal(100, 70)
        await until(pilot, "that run's 1 hidden URL")
        assert "secret" not in screen_text(pilot.app)


@pytest.mark.slow
async def test_a_run_that_the_form_queues_shows_why_on_every_tab_and_can_be_killed(real):
    holder = real.json("run", "-d", "--", "sleep", "600")["id"]
    async with using(RankwatchApp(), (120, 30)) as pilot:
        await pilot.press("n")
        await until(pilot, "New run")
        fill(pilot.app.screen, command="true")
        await pilot.press(*["down"] * 5, "right", "enter")
        for key in "1234567":
            await until(pilot, f"Waiting for localhost: run {holder}")
            await pilot.press(key)
            await pilot.pause(0.5)
        await pilot.press("escape")
        await until(pilot, lambda: re.search(r"true .*○ queued", screen_text(pilot.app)))
        await pilot.press("home", "k")
        await until(pilot, "its place in the queue")
        await pilot.press("y")
        await until(pilot, "while it was queued")


async def test_the_hosts_screen_starts_with_the_hosts_of_live_runs(real):
    await asyncio.to_thread(Job, real, "train()", hosts="n1,n2")
    async with using(RankwatchApp()) as pilot:
        await until(pilot, "running")
        await pilot.press("h")
        await until(pilot, "live runs  2 hosts  2 up")
