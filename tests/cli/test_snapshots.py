"""`snapshots` on runs and on other hosts' logs."""

import gzip
import os

import pytest

from tests.snapshots.helpers import LOSSES, log_of, save, save_all, train

slow = pytest.mark.slow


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
def test_a_log_on_another_host_is_read_and_its_snapshots_are_looked_at_there(rankwatch, tmp_path):
    ck = save_all(tmp_path / "ck")
    (tmp_path / "it's $(a) log.gz").write_bytes(gzip.compress(log_of("ck").encode()))
    source = f"n2:{tmp_path}/it's*"
    best = rankwatch.json("snapshots", source)["best"]
    assert (best["host"], best["path"], best["state"]) == ("n2", f"{ck}/m_20.pt", "ok")
    assert len(rankwatch.json("metrics", source)["series"][0]["points"]) == len(LOSSES)
    absent = rankwatch("metrics", "n2:absent.log", check=False)
    assert (absent.returncode, "no file n2:absent.log" in absent.stderr) == (2, True)
