"""`snapshots` on runs and on other hosts' logs, and its actions."""

import asyncio
import gzip
import os
import zipfile

import pytest

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.transports import make_transport
from rankwatch.errors import RankwatchError
from rankwatch.logs.reader import LogReader
from rankwatch.profiles.catalog import log_formats
from rankwatch.runs.following.sources import HERE, HostLog
from rankwatch.runs.snapshots.fetching import fetch, plan_fetch
from rankwatch.runs.snapshots.file_shelf import FileShelf
from rankwatch.runs.snapshots.pruning import plan_pruning, prune
from tests.runs.test_resuming import train

LOSSES = {10: 0.9, 20: 0.2, 30: 0.3, 40: 0.6, 50: 0.7}
slow = pytest.mark.slow


def save(path, step=0, payload=b"."):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", payload)
    os.utime(path, (1e9 + step, 1e9 + step))


def log_of(folder, name="m_{}.pt"):
    return "".join(f"step {n} val_loss={v}\nsaved checkpoint to {folder}/{name.format(n)}\n" for n, v in LOSSES.items())


@pytest.fixture
def ck(tmp_path):
    for step in LOSSES:
        save(tmp_path / f"ck/m_{step}.pt", step)
    return tmp_path / "ck"


def with_shelf(text, action, folder=None):
    async def main():
        reader = LogReader(log_formats(None, []))
        reader.feed(text.encode())
        async with Fleet(make_transport("asyncssh")) as fleet:
            shelf = FileShelf(fleet, lambda: [HostLog(HERE, "train.log", None, reader)], folder)
            return await action(shelf, await shelf.look())

    return asyncio.run(main())


def pruned(text, count, folder=None, meanwhile=lambda: None):
    async def action(shelf, listing):
        plan = await plan_pruning(shelf, listing, count)
        meanwhile()
        return (await prune(shelf, plan.doomed))[1]

    return with_shelf(text, action, folder)


@slow
def test_a_run_is_ranked_picked_fetched_and_pruned(rankwatch, tmp_path):
    save(tmp_path / "ck/m_24.pt")  # of an earlier run
    (tmp_path / "ck/notes.txt").write_text("mine")
    train(rankwatch, "0.9 0.2 0.3 0.6 0.7", "--snapshot-dir", "ck")
    ck = tmp_path / "ck"
    assert rankwatch("snapshots", "last", "--best").stdout == f"{ck}/m_20.pt\n"
    by_loss = rankwatch.json("snapshots", "last", "--by", "loss")
    assert [each["value"] for each in by_loss["snapshots"]] == [0.9, 0.2, None, 0.3, 0.6, 0.7]
    assert rankwatch.json("snapshots", "last", "--pick", 40)["picked"] == f"{ck}/m_40.pt"
    assert rankwatch("snapshots", "last", "--fetch", "out").stdout == f"{tmp_path}/out/m_40.pt\n"
    assert (tmp_path / "out/m_40.pt").read_bytes() == (ck / "m_40.pt").read_bytes()
    for action in (("--fetch", "out"), ("--prune", 1)):
        unasked = rankwatch("snapshots", "last", *action, check=False)
        assert (unasked.returncode, "--yes" in unasked.stderr) == (2, True)
    assert f"These go, in n1:{ck}:\n  m_10.pt\n  m_30.pt\nThese stay" in unasked.stderr
    after = rankwatch.json("snapshots", "last", "--prune", 1, "--yes")
    assert [each["step"] for each in after["snapshots"]] == [20, 24, 40, 50]
    assert sorted(os.listdir(ck)) == ["m_20.pt", "m_24.pt", "m_40.pt", "m_50.pt", "notes.txt"]


@slow
def test_a_best_snapshot_that_retention_deleted_is_said_to_be_gone(rankwatch, tmp_path):
    train(rankwatch, "keep2 0.9 0.1 0.3 0.6")
    best = rankwatch("snapshots", "last", "--best")
    assert best.stdout == f"{tmp_path}/ck/m_30.pt\n"
    assert "m_20.pt has test_loss 0.1, but it is missing" in best.stderr
    for action in (("--pick", 20), ("--path", "--step", 20)):
        assert rankwatch("snapshots", "last", *action, check=False).returncode == 1
    rankwatch("snapshots", "last", "--pick")
    (tmp_path / "ck/m_30.pt").unlink()
    assert "is missing. Pick another" in rankwatch("restart", "last", "--from", "best", check=False).stderr
    (tmp_path / "ck").rename(tmp_path / "moved")
    assert rankwatch("snapshots", "last", "--dir", "moved", "--best").stdout == f"{tmp_path}/moved/m_40.pt\n"


@slow
def test_a_log_on_another_host_is_read_and_its_snapshots_are_looked_at_there(rankwatch, tmp_path, ck):
    (tmp_path / "it's $(a) log.gz").write_bytes(gzip.compress(log_of("ck").encode()))
    source = f"n2:{tmp_path}/it's*"
    best = rankwatch.json("snapshots", source)["best"]
    assert (best["host"], best["path"], best["state"]) == ("n2", f"{ck}/m_20.pt", "ok")
    assert len(rankwatch.json("metrics", source)["series"][0]["points"]) == len(LOSSES)
    absent = rankwatch("metrics", "n2:absent.log", check=False)
    assert (absent.returncode, "no file n2:absent.log" in absent.stderr) == (2, True)


def test_pruning_spares_what_is_linked_open_or_changed(ck):
    (ck / "best.pt").symlink_to("m_10.pt")
    with (ck / "m_30.pt").open("ab"):
        problems = pruned(log_of(ck), 1, str(ck), meanwhile=lambda: save(ck / "m_40.pt", 60))
    assert problems == [f"{ck}/m_40.pt was not deleted: it has changed since it was listed."]
    assert len(os.listdir(ck)) == 6
    assert pruned(log_of(ck), 1, str(ck)) == []
    assert sorted(os.listdir(ck)) == ["best.pt", "m_10.pt", "m_20.pt", "m_40.pt"]


def test_pruning_keeps_a_whole_snapshot_behind_a_newer_one_that_is_cut_off(ck):
    for step in (10, 50):
        (ck / f"m_{step}.pt").write_bytes((ck / "m_20.pt").read_bytes()[:60])
        os.utime(ck / f"m_{step}.pt", (1e9 + step, 1e9 + step))
    pruned(log_of(ck), 0)
    assert sorted(os.listdir(ck)) == ["m_40.pt", "m_50.pt"]


def test_pruning_needs_results_and_never_takes_a_folder_of_other_things(ck, tmp_path):
    with pytest.raises(RankwatchError, match="none is the best"):
        pruned(log_of(ck).replace("val_loss", "loss"), 2)
    save(tmp_path / "results/model.pt")
    pruned(f"step 5 val_loss=1.5\nSaving model checkpoint to {tmp_path}/results\n" + log_of(ck), 1)
    assert (tmp_path / "results/model.pt").exists()


def test_companions_are_fetched_and_pruned_with_their_snapshot(tmp_path):
    for step in LOSSES:
        for ending in ("index", "data-00000-of-00001"):
            (path := tmp_path / f"model.ckpt-{step}.{ending}").write_bytes(b"x" * 100)
            os.utime(path, (1e9 + step, 1e9 + step))
    text = log_of(tmp_path, "model.ckpt-{}.index")

    async def fetch_best(shelf, listing):
        await fetch(shelf.fleet, await plan_fetch(shelf, listing, shelf.chosen(listing), str(tmp_path / "out")))

    with_shelf(text, fetch_best)
    assert sorted(os.listdir(tmp_path / "out")) == ["model.ckpt-20.data-00000-of-00001", "model.ckpt-20.index"]
    pruned(text, 1)
    assert sorted(path.name[11:13] for path in tmp_path.glob("model*")) == ["20", "20", "50", "50"]


def test_a_folder_is_fetched_whole_or_not_at_all(tmp_path):
    for name in ("model.pt", "inner/optimizer.pt"):
        save(tmp_path / "checkpoint-20" / name, payload=os.urandom(3 << 20))
    save(tmp_path / "out/checkpoint-20/old.pt")

    def fetched(progress):
        async def action(shelf, listing):
            plan = await plan_fetch(shelf, listing, listing.find("20"), str(tmp_path / "out"))
            await fetch(shelf.fleet, plan, progress)
            return plan.size

        return with_shelf(log_of(tmp_path, "checkpoint-{}"), action)

    with pytest.raises(RankwatchError, match="changed while it was being copied"):
        fetched(lambda _: save(tmp_path / "checkpoint-20/model.pt", payload=os.urandom(3 << 20)))
    assert [path.name for path in sorted((tmp_path / "out").rglob("*"))] == ["checkpoint-20", "old.pt"]
    told = []
    assert fetched(told.append) == told[-1] > told[0]
    for name in ("model.pt", "inner/optimizer.pt"):
        assert (tmp_path / "out/checkpoint-20" / name).read_bytes() == (tmp_path / "checkpoint-20" / name).read_bytes()
    assert not (tmp_path / "out/checkpoint-20/old.pt").exists()
