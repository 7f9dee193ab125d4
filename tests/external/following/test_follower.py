import asyncio
import gzip
import os
import time

import pytest

from rankwatch.external.following.view import view_of
from rankwatch.external.snapshots import snapshots_of_logs
from tests.external.following.helpers import TRACEBACK, append, following, lines
from tests.lab import eventually
from tests.metrics.structured.made import events
from tests.snapshots.helpers import save

slow = pytest.mark.slow


def steps(follower):
    return [int(step) for log in follower.logs.values() for series in log.series("loss") for step in series.steps]


@slow
def test_a_remote_log_gives_each_point_once_through_rotation_and_a_lost_connection(lab, tmp_path):
    log = tmp_path / "train.log"

    async def main(net):
        async with following(f"c1:{log}*", config=str(lab.ssh_config)) as follower:
            assert view_of(follower).state == "starting"
            log.write_text(lines(range(1, 10)))
            await eventually(lambda: len(steps(follower)) == 9)
            net.cut("c1")
            await eventually(lambda: view_of(follower).state == "unknown")
            append(log, lines(range(10, 20)).rstrip("\n"))
            log.rename(f"{log}.1")
            log.write_text(lines(range(20, 30)))
            net.restore("c1")
            await eventually(lambda: 29 in steps(follower))
            log.write_text(lines(range(30, 90)))
            await eventually(lambda: 89 in steps(follower))
            assert (steps(follower), view_of(follower).state) == (list(range(1, 90)), "running")
            (followed,) = follower.logs.values()
            assert [line.text for line in await asyncio.to_thread(followed.text.before, None, 1)] == [lines([89])[:-1]]

    with lab.cuttable("c1") as net:
        asyncio.run(main(net))


def test_a_quiet_log_stalls_and_moves_again_and_a_failure_is_told_until_it_is_outlived(tmp_path):
    (log := tmp_path / "train.log").write_text(lines([1]))

    async def main():
        async with following(log, stall_after=0.5) as follower:
            await eventually(lambda: view_of(follower).state == "stalled")
            follower.timer.stall_after = 600
            append(log, lines([2]) + TRACEBACK)
            await eventually(lambda: view_of(follower).state == "failed")
            assert "OSError: no such shard" in view_of(follower).reason
            append(log, lines(range(3, 9)))
            await eventually(lambda: view_of(follower).state == "running")
            append(log, "step 9 loss=nan\n")
            await eventually(lambda: "NaN" in view_of(follower).reason)
            assert view_of(follower).state == "running"

    asyncio.run(main())


def test_a_long_log_is_thinned_and_keeps_its_lowest_point_and_its_snapshots_values(tmp_path):
    save(tmp_path / "m_1234.pt")
    text = lines(range(1, 1235)) + "saved checkpoint to m_1234.pt\n" + lines(range(1235, 60_000))
    (log := tmp_path / "train.log").write_text(text.replace("step 777 loss=", "step 777 loss=-"), "utf-16")

    async def main():
        async with following(log) as follower:
            (series,) = next(iter(follower.logs.values())).series("loss")
            assert (len(series) <= 20_000, min(series.values), series.steps[-1]) == (True, -0.001287, 59_999)
            listing = await snapshots_of_logs(follower.fleet, follower.host_logs).look("loss")
            assert listing.snapshots[0].value == 0.00081
            assert "The lowest loss, -0.001287 at step 777, has no snapshot" in listing.remarks[0]

    asyncio.run(main())


def test_a_progress_bar_is_progress_and_one_line(tmp_path):
    (log := tmp_path / "train.log").touch()

    async def main():
        async with following(log, stall_after=0.1) as follower:
            await eventually(lambda: follower.timer.is_overdue)
            follower.timer.quiet_s = 1000
            append(log, "".join(f"\r\x1b[32m {n // 1000}%|##| {n}/100000 [00:01<00:02]\x1b[0m" for n in range(100_000)))
            await eventually(lambda: follower.timer.quiet_s < 1000)
            (followed,) = follower.logs.values()
            assert [line.text for line in followed.text.before(None, 5)] == [" 99%|##| 99999/100000 [00:01<00:02]"]
            assert len(followed.reader.text.unfinished) < 100

    asyncio.run(main())


def test_an_old_log_is_stalled_only_while_a_process_has_it_open(tmp_path):
    async def state():
        async with following(log, packed) as follower:
            return view_of(follower).state

    (packed := tmp_path / "earlier.gz").write_bytes(gzip.compress(lines([1]).encode()))
    with (log := tmp_path / "train.log").open("w") as writer:
        print(lines([1, 2]), file=writer, flush=True)
        os.utime(log, (1e9, 1e9))
        assert asyncio.run(state()) == "stalled"
    assert asyncio.run(state()) == "quiet"


def test_a_packed_log_is_read_to_its_end_or_its_damage(tmp_path):
    packed = gzip.compress((lines(range(1, 3000)) + TRACEBACK).encode())
    (tmp_path / "a.log.gz").write_bytes(packed)
    (tmp_path / "b.log.gz").write_bytes(packed[: len(packed) // 2])

    async def main():
        async with following(tmp_path / "*.gz") as follower:
            await eventually(lambda: follower.is_finished)
            view = view_of(follower)
            whole, cut = view.files
            assert (view.state, whole.label, whole.step, 0 < cut.step < 2999) == ("failed", "a.log.gz", 2999, True)
            assert "b.log.gz is cut off" in view.warnings[0]
            assert next(iter(follower.logs.values())).text.before(None, 1)[0].text == "OSError: no such shard"

    asyncio.run(main())


async def test_event_files_in_a_folder_and_a_table_that_is_written_anew(tmp_path):
    (tmp_path / "tb").mkdir()
    (table := tmp_path / "metrics.csv").write_text("step,loss\n1,0.5\n")
    async with following(tmp_path / "tb", table) as follower:
        data = events("train/loss", (10, 20, 30))
        (path := tmp_path / "tb/events.out.tfevents.1.a").write_bytes(data[:-5])
        await eventually(lambda: steps(follower) == [1, 10, 20])
        with path.open("ab") as file:
            file.write(data[-5:])
        table.write_text("step,loss,val_loss\n1,0.5,\n2,0.25,0.75\n")
        await eventually(lambda: steps(follower) == [1, 2, 10, 20, 30])
        assert (view_of(follower).files[0].test_loss, view_of(follower).warnings) == (0.75, [])


async def test_the_time_left_comes_from_a_stated_total_and_the_pace(tmp_path):
    (log := tmp_path / "trainer_log.jsonl").write_text('{"current_steps": 1, "total_steps": 1000, "loss": 1}\n')
    async with following(log) as follower:
        assert (view_of(follower).to_json()["total_steps"], view_of(follower).leading.eta_s) == (1000, None)
        (series,) = next(iter(follower.logs.values())).series("loss")
        series.truncate(0)
        for step in range(1, 11):
            series.append(1, step, at=time.time() - 20 + 2 * step)
        assert view_of(follower).leading.eta_s == pytest.approx(1980, rel=0.01)
