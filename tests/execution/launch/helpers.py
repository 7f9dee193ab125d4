import json

from rankwatch.store.run import find_run
from tests.lab import until

REPORT = [
    "python3",
    "-c",
    "import json, os, sys; print(json.dumps(dict(env=dict(os.environ), argv=sys.argv[1:], cwd=os.getcwd(), "
    "uid=os.getuid())))",
]


def logs(role="worker", attempt=None):
    """Of the last run, by rank."""
    stored = find_run("last").attempt(attempt)
    return [stored.tail(process) for process in stored.plan.processes if process.role == role]


def reports(attempt=None):
    """What REPORT printed, by rank."""
    return [json.loads(log) for log in logs(attempt=attempt)]


def events(kind):
    return [event.text for event in find_run("last").events() if event.kind == kind]


def workers(run):
    return [process for process in run["processes"] if process["role"] == "worker"]


def status_once(rankwatch, condition, timeout=120):
    return until(lambda: condition(run := rankwatch.json("status", "last", check=False)) and run, timeout)


def has_printed(word):
    return until(lambda: all(word in log for log in logs()), 120)
