"""A launched job's own metrics files, and other hosts' files."""

import sys

import pytest

from tests.lab import until
from tests.metrics.structured import made

WRITER = f"""
import os, socket, sys, time
sys.path.insert(0, {made.__file__.rpartition("/tests/")[0]!r})
from tests.metrics.structured.made import scalar

def log(name, tag, value, step):
    with open("runs/events.out.tfevents.%d.%s.%s.0" % (began, socket.gethostname(), name), "ab") as file:
        file.write(scalar(tag, value, step))

began = time.time()
os.makedirs("runs", exist_ok=True)
"""


def found(rankwatch, *sources):
    series = rankwatch.json("metrics", *sources)["series"]
    return {one["name"]: (one["source"].rpartition("/")[2][:6], [p["value"] for p in one["points"]]) for one in series}


def test_its_own_event_files_are_found_and_no_others(rankwatch):
    job = WRITER + "log(os.getpid(), 'train/loss', 0.5, 1); log(1, 'val/loss', 9, 1); print('step 1 loss=0.49 lr=0.1')"
    rankwatch("run", "-H", "n1", "--", sys.executable, "-c", job)
    assert found(rankwatch, "last") == {"loss": ("events", [0.5]), "lr": ("log", [0.1])}
    assert rankwatch.json("status", "last")["loss"] == 0.5


@pytest.mark.slow
def test_a_named_table_is_followed_when_it_is_written_anew_and_is_progress(rankwatch):
    (rankwatch.cwd / "old.csv").write_text("step,val_loss\n1,7\n")
    job = """touch -d '1 hour ago' old.csv; echo step,loss > m.csv; n=0
    until [ -e stop ]; do n=$((n+1)); echo $n,0.5 >> m.csv; sleep 0.2; done
    printf 'step,loss,xent\\n1,0.25,3\\n' > m.csv"""
    options = ["--metrics", "*.csv", "--stall-after", 4, "--on-stall", "kill", "--detach"]
    rankwatch("run", "-H", "n1", *options, "--", "sh", "-c", job)
    until(lambda: (rankwatch.json("status", "last")["step"] or 0) > 35)
    (rankwatch.cwd / "stop").touch()
    assert rankwatch.json("wait", "last")["state"] == "succeeded"
    assert found(rankwatch, "last") == {"loss": ("m.csv", [0.25]), "xent": ("m.csv", [3])}


@pytest.mark.slow
def test_a_run_remembers_a_chosen_series_and_runs_are_compared(rankwatch):
    for name, value in (("one", 1), ("two", 2)):
        rankwatch("run", "--name", name, "--", "echo", f"step 1/8 loss={value} xent=0.{value} val_acc=0.5")
    both = rankwatch.json("metrics", "one", "two")
    ids = [run["run"] for run in both["runs"]]
    assert [(one["run"], one["points"][0]["value"]) for one in both["series"] if one["name"] == "loss"] == [
        (ids[0], 1),
        (ids[1], 2),
    ]
    assert both["total_steps"] == 8
    rankwatch("metrics", "one", "--use", "loss=xent")
    chosen = found(rankwatch, "one")
    assert (chosen["loss"], chosen["default_loss"]) == (("log", [0.1]), ("log", [1]))
    assert (
        "better when it is higher"
        in rankwatch("metrics", "one", "--use", "test_loss=test_accuracy", check=False).stderr
    )
    assert found(rankwatch, "one", "--use", "loss=default_loss")["loss"] == ("log", [1])


def test_a_folder_on_another_host_is_fetched_once(rankwatch):
    (path := rankwatch.cwd / "tb" / "events.out.tfevents.1.a").parent.mkdir()
    path.write_bytes(made.events("loss", range(2000)))
    source = f"n1:{path.parent}"
    assert found(rankwatch, source)["loss"][1] == list(range(2000))
    (copy,) = (rankwatch.home / "copies").iterdir()
    # Only a copy that is kept, and not fetched again, still has this change.
    copy.write_bytes(copy.read_bytes().replace(made.scalar("loss", 1000, 1000), made.scalar("loss", -1, 1000)))
    path.write_bytes(made.events("loss", range(2001)))
    assert found(rankwatch, source)["loss"][1] == [*range(1000), -1, *range(1001, 2001)]
    path.write_bytes(made.events("loss", range(1, 2003)))
    assert found(rankwatch, source)["loss"][1] == list(range(1, 2003))
