import csv
import json

import pytest

from rankwatch.cli.main import main
from tests.diagnosis.imbalance import made

NAME = "perf-skl-a-2-2-16-1024"
ROWS = made.rows(slow={(2, "batch_read"): 4})


@pytest.fixture
def trace(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made.write(tmp_path / NAME, ROWS)

    def call(*args, status=0):
        assert main(["trace", *args]) == status
        return capsys.readouterr()

    return call


def test_json(trace):
    (run,) = json.loads(trace(NAME + "/", "--json").out)["runs"]
    expected = {"arch": "SKL", "nodes": 2, "ppn": 2, "ranks": 4, "batches": 60, "incomplete_batches": 0}
    assert run.items() >= (expected | {"samples": 1024, "allreduce_bytes": 60 * 100_000}).items()
    assert run["actual"]["tps"] == pytest.approx(1024 / (ROWS[0, :, 4].sum() / 1e6))
    assert [(one["rank"], one["phase"]) for one in run["stragglers"]] == [(2, "batch_read")]


def test_text_has_the_verdict_and_what_was_left_out(trace, tmp_path):
    (tmp_path / NAME / "Trace.0").write_text(made.text(ROWS[0])[:-20])
    lines = trace(NAME).out.splitlines()
    assert lines[1].startswith("rank 2 is 30")
    assert lines[2] == "left out: 1 incomplete batch, 1 cut-off last row"


def test_csv_and_flags_for_any_other_name(trace, tmp_path):
    made.write(tmp_path / "=cmd", ROWS)
    named, other = csv.DictReader(trace(NAME, "=cmd", "--csv", "--batch", "2", "--ppn", "2").out.splitlines())
    assert (other["name"], other["nodes"], other["samples"], other["stragglers"]) == (
        "'=cmd",
        "2",
        "480",
        "2:batch_read",
    )
    assert named["actual_tps"] == other["actual_tps"] != ""


def test_a_missing_rank_is_refused_with_a_remedy_that_works(trace, tmp_path):
    (tmp_path / NAME / "Trace.1").unlink()
    assert "missing rank 1" in trace(NAME, status=2).err
    (run,) = json.loads(trace(NAME, "--ranks", "3", "--json").out)["runs"]
    assert (run["ranks"], run["nodes"], run["missing_ranks"]) == (3, None, [1])


def test_charts_of_one_folder_and_of_two_with_one_name(trace, tmp_path):
    trace(NAME, "--out", "one")
    assert sorted(path.stem for path in (tmp_path / "one").iterdir()) == [
        "actual-best",
        "batches",
        "heatmap",
        "ranks",
        "spread",
    ]
    made.write(tmp_path / "old" / NAME, ROWS)
    trace(NAME, f"old/{NAME}", "--out", "two")
    assert len(list((tmp_path / "two").iterdir())) == 9
    assert f"old/{NAME}" in (tmp_path / "two/actual-best.svg").read_text()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["."], "no Trace.* files"),
        (["no/such"], "no/such"),
        ([f"{NAME}/Trace.0"], "is a file"),
        ([NAME, "--batch", "0"], "above 0"),
        ([NAME, "--csv", "--json"], "not both"),
        ([NAME, "--out", f"{NAME}/Trace.0"], "Name another folder"),
        ([NAME, "--nodes", "2", "--ppn", "2", "--ranks", "3"], "Drop one"),
    ],
)
def test_unusable_input(trace, args, message):
    assert message in trace(*args, status=2).err


def test_a_folder_on_another_host(rankwatch, lab):
    folder = made.write(lab.home / "my [traces]" / NAME, ROWS)
    here, *there = rankwatch.json("trace", folder, f"n1:{folder}", f"n2:my [traces]/{NAME}/")["runs"]
    assert [run | {"name": ""} for run in there] == [here | {"name": ""}] * 2
    (folder / "Trace.3").write_text("oops\n")
    for source, status, message in ((f"n1:{folder}", 2, f"n1:{folder}/Trace.3:1:"), ("n1:none", 2, "no Trace.* files")):
        result = rankwatch("trace", source, check=False)
        assert (result.returncode, message in result.stderr) == (status, True), result.stderr


def test_the_verdict_is_about_recent_batches_unless_asked_otherwise(tmp_path, capsys):
    def verdict(*flags):
        assert main(["trace", str(tmp_path / "trace"), "--json", *map(str, flags)]) == 0
        found = json.loads(capsys.readouterr().out)["runs"][0]
        return found["judged_batches"], [straggler["rank"] for straggler in found["stragglers"]]

    rows = made.rows(4, 3000)
    rows[:, -40:] = made.rows(4, 3000, {(2, "forward"): 4})[:, -40:]
    made.write(tmp_path / "trace", rows)
    assert (verdict(), verdict("--all"), verdict("--last", 20)) == ((200, [2]), (3000, []), (20, [2]))
    made.write(tmp_path / "trace", rows[:, [*range(500), *range(2970, 3000)]])  # stopped, and started again
    assert verdict() == (30, [2])
