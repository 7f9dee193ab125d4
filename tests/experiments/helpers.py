import json


def calls(folder):
    """What the stages of `project` were called with, in order."""
    path = folder / "calls"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def stages_called(folder):
    return [call[0] for call in calls(folder)]


def config(folder):
    return dict(line.split(": ", 1) for line in (folder / "config.txt").read_text().splitlines())


def states(document):
    return {stage["name"]: stage["state"] for stage in document["stage_details"]}


def run_of(document, name):
    return next(stage["run"] for stage in document["stage_details"] if stage["name"] == name)
