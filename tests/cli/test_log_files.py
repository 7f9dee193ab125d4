"""`metrics` and `snapshots` on files that something else wrote."""

import bz2
import gzip
import io
import json
import shlex
import zipfile

import pytest

from rankwatch.metrics.log_files import read_log_files
from rankwatch.metrics.parsing.catalog import log_formats
from tests.lab.command import Rankwatch
from tests.metrics.parsing.sampled import SAMPLES, findings, read

LOSSES = {10: 0.75, 20: 0.25, 30: 0.5, 40: 0.125}
LOG = "".join(f"step {n} val_loss={loss}\nsaved checkpoint to ck/m_{n}.pt\n" for n, loss in LOSSES.items())
SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-be"),
    "no last newline": lambda text: text.rstrip("\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode("utf-16")),
    "two gzips": lambda text: gzip.compress(text.encode()[:50]) + gzip.compress(text.encode()[50:]),
}


@pytest.fixture
def rankwatch(home, tmp_path):
    (tmp_path / "train.log").write_text(LOG)
    command = Rankwatch(home, cwd=tmp_path)
    yield command
    command.close()


@pytest.fixture
def saved(tmp_path):
    """Whole snapshots in the form that PyTorch writes."""
    (tmp_path / "ck").mkdir()
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as opened:
        opened.writestr("archive/data.pkl", b"." * 500)
    for step in LOSSES:
        (tmp_path / "ck" / f"m_{step}.pt").write_bytes(archive.getvalue())
    return tmp_path / "ck"


@pytest.mark.parametrize("form", SAVED_AS)
def test_logs_read_alike_however_they_were_saved(tmp_path, form):
    for sample in SAMPLES:
        (tmp_path / "log").write_bytes(SAVED_AS[form](sample.log.decode()))
        [file] = read_log_files([str(tmp_path / "log")], log_formats())
        assert (findings(file.text), file.warning) == (findings(read(sample.log)), None), sample.title


def test_a_cut_off_gzip_gives_what_it_has(tmp_path):
    (tmp_path / "log.gz").write_bytes(gzip.compress(b"step 1 loss=0.5\nstep 2 loss=0.25\n", 0)[:-10])
    [file] = read_log_files([str(tmp_path / "log.gz")], log_formats())
    assert list(file.text.series["loss", None].values) == [0.5]
    assert "cut off" in file.warning


def test_json_from_gzipped_standard_input(rankwatch):
    done = rankwatch("metrics", "-", "--json", input=gzip.compress(b"step 1 loss=0.5\nstep 2 loss=nan\n"), text=False)
    [series] = json.loads(done.stdout)["series"]
    assert (series["name"], series["rank"], series["unit"]) == ("loss", None, None)
    assert series["points"] == [{"step": 1, "epoch": None, "value": 0.5}, {"step": 2, "epoch": None, "value": None}]


def test_csv_from_a_glob_in_natural_order_with_a_pattern(rankwatch, tmp_path):
    for number in (10, 2):
        (tmp_path / f"job-{number}.out").write_text(f"u{number} J 0.5\n")
    done = rankwatch("metrics", "job-*.out", "--csv", "--pattern", r"u(?P<step>\d+) J (?P<loss>\S+)")
    assert done.stdout.splitlines() == ["series,unit,rank,step,epoch,value", "loss,,,2,,0.5", "loss,,,10,,0.5"]


def test_an_unknown_format_shows_the_log_and_how_to_read_it(rankwatch):
    said = rankwatch("metrics", "-", input="\x1b]0;title\x07u1 J 0.5\n").stderr
    assert "  u1 J 0.5\n" in said
    assert "--pattern" in said


@pytest.mark.parametrize(("source", "message"), [("no.log", "no.log"), (".", "is a folder"), ("log.bz2", "bzcat")])
def test_unusable_sources(rankwatch, tmp_path, source, message):
    (tmp_path / "log.bz2").write_bytes(bz2.compress(LOG.encode()))
    done = rankwatch("metrics", source, check=False)
    assert (done.returncode, message in done.stderr) == (2, True)


def test_snapshots_that_are_not_at_hand_are_unchecked(rankwatch):
    best = rankwatch.json("snapshots", "train.log")["best"]
    assert (best["step"], best["value"], best["path"], best["state"]) == (40, 0.125, "ck/m_40.pt", "unchecked")


def test_a_cut_off_snapshot_is_partial_and_not_the_best(rankwatch, saved):
    (saved / "m_40.pt").write_bytes((saved / "m_40.pt").read_bytes()[:300])
    answer = rankwatch.json("snapshots", "train.log")
    assert [each["state"] for each in answer["snapshots"]] == ["ok", "ok", "ok", "partial"]
    assert answer["best"]["step"] == 20


def test_a_deleted_best_is_said_and_never_printed(rankwatch, saved):
    (saved / "m_40.pt").unlink()
    done = rankwatch("snapshots", "train.log", "--best", "--dir", "ck")
    assert done.stdout == "ck/m_20.pt\n"
    assert "ck/m_40.pt has test_loss 0.125, but it is missing" in done.stderr
    absolute = rankwatch.json("snapshots", "-", input=LOG.replace("ck/m_", f"{saved}/m_"))
    assert (absolute["best"]["step"], absolute["snapshots"][-1]["state"]) == (20, "missing")
    assert "give --dir" in rankwatch("snapshots", "train.log", "--best").stderr


def test_with_no_test_result_there_is_no_best(rankwatch, saved):
    done = rankwatch("snapshots", "-", "--dir", "ck", "--json", input="step 10 loss=0.5\n", check=False)
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["best"]) == (1, None)
    assert [each["value"] for each in answer["snapshots"]] == [None] * 4
    assert "recognised" not in done.stderr


@pytest.mark.parametrize("earlier", [(".10.gz", ".2", ".1"), ("-20240131.gz", "-20240201", "-20240202")])
def test_the_parts_of_a_rotated_log_are_read_oldest_first(rankwatch, tmp_path, earlier):
    names = [*(f"b.log{ending}" for ending in earlier), "b.log", "rank.0", "rank.1"]
    for step, name in enumerate(names):
        (tmp_path / name).write_bytes((gzip.compress if name.endswith(".gz") else bytes)(b"step %d loss=1\n" % step))
    for sources in (["b.log*", "rank.*"], sorted(names)):
        [series] = rankwatch.json("metrics", *sources)["series"]
        assert [point["step"] for point in series["points"]] == list(range(6))


def test_explain_shows_each_series_line_and_a_pattern_that_works(rankwatch, tmp_path):
    (tmp_path / "odd.log").write_text(
        "step 1 loss=0.5\n" + "".join(f"<{n}> goodness {n}.5 widgets\n" for n in range(4))
    )
    said = rankwatch("metrics", "odd.log", "--explain").stdout
    assert "loss: from odd.log, by the profile general\n  | step 1 loss=0.5\n" in said
    suggested = shlex.split(said.rpartition("Try ")[2])
    series = rankwatch.json("metrics", "odd.log", "--explain", *suggested)["series"]
    assert [(one["profile"], len(one["points"])) for one in series if one["name"] == "goodness"] == [("pattern", 4)]


def test_a_model_is_refused_by_name(rankwatch, saved):
    done = rankwatch("metrics", "ck/m_10.pt", check=False)
    assert (done.returncode, "ck/m_10.pt is a zipped model" in done.stderr) == (2, True)
