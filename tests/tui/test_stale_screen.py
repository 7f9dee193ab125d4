import asyncio
import os
import subprocess
import sys
import uuid

import pytest

from rankwatch.backends.protocol.ending import Survivor
from rankwatch.execution.survey.rounds import Rounds
from rankwatch.external.stale.ending import Ending
from rankwatch.external.stale.finding import Survey, Watch
from rankwatch.external.stale.jobs import StaleJob, StaleProcess
from rankwatch.hosts.host import Host
from rankwatch.tui.screens.stale.screen import StaleScreen
from tests.tui.snapshots import assert_dialog, assert_snapshot, showing, until

N1, N2 = Host("n1"), Host("n2")


def process(pid, depth, command, role=None, rank=None, state="S"):
    return StaleProcess(N1, pid, 1, depth, command, state, 7300, 0, 2 << 30, role, rank, 1, "machine", 1)


TREE = (
    process(70, 0, "/opt/bin/torchrun train.py", "launcher"),
    process(71, 1, "python train.py", "worker", 0),
    process(73, 2, "python [/x]\x1b[2J"),
    process(72, 1, "python train.py --data /scratch/imagenet --batch-size 256 --epochs 90", "worker", 1, "T"),
)
JOBS = (
    StaleJob("3fa9c1", None, "matches train; meets at n1:29500", 2, TREE),
    StaleJob("b07e52", "a1", "left by attempt 1 of run a1, which was removed", None, (process(90, 0, "python a.py"),)),
)


@pytest.fixture
def ended(monkeypatch):
    """Made-up jobs, of which the first process asked for survives. The value is the pids of each kill."""
    kills = []

    async def end(fleet, processes):
        kills.append([each.pid for each in processes])
        return Ending((Survivor(processes[0].pid, "D", host="n1"),), {})

    async def run(self):
        self.answers = self.answered_at = dict.fromkeys(self.hosts, 0)

    monkeypatch.setattr(Rounds, "run", run)
    monkeypatch.setattr(Watch, "survey", lambda _: Survey(JOBS, {N2: "n2: unreachable: no answer in 10 s."}))
    monkeypatch.setattr("rankwatch.tui.screens.stale.screen.end", end)
    return kills


async def test_the_look_and_what_a_kill_takes(ended):
    async with showing(screen := StaleScreen([N1, N2], "train")) as pilot:
        screen.show(Watch.survey(None))
        await pilot.pause()
        await assert_snapshot(pilot, "stale")
        await pilot.press("k")
        await until(pilot, "Kill 4 processes on n1?")
        await assert_dialog(pilot, "stale_kill")
        await pilot.press("n", "tab", "down", "k")
        await until(pilot, "Kill 2 processes on n1?")
        await pilot.press("y")
        await until(pilot, "pid 71 on n1 survived SIGKILL (state D)")
        await pilot.press("tab", "space", "space", "k")
        await until(pilot, "Kill 5 processes on n1?")
        await pilot.press("y")
        await until(pilot, "pid 70 on n1 survived")
    assert ended == [[71, 73], [70, 71, 73, 72, 90]]


async def test_a_kill_is_seen_through_when_its_screen_is_left(ended, monkeypatch):
    grace_is_over, events = asyncio.Event(), []

    async def end(fleet, processes):
        await grace_is_over.wait()
        events.append("killed")
        return Ending((), {})

    async def close():
        events.append("closed")

    monkeypatch.setattr("rankwatch.tui.screens.stale.screen.end", end)
    async with showing(StaleScreen([N2])) as pilot:
        await pilot.app.push_screen(screen := StaleScreen([N1]))
        monkeypatch.setattr(screen.connections.fleet, "close", close)
        await until(pilot, "k kill")
        await pilot.press("k")
        await until(pilot, "Kill 4 processes")
        await pilot.press("y")
        await until(pilot, "TERM now")
        await pilot.press("q")
        await until(pilot, lambda: not screen.is_attached)
        grace_is_over.set()
        await until(pilot, "Ended 4 processes on n1. All are gone.")
        await until(pilot, lambda: events == ["killed", "closed"])


async def test_read_only_cannot_kill(ended):
    async with showing(screen := StaleScreen([N1]), read_only=True) as pilot:
        await until(pilot, "3fa9c1")
        await pilot.press("k", "y")
        assert (pilot.app.screen, ended) == (screen, [])


@pytest.mark.slow
async def test_one_of_two_real_jobs_is_seen_to_go():
    name = uuid.uuid4().hex[:8]
    command = [sys.executable, "-c", "import time; time.sleep(600)", name]
    first, second = (subprocess.Popen(command, env={"PATH": os.defpath}, start_new_session=True) for _ in range(2))
    try:
        async with showing(StaleScreen([Host("localhost")], match="^no such job$")) as pilot:
            await until(pilot, "None of your jobs on localhost matches")
            await pilot.press("m", "ctrl+u", "(", "enter")
            await until(pilot, "not a regular expression")
            await assert_dialog(pilot, "find_jobs")
            await pilot.press("ctrl+u", *name, "enter")
            await until(pilot, f"match {name}  2 processes")
            await pilot.press("k")
            await until(pilot, "Kill 1 process on localhost?")
            await pilot.press("y")
            await until(pilot, "All are gone")
            await until(pilot, f"match {name}  1 process")
        assert (first.poll(), second.poll()) == (-15, None)
    finally:
        for job in (first, second):
            job.kill()
            job.wait()
