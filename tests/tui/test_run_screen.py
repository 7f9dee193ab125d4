"""The run screen, on made-up views."""

import time
from xml.etree import ElementTree

import pytest

from rankwatch.metrics import combining
from rankwatch.metrics import index as digest
from rankwatch.structs import replace
from rankwatch.tui.alerts import Alerts, desktop_notice
from rankwatch.tui.screenshot import screen_svg, screen_text
from tests.tui.made_runs import NOON, new_attempt, opened, running, stalled, stored_run, train, write
from tests.tui.snapshots import assert_dialog, assert_snapshot, until

MARKUP = "[/x][@click=app.quit]<b>&"
CODES = "\x1b]0;title\x07\x1bc\x9b2J\u202e\x00"


@pytest.fixture
def run():
    run = stored_run()
    train(run.attempt(), range(20, 1241, 20))
    return run


async def test_a_stalled_run_names_its_suspect_first_and_says_why(monkeypatch, run):
    async with opened(monkeypatch, run, stalled(run)) as pilot:
        await until(pilot, "step 1240 loss")
        await until(pilot, "★")
        await assert_snapshot(pilot, "run_stalled")
        await pilot.press("w")
        await until(pilot, "Suspects, most likely first")
        await assert_snapshot(pilot, "run_why")
        await pilot.press("k")
        await until(pilot, "8 processes on n[1-4]")
        await assert_snapshot(pilot, "run_kill")
        await pilot.press("enter")
        assert not run.was_killed


@pytest.mark.slow
async def test_many_ranks_have_a_grid_and_the_slowest_first(monkeypatch):
    run = stored_run(hosts=16, per_host=8)
    train(run.attempt(), range(200, 1241, 200))
    view = running(run)
    view.processes[77] = view.processes[77]._replace(speed=90.0, own_rank=3)
    async with opened(monkeypatch, run, view, size=(160, 50)) as pilot:
        await until(pilot, "step 1200 loss")
        await until(pilot, "★ best")
        await assert_snapshot(pilot, "run_many")
        await pilot.resize_terminal(80, 24)
        await until(pilot, lambda: "all ranks" not in screen_text(pilot.app))
        await pilot.press("g", "right", "right")
        await until(pilot, "log: rank 2 on n1")
        await pilot.press("g", "down")
        await until(pilot, "log: rank 3 on n1")


async def test_logs_of_any_rank_and_attempt(monkeypatch, run):
    write(new_attempt(run), 1, "the second attempt speaks\n")
    async with opened(monkeypatch, run, running(run)) as pilot:
        await pilot.press("down", "enter")
        await until(pilot, "log: rank 1 on n1, attempt 2 of 2")
        await until(pilot, "the second attempt speaks")
        await pilot.press("a", "m")
        await until(pilot, "7 │ step 1240")
        await assert_snapshot(pilot, "run_logs")
        await pilot.press("g")
        await assert_dialog(pilot, "go_to_rank")
        await pilot.press("0", "enter", "slash", *"l-200.", "enter")
        await until(pilot, "▸Saved checkpoint to model-200.pt")


@pytest.mark.slow
async def test_plots_choose_a_series_and_export_it(monkeypatch, run, tmp_path):
    monkeypatch.chdir(tmp_path)
    async with opened(monkeypatch, run, running(run)) as pilot:
        await pilot.press("3")
        await until(pilot, "★ best")
        await pilot.press("space", "l", "t", "left")
        await until(pilot, "loss, test_loss")
        await assert_snapshot(pilot, "run_plots")
        await pilot.press("t", "e")
        await until(pilot, "every point")
        await assert_dialog(pilot, "export")
        await pilot.press("ctrl+u", *"a.csv", "enter")
        await until(pilot, (tmp_path / "a.csv").exists)
        assert "test loss,1000,0.6\n" in (tmp_path / "a.csv").read_text()
        for outcome in ((tmp_path / "resnet-50-loss.svg").exists, "Replace the file?"):
            await pilot.press("e")
            await until(pilot, "every point")
            await pilot.press("enter")
            await until(pilot, outcome)


async def test_an_export_has_every_point_of_a_series_that_the_plot_thins(monkeypatch, tmp_path):
    monkeypatch.setattr(digest, "_MOST_POINTS", 128)
    monkeypatch.setattr(combining, "_CELLS", 128)
    monkeypatch.chdir(tmp_path)
    run = stored_run(hosts=1)
    train(run.attempt(), range(1, 301))
    async with opened(monkeypatch, run, running(run)) as pilot:
        await pilot.press("3")
        await until(pilot, "↑↓ choose")
        assert len(pilot.app.focused.chart.lines[0].xs) < 200
        await pilot.press("t", "e")
        await until(pilot, "every point")
        await pilot.press("backspace", "enter")
        await until(pilot, "Nothing was written")
        await pilot.press("ctrl+u", *"no/a.csv", "enter")
        await until(pilot, "there is no folder")
        await pilot.press("ctrl+u", *"a.csv", "enter")
        await until(pilot, "Wrote ")
    times = [float(row.split(",")[1]) for row in (tmp_path / "a.csv").read_text().split()[1:]]
    assert times == [step / 2 for step in range(300)]


async def test_batches_and_epochs_are_not_called_steps(monkeypatch):
    run = stored_run(hosts=1, per_host=1)
    for epoch in range(3):
        for batch in (10, 20):
            write(run.attempt(), 0, f"Epoch[{epoch}] Batch [{batch}]\tSpeed: 90 samples/sec\tcross-entropy=0.5\n")
        write(run.attempt(), 0, f'Saved checkpoint to "m-000{epoch + 1}.params"\n')
        write(run.attempt(), 0, f"Epoch[{epoch}] Validation-cross-entropy=0.{9 - epoch}\n")
    async with opened(monkeypatch, run, running(run, step=20, epoch=2), size=(120, 24)) as pilot:
        for words in ("epoch 2  batch 20", "@epoch 3", "│ batches "):
            await until(pilot, words)
        assert "step" not in screen_text(pilot.app)


@pytest.mark.slow
async def test_hosts_and_events(monkeypatch, run):
    monkeypatch.setattr(time, "localtime", time.gmtime)
    run.write("run", replace(run.record, created=NOON))
    for at, kind, text in [(1, "started", "Attempt 1 started."), (683, "stalled", "Stalled: rank 5 on n3 is stopped.")]:
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda at=at: NOON + at)
            run.note(kind, text, 1)
    view = stalled(run)
    view.hosts[3] = view.hosts[3]._replace(reachable=False, problem="n4: unreachable: no answer in 10 s.")
    async with opened(monkeypatch, run, view) as pilot:
        await pilot.press("6", "down")
        await until(pilot, "n4: unreachable: no answer")
        await assert_snapshot(pilot, "run_hosts")
        await pilot.press("7")
        await until(pilot, "08:11:23  Stalled")
        await assert_snapshot(pilot, "run_events")


@pytest.mark.slow
async def test_a_log_without_series_is_shown_with_advice_until_one_comes(monkeypatch):
    run = stored_run(hosts=1)
    write(run.attempt(), 0, "all is well\n")
    async with opened(monkeypatch, run, running(run)) as pilot:
        await until(pilot, "--pattern")
        await until(pilot, "all is well")
        train(run.attempt(), [20, 40])
        await until(pilot, "━ loss")
        assert "--pattern" not in screen_text(pilot.app)


async def test_the_banner_does_not_offer_a_key_that_the_tab_has_taken(monkeypatch, run):
    run.attempt().write("ready", {"places": [{"cwd": "/work", "hostname": "node"}] * 4})
    async with opened(monkeypatch, run, stalled(run), size=(120, 24)) as pilot:
        await until(pilot, "w why  r restart  k kill")
        await pilot.press("5")
        await until(pilot, "r restart here")
        await until(pilot, lambda: "r restart  k kill" not in screen_text(pilot.app))


async def test_old_figures_look_old(monkeypatch, run):
    view = running(run, state="unknown", reason="Nobody has looked at it lately.", speed=None, supervised=False)
    async with opened(monkeypatch, run, view, size=(100, 24), read_only=True) as pilot:
        await until(pilot, "? was running")
        assert "? unknown  unsupervised" in screen_text(pilot.app)
        assert "● running" not in screen_text(pilot.app)


async def test_read_only_has_no_actions(monkeypatch, run):
    async with opened(monkeypatch, run, stalled(run), read_only=True) as pilot:
        screen = pilot.app.screen
        await pilot.press("k", "K", "r", "S")
        assert pilot.app.screen is screen
        assert "kill" not in screen_text(pilot.app)
        assert screen.run.link.read_only


@pytest.mark.slow
async def test_links_open_before_a_kill_needs_them(monkeypatch, run):
    async with opened(monkeypatch, run, running(run)) as pilot:
        await until(pilot, lambda: pilot.app.screen.run.link.fleet.transport.asked == ["n1", "n2", "n3", "n4"])


def test_an_alert_comes_once_for_each_change_in_our_own_words():
    view, alerts = running(stored_run("a;\x1b]b\x07", hosts=1)), Alerts()
    states = ["stalled", "running", "stalled", "unknown", "stalled", "failed", "running", "killed"]
    news = [alerts.news_in(replace(view, state=state, reason="\x1b[2J")) for state in states]
    assert news == [None, None, "Run a___b_ has stalled", None, None, "Run a___b_ has failed", None, None]
    restarts = [{"retry_due": True}, {"attempt": 2}, {"attempt": 3}, {"attempt": 3}]
    news = [alerts.news_in(replace(view, is_automatic=True, **fields)) for fields in restarts]
    assert [bool(sentence and "being restarted" in sentence) for sentence in news] == [True, False, True, False]
    assert desktop_notice("x", {"VTE_VERSION": "7"}) == "\x1b]777;notify;rankwatch;x\x1b\\"


async def test_what_a_job_prints_stays_text(monkeypatch):
    run = stored_run(CODES + MARKUP, hosts=1)
    write(run.attempt(), 0, f"{CODES}{MARKUP} in the log\n\udcff\udcfe" + "x" * 200_000)
    async with opened(monkeypatch, run, running(run, warnings=[f"{CODES}{MARKUP} warned"]), (140, 30)) as pilot:
        await until(pilot, f"{MARKUP} in the log")
        await until(pilot, f"{MARKUP} warned")
        pilot.app.notice(f"{CODES}{MARKUP} noticed")
        await until(pilot, f"{MARKUP} noticed")
        await pilot.press("k")
        await until(pilot, f"Kill {MARKUP}?")
        assert screen_text(pilot.app).replace("\n", "").isprintable()
        svg = screen_svg(pilot.app, MARKUP)
        assert MARKUP in [node.text for node in ElementTree.fromstring(svg).iter() if node.tag.endswith("}text")]
        assert "url(" not in svg and "─" not in svg
