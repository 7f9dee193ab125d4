"""The Events tab's timeline."""

import time

import pytest

from rankwatch.diagnosis.timeline import AttemptTimes, Stall, timeline
from rankwatch.store.attempt import End, Interruption
from rankwatch.store.state import RunState
from rankwatch.tui.screens.run.timeline import TimelinePanel
from tests.diagnosis.test_timeline import failed, steps
from tests.tui.snapshots import assert_snapshot, showing

_TIME_LIMIT = End(RunState.TIMED_OUT, "It reached Slurm's time limit.", at=7000, interruption=Interruption.TIME_LIMIT)
_ATTEMPTS = [
    AttemptTimes(steps(1, 2000, 700), failed(2710), queued_until=600),
    AttemptTimes(steps(1501, 2900, 2800), failed(4800, after_stall=True), [Stall(4210, None, "")]),
    AttemptTimes(steps(2501, 4600, 4900), _TIME_LIMIT),
    AttemptTimes(steps(4601, 5000, 8100), failed(8510), queued_until=8000),
    AttemptTimes(steps(4601, 6000, 8600)),
]


@pytest.mark.parametrize("size", [(80, 24), (120, 40)], ids=str)
async def test_each_listed_incident_is_marked_under_the_band(size, monkeypatch):
    monkeypatch.setattr(time, "localtime", time.gmtime)
    async with showing(panel := TimelinePanel(), size) as pilot:
        panel.show(timeline(0, _ATTEMPTS, 10_000))
        await assert_snapshot(pilot, f"timeline_{size[0]}")
