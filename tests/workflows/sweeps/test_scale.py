"""Sweeps of a user's own program, through the command line and SSH."""

import json
import signal
from xml.etree import ElementTree

import pytest
from msgspec.structs import asdict

from rankwatch.cli.main import main
from rankwatch.workflows.benchmarks.scaling import Result
from tests.lab import until
from tests.workflows.sweeps.helpers import store_with_one_short_limit

# Each worker's speed is 100 on one host and 80 on more. A file NAME_DEVICES makes that point misbehave.
TRAIN = """
import itertools, os, sys, time
nodes, total, rank = int(sys.argv[1]), sys.argv[2], os.environ["RANK"]
assert os.environ["WORLD_SIZE"] == total
wish = lambda name: os.path.exists(f"{name}_{total}")
open(f"started_{total}", "w").close()
while wish("wait"):
    time.sleep(0.02)
for step in itertools.count():
    if not (wish("mute") and rank == "1"):
        print(f"step {step} speed {(100 if nodes == 1 else 80) if step else 1} samples/s")
    if step == 30 and wish("crash") and rank == "1":
        raise ValueError("no luck")
    if step == 30 and not wish("endless") and not wish("crash"):
        break
    time.sleep(0.02 * (step > 30))
"""
COMMAND = ("--", "python3", "train.py", "{nodes}", "{total_devices}")
slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def wish(tmp_path, monkeypatch):
    (tmp_path / "train.py").write_text(TRAIN)
    monkeypatch.chdir(tmp_path)
    return lambda *names: [(tmp_path / name).touch() for name in names]


def column(document, key):
    return [point[key] for point in document["networks"][0]["points"]]


def test_a_sweep_stops_an_endless_point_and_writes_the_old_files(rankwatch, tmp_path, wish):
    wish("endless_4")
    (tmp_path / "hosts").write_text("n1\nn2\nn3\n")
    (out := tmp_path / "benchmark").mkdir()
    (out / "benchmark.log").touch()
    (out / "speedup.svg").touch()
    found = rankwatch.json("scale", "--worker_file", "hosts", "--worker_count", 2, "--gpu_count", 2, *COMMAND)
    assert column(found, "devices") == [1, 2, 4]
    assert column(found, "efficiency") == [1, 1, 0.8]
    assert found["networks"][0]["verdict"] == "efficiency falls from 100% to 80% on going from one host to two"
    assert (out / "train.csv").read_text() == "num_gpus,img_processed_per_sec\n1,100\n2,200\n4,320\n"
    assert (out / "train_4_workers").read_text() == "n1\nn2\n"
    assert "[3] step 9 speed 80" in (out / "train_4_log").read_text()
    assert "train on 4 devices: 320 samples/s" in (out / "benchmark.log").read_text()
    assert "speedup 3.20" in "".join(ElementTree.parse(out / "speedup.svg").getroot().itertext())
    assert len(list(tmp_path.glob("benchmark_*/speedup.svg"))) == 1
    assert rankwatch.json("status", "train_4")["state"] == "succeeded"
    assert not rankwatch.job_processes()

    elsewhere = rankwatch.json("scale", "--show", out.rename(tmp_path / "copied"))
    assert elsewhere["networks"] == found["networks"]


def test_a_crash_and_a_timeout_are_gaps(rankwatch, tmp_path, wish):
    wish("crash_2", "wait_3")
    store_with_one_short_limit(rankwatch, {"hosts": "n1,n2", "command": list(COMMAND[1:])}, 3, "train_3", 1)
    done = rankwatch("scale", "--resume", "--json", check=False)
    found = json.loads(done.stdout)
    assert done.returncode == 1
    assert column(found, "state") == ["succeeded", "failed", "timed-out", "succeeded"]
    assert column(found, "speed") == [100, None, None, 480]
    _, crash, timeout, _ = column(found, "cause")
    assert "no luck" in crash and "timed out after 1s" in timeout
    assert (tmp_path / "benchmark/train.csv").read_text().split()[1:] == ["1,100", "6,480"]
    assert not rankwatch.job_processes()


@slow
def test_the_timeout_flag_limits_a_point(rankwatch, wish):
    wish("wait_1")
    assert "timed out after 1s" in rankwatch("scale", "--timeout", 1, *COMMAND, check=False).stdout


@slow
def test_a_silent_rank_and_a_lost_host_spoil_only_their_points_and_are_not_repeated(rankwatch, wish):
    wish("mute_2")
    found = rankwatch.json("scale", "-H", "n1,n2,refused", "--repeat", 2, *COMMAND, check=False)
    assert column(found, "speed") == [100, None, None]
    assert column(found, "spread") == [0, None, None]
    _, silence, refusal = column(found, "cause")
    assert silence == "rank 1 logged no speed" and "refused" in refusal
    assert len(rankwatch.json("ls")["runs"]) == 4


@slow
def test_a_new_sweep_ends_the_run_of_an_interrupted_one_in_its_folder(rankwatch, tmp_path, wish):
    wish("wait_1")
    first = rankwatch.start("scale", "-H", "n1", *COMMAND)
    until((tmp_path / "started_1").exists)
    assert "still writing" in rankwatch("scale", *COMMAND, check=False).stderr
    first.kill()
    first.wait()
    rankwatch.kill_supervisors()
    rankwatch("scale", "--detach", "--", "echo", "speed 7 samples/s")
    until(lambda: [each["state"] for each in rankwatch.json("scale", "--list")["sweeps"]] == ["succeeded", "stopped"])
    assert not rankwatch.job_processes()
    assert [path.name for path in tmp_path.glob("benchmark/*.csv")] == ["echo.csv"]
    assert [path.name for path in tmp_path.glob("benchmark_*/*.csv")] == ["train.csv"]


@slow
def test_the_next_controller_takes_up_the_run_of_one_that_was_killed(rankwatch, tmp_path, wish):
    wish("wait_2", "endless_2")
    line = ("scale", "-H", "n1,n2", "--gpu_count", 2)
    first = rankwatch.start(*line, *COMMAND)
    until(lambda: list(rankwatch.home.glob("runs/*/attempts/1/started.json"))[1:])
    first.kill()
    first.wait()
    rankwatch.kill_supervisors()
    assert (tmp_path / "benchmark/train.csv").read_text().split()[1:] == ["1,100"]
    assert rankwatch.json("scale", "--list")["sweeps"][0]["state"] == "paused"
    for listing in (["scale", "--list"], ["scale", "--show", "benchmark"], ["ls"]):
        assert "is unsupervised. No further run starts until `rankwatch scale --resume s" in rankwatch(*listing).stderr
    assert "other points" in rankwatch("scale", "--resume", *COMMAND, check=False).stderr
    (tmp_path / "wait_2").unlink()
    assert column(rankwatch.json(*line, "--resume", *COMMAND), "speed") == [100, 200, 320]
    assert len(rankwatch.json("ls")["runs"]) == 3
    assert not rankwatch.job_processes()


@slow
def test_a_sweep_goes_on_when_the_user_leaves_and_can_be_steered(rankwatch, tmp_path, wish):
    wish("wait_1", "wait_2")
    first = rankwatch.start("scale", "-H", "n1", "--gpu_count", 3, *COMMAND)
    until((tmp_path / "started_1").exists)
    first.send_signal(signal.SIGINT)
    assert "goes on" in first.communicate()[1]
    assert first.returncode == 130
    rankwatch("scale", "--skip", "train_1")
    until((tmp_path / "started_2").exists)

    stopped = rankwatch.json("scale", "--stop")
    assert (stopped["state"], column(stopped, "state")) == ("stopped", ["skipped", "pending", "pending"])
    assert not rankwatch.job_processes()

    for path in tmp_path.glob("wait_*"):
        path.unlink()
    without_baseline = rankwatch.json("scale", "--resume")
    assert column(without_baseline, "speed") == [None, 200, 300]
    assert column(without_baseline, "speedup") == [None] * 3
    assert column(rankwatch.json("scale", "--again", "train_1"), "speedup") == [1, 2, 3]
    rankwatch("scale", "--forget")
    assert rankwatch.json("scale", "--list") == {"sweeps": []}
    assert (tmp_path / "benchmark/train.csv").exists()


@slow
def test_results_that_could_not_be_written_are_all_there_after_resuming(rankwatch, tmp_path, wish):
    wish("wait_1")
    first = rankwatch.start("scale", *COMMAND)
    until((tmp_path / "started_1").exists)
    (out := tmp_path / "benchmark").rename(tmp_path / "away")
    out.touch()
    (tmp_path / "wait_1").unlink()
    assert "cannot be written" in first.communicate()[0] and first.returncode == 1
    out.unlink()
    rankwatch("scale", "--resume", "last")
    assert {"train.csv", "train_1_log", "train_1_workers"} <= {path.name for path in out.iterdir()}


@pytest.mark.parametrize("spoiled", [{"name": 3}, {"batch": []}, {"nodes": "two"}, {"samples": "many"}])
def test_a_spoiled_summary_leaves_the_tables_to_decide(tmp_path, capsys, spoiled):
    (tmp_path / "net.csv").write_text("num_gpus,img_processed_per_sec\n1,50\n")
    point = asdict(Result(1, 1, "succeeded", 50.0)) | spoiled
    network = {"name": "net", "batch": 8, "points": [point]} | spoiled
    (tmp_path / "sweep.json").write_text(json.dumps({"format": 1, "networks": [network]}))
    assert main(["scale", "--show", ".", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (column(found, "speed"), column(found, "nodes")) == ([50], [None])


def test_the_old_scripts_tables_are_shown(tmp_path, capsys):
    (tmp_path / "net.csv").write_text("num_gpus,img_processed_per_sec\r\n1,50.0\r\n2,0\r\n16,610\r\n")
    assert main(["scale", "--show", ".", "--json", "--svg", "net.svg"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert column(found, "speedup") == [1, None, 12.2]
    assert "speedup 12.20" in (tmp_path / "net.svg").read_text()
    assert main(["scale", "--show", ".", "--svg", "absent/net.svg"]) == 2
    assert "Cannot write absent/net.svg" in capsys.readouterr().err


def test_a_table_with_no_rows_has_not_succeeded(tmp_path, capsys):
    (tmp_path / "net.csv").write_text("num_gpus,img_processed_per_sec\n")
    assert main(["scale", "--show", ".", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["state"] == "failed"


def test_the_points_of_three_hosts_with_three_devices(capsys):
    assert main(["scale", "--networks", "mlp:8:28", "-H", "a,b,c", "--gpu_count", "3", "--dry-run", "--json"]) == 0
    runs = json.loads(capsys.readouterr().out)["runs"]
    assert [(run["point"], run["workers"], "dist_sync_device" in run["command"]) for run in runs] == [
        ("mlp_1", 1, False),
        ("mlp_2", 1, False),
        ("mlp_3", 1, False),
        ("mlp_6", 2, True),
        ("mlp_9", 3, True),
    ]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("scale", "--networks NAME:BATCH:SIZE"),
        ("scale --networks mlp:8", "NAME:BATCH:SIZE"),
        ("scale --networks googlenet:8:224", "symbols/NAME.py"),
        ("scale --networks mlp:8:28 --worker_count 2", "only 1 host"),
        ("scale --networks mlp:8:28 --gpu_count 0", "whole number"),
        ("scale --networks mlp:8:28 --out .", "would be moved aside"),
        ("scale --networks mlp:8:28 --out train.py", "is a file"),
        ("scale --resume", "No stored sweep"),
        ("scale --show .", "no NAME.csv"),
        ("sparse --stop", "none is stored yet"),
        ("bandwidth --kv-store local --gc-type 2bit", "cannot compress"),
        ("sparse --measure-only io --kvstore local", "uses no kvstore"),
        ("sparse --measure-only communication", "dist_async"),
    ],
)
def test_unusable_input_is_refused_before_anything_starts(line, words, home, capsys):
    assert main(line.split()) == 2
    assert words in capsys.readouterr().err
    assert not list(home.glob("*/*"))
