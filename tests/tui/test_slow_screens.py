from rankwatch.api.run import Doing, RankTime, SlowReport, TimeIn
from rankwatch.diagnosis.slow.balance import balance
from rankwatch.errors import RankwatchError
from rankwatch.store.state import RunState
from rankwatch.store.status import RunStatus
from rankwatch.structs import replace
from rankwatch.tui.screens.run.slow import SlowScreen
from rankwatch.tui.screenshot import screen_text
from tests.diagnosis.imbalance import made
from tests.diagnosis.slow.samples import rank, records, report
from tests.tui.snapshots import assert_snapshot, showing, until
from tests.tui.test_imbalance import TabScreen, no_rest  # noqa: F401

STATUS = RunStatus("id", "resnet", RunState.RUNNING, 0)


async def test_the_suspect_stands_beside_a_typical_rank():
    async def sample(seconds):
        if seconds:
            raise RankwatchError("No rank gave a sample.")
        return report(rank(2, decode=0.5))

    async with showing(SlowScreen(lambda: STATUS, sample)) as pilot:
        await until(pilot, "rank 2 on n2")
        await assert_snapshot(pilot, "slow")
        await pilot.press("down")
        await until(pilot, "rank 0 on n1")
        await pilot.press("l")
        await until(pilot, "No rank gave a sample.")


async def test_the_tab_shows_shares_and_turns_to_a_trace_that_is_started():
    screen, steps_s = TabScreen(), [0.1] * 20 + [0.2] * 10
    waits = {number: 0.05 if number == 2 else 0.55 for number in range(4)}
    late = {
        number: [replace(record, wait_s=2 * wait) if record.step_s > 0.1 else record for record in records(steps_s)]
        for number, wait in waits.items()
    }

    async def shares():
        return balance(late, {number: f"n{1 + number // 2}" for number in late})

    async def start_trace():
        screen.run.note("traced", "", 1)
        made.write(screen.trace, made.rows(slow={(2, "batch_read"): 4}))

    screen.live.balance, screen.live.start_trace = shares, start_trace
    async with showing(screen) as pilot:
        await until(pilot, "start a trace")
        await assert_snapshot(pilot, "imbalance_live")
        await pilot.press("T")
        await until(pilot, "slower in batch_read")
        await pilot.press("m")
        await until(pilot, "holds the others up")
        assert "stop the trace" in screen_text(pilot.app)


async def test_a_long_name_is_cut_before_the_word_that_says_it_waits():
    place = TimeIn("all_gather_into_tensor_coalesced (distributed_c10d.py:4000)", Doing.WAIT, 80, 80)

    async def sample(seconds):
        return SlowReport("", ranks=(RankTime(0, "n1", 20, 80, None, (place,)),), typical_rank=0)

    async with showing(SlowScreen(lambda: STATUS, sample)) as pilot:
        await until(pilot, "…, waiting")
