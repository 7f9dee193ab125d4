"""A job file whose stages are quick and do as their parameters say, and reading what they did."""

import json

NEW = ("pipeline", "job.toml", "--directory-format", "one")
AGAIN = ("pipeline", "job.toml", "--resume_experiment_id", "one")

STAGE = """\
import json, os, sys, time
stage, folder, *rest = sys.argv[1:]
with open(os.path.join(folder, "calls"), "a") as calls:
    print(json.dumps([stage, *rest]), file=calls)
while os.path.exists("hold-" + stage):
    time.sleep(0.02)
if os.path.exists("fail-" + stage):
    sys.exit("no luck")
if stage == "train":
    losses, first = rest[0].split(":"), int(rest[1])
    for step, loss in enumerate(losses, first):
        path = os.path.join(folder, "snapshots", "step-%d.ckpt" % step)
        with open(path, "w") as snapshot:
            snapshot.write("weights " + loss)
        print("step %d test_loss=%s" % (step, loss))
        print('saved checkpoint to "%s"' % path)
"""

JOB = """\
group = "g"
[parameters]
losses = "0.5:0.2:0.3"
first = 1
note = "plain"
[[stage]]
name = "prepare"
command = "python3 stage.py prepare {experiment_dir} {note}"
[[stage]]
name = "train"
command = "python3 stage.py train {experiment_dir} {losses} {first}"
[[stage]]
name = "export"
command = "python3 stage.py export {experiment_dir} {best_snapshot} {best_loss} {note}"
"""


def write_project(folder):
    (folder / "stage.py").write_text(STAGE)
    (folder / "job.toml").write_text(JOB)


def calls(folder):
    """What the stages of `project` were called with, in order."""
    path = folder / "calls"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def stages_called(folder):
    return [call[0] for call in calls(folder)]


def config(folder):
    return dict(line.split(": ", 1) for line in (folder / "config.txt").read_text().splitlines())


def shown(rankwatch, name="g/one"):
    return rankwatch.json("experiments", name)


def states(document):
    return {stage["name"]: stage["state"] for stage in document["stage_details"]}


def run_of(document, name):
    return next(stage["run"] for stage in document["stage_details"] if stage["name"] == name)
