import re

import numpy as np
import pytest

from rankwatch.api.run import AsyncRun
from rankwatch.external.traces import TraceFolder
from rankwatch.hosts.host import Host
from rankwatch.job.job import Job
from rankwatch.job.plan import make_plan
from rankwatch.profiles.catalog import LaunchTable
from rankwatch.store.run import create_run
from rankwatch.store.status import ProcessStatus, RunStatus
from rankwatch.supervisor.link import RunLink
from rankwatch.tui.screens.base import BaseScreen
from rankwatch.tui.screens.imbalance import reading
from rankwatch.tui.screens.run.imbalance import ImbalanceTab
from rankwatch.tui.screens.trace import TraceScreen
from rankwatch.tui.screenshot import screen_text
from tests.diagnosis.imbalance import made
from tests.tui.snapshots import assert_dialog, assert_snapshot, showing, until


@pytest.fixture(autouse=True)
def no_rest(monkeypatch):
    monkeypatch.setattr(reading, "_EVERY_S", 0)
    monkeypatch.setattr(reading, "_REST", 0)


class TabScreen(BaseScreen):
    """Drives the tab as the run screen does."""

    def __init__(self, hosts=2, per_host=2):
        super().__init__()
        nodes = [Host(f"n{number + 1}") for number in range(hosts)]
        self.run = create_run(Job(command=["train"], hosts=nodes, name="resnet", per_host=per_host))
        self.plan = make_plan(self.run.job, LaunchTable(), nodes)
        self.trace = self.run.claim(1, self.plan).folder / "trace"
        self.live = AsyncRun(RunLink(self.run, None, False))
        self.tab = ImbalanceTab(self.live)
        self.ranks = [
            ProcessStatus("worker", rank, "n1", "running", cpu_pct=90 - rank, step=10, speed=200) for rank in range(4)
        ]

    def compose_body(self):
        yield self.tab

    def on_mount(self):
        self.tab.focus()
        self.set_interval(0.05, lambda: self.tab.show(RunStatus("id", "resnet", "running", 0, processes=self.ranks)))


async def test_each_chart_at_80x24():
    screen = TabScreen()
    made.write(screen.trace, made.rows(slow={(2, "batch_read"): 4}))
    async with showing(screen) as pilot:
        await until(pilot, "rank 2 on n2 is")
        for page in ("ranks", "batches", "spread", "heat", "best", "figures"):
            await pilot.pause()
            await assert_snapshot(pilot, f"imbalance_{page}")
            await pilot.press("c")
        await pilot.press("g")
        await until(pilot, "2 in n2")
        await pilot.click(offset=(26, 3))
        await until(pilot, "‹ rank 2")


@pytest.mark.parametrize(("hosts", "per_host"), [(8, 8), (128, 8)])
@pytest.mark.slow
async def test_one_slow_rank_of_many_stands_out(hosts, per_host):
    screen = TabScreen(hosts, per_host)
    lengths = np.random.default_rng(0).integers(90, 110, (hosts * per_host, 30))
    made.write(screen.trace, made.rows(*lengths.shape, {(45, "forward"): 3}, lengths))
    async with showing(screen) as pilot:
        await until(pilot, "‹ slow")
        assert re.search(r"gradient_allreduce.*\n│ +45 n6 .*‹ slow", screen_text(pilot.app))
        await pilot.press("C", "C", "C")
        await until(pilot, "‹ rank 45")


async def test_a_large_screen_shows_all_and_exports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    screen = TabScreen()
    made.write(screen.trace, made.rows(lengths=np.random.default_rng(0).integers(50, 150, (4, 60))))
    async with showing(screen, (160, 50)) as pilot:
        await until(pilot, "follows input length")
        await until(pilot, "all-reduce")
        await assert_snapshot(pilot, "imbalance_all")
        await pilot.press("e")
        await assert_dialog(pilot, "export_charts", screen.run.id)
        await pilot.press("enter")
        await until(pilot, "Wrote 5 charts")
        assert len(list(tmp_path.glob(f"imbalance-{screen.run.id}/*.svg"))) == 5


async def test_from_no_trace_through_growth_a_bad_row_and_a_restart():
    screen, rows = TabScreen(), made.rows(slow={(1, "forward"): 2})
    async with showing(screen, read_only=True) as pilot:
        await until(pilot, "--start")
        await assert_snapshot(pilot, "imbalance_untraced")
        screen.ranks[3] = screen.ranks[3]._replace(step=5, speed=101.5)
        await until(pilot, "101.5")
        made.write(screen.trace, rows[:3, :1])
        await until(pilot, "rows of rank 3")
        made.write(screen.trace, rows[:, :1])
        await until(pilot, "No batch after the warm-up yet")
        for _ in range(6):
            await pilot.press("c")
        assert "c chart" in screen_text(pilot.app) and "export" not in screen_text(pilot.app)
        made.write(screen.trace, rows)
        await until(pilot, "rank 1 on n1 is")
        (screen.trace / "Trace.0").write_text("[/x]\n")
        await until(pilot, "a row has 13")
        made.write(screen.run.claim(2, screen.plan).folder / "trace", made.rows())
        await until(pilot, "the ranks are balanced")


async def test_folders_side_by_side(tmp_path):
    folders = [
        TraceFolder(made.write(tmp_path / f"perf-skl-1-{ranks}-16-9000", made.rows(ranks, slow={(0, "forward"): 2})))
        for ranks in (1, 4)
    ]
    async with showing(TraceScreen(lambda: [folder.refresh() for folder in folders])) as pilot:
        await until(pilot, "there is one rank")
        await pilot.press("t", "C", "C")
        await until(pilot, "rank 0 is")
        await assert_snapshot(pilot, "trace")
        (folders[1].path / "Trace.3").unlink()
        await until(pilot, "The charts are out of date")
