"""Pruning and fetching."""

import os

import pytest

from rankwatch.errors import RankwatchError
from tests.snapshots.helpers import LOSSES, log_of, pruned, save, save_all, with_source


@pytest.fixture
def ck(tmp_path):
    return save_all(tmp_path / "ck")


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

    async def fetch_best(source):
        await source.fetch(await source.plan_fetch(source.find(), str(tmp_path / "out")))

    with_source(text, fetch_best)
    assert sorted(os.listdir(tmp_path / "out")) == ["model.ckpt-20.data-00000-of-00001", "model.ckpt-20.index"]
    pruned(text, 1)
    assert sorted(path.name[11:13] for path in tmp_path.glob("model*")) == ["20", "20", "50", "50"]


def test_a_fetch_never_replaces_a_folder_that_holds_the_snapshot(tmp_path):
    save(tmp_path / "checkpoint-20/again/checkpoint-20/model.pt")

    async def action(source):
        await source.plan_fetch(source.find("20"), str(tmp_path))

    with pytest.raises(RankwatchError, match="is already in"):
        with_source(log_of(tmp_path / "checkpoint-20/again", "checkpoint-{}"), action)


def test_a_fetch_that_fails_at_its_last_step_keeps_the_earlier_copy(tmp_path, monkeypatch):
    save(tmp_path / "checkpoint-20/model.pt")
    save(tmp_path / "out/checkpoint-20/old.pt")

    def refuse(*_):
        raise OSError(28, "No space left on device")

    async def action(source):
        plan = await source.plan_fetch(source.find("20"), str(tmp_path / "out"))
        monkeypatch.setattr(type(tmp_path), "replace", refuse)
        await source.fetch(plan)

    with pytest.raises(RankwatchError, match="No space"):
        with_source(log_of(tmp_path, "checkpoint-{}"), action)
    assert os.listdir(tmp_path / "out/checkpoint-20") == ["old.pt"]


def test_a_folder_is_fetched_whole_or_not_at_all(tmp_path):
    for name in ("model.pt", "inner/optimizer.pt"):
        save(tmp_path / "checkpoint-20" / name, payload=os.urandom(3 << 20))
    save(tmp_path / "out/checkpoint-20/old.pt")

    def fetched(progress):
        async def action(source):
            plan = await source.plan_fetch(source.find("20"), str(tmp_path / "out"))
            await source.fetch(plan, progress)
            return plan.size

        return with_source(log_of(tmp_path, "checkpoint-{}"), action)

    with pytest.raises(RankwatchError, match="changed while it was being copied"):
        fetched(lambda _: save(tmp_path / "checkpoint-20/model.pt", payload=os.urandom(3 << 20)))
    assert [path.name for path in sorted((tmp_path / "out").rglob("*"))] == ["checkpoint-20", "old.pt"]
    told = []
    assert fetched(told.append) == told[-1] > told[0]
    for name in ("model.pt", "inner/optimizer.pt"):
        assert (tmp_path / "out/checkpoint-20" / name).read_bytes() == (tmp_path / "checkpoint-20" / name).read_bytes()
    assert not (tmp_path / "out/checkpoint-20/old.pt").exists()
