"""Launching small Python programs as runs, and looking at them from outside."""

import json
import textwrap

from tests.lab.waiting import until

PRELUDE = """\
import os, signal, subprocess, sys, time
RANK = int(os.environ.get("RANK", -1))
ATTEMPT = int(os.environ.get("RANKWATCH_ATTEMPT", 0))

def await_file(name):
    while not os.path.exists(name):
        time.sleep(0.02)

def train(until_file="stop", pace=0.1):
    step = 0
    while not os.path.exists(until_file):
        step += 1
        print("step", step, "loss=%f" % (1 / step))
        time.sleep(pace)

"""


def program(source):
    """The command for a program that may use what PRELUDE defines."""
    return ["--", "python3", "-c", PRELUDE + textwrap.dedent(source)]


class Job:
    """A detached run of `source`, or of a command as a list. It works in the folder that `rankwatch` is run in."""

    def __init__(self, rankwatch, source, *options, hosts="n1,n2"):
        self.rankwatch = rankwatch
        command = program(source) if isinstance(source, str) else ["--", *source]
        self.id = rankwatch.json("run", "--detach", "-H", hosts, *options, *command)["id"]
        self.folder = rankwatch.home / "runs" / self.id

    def status(self):
        return self.rankwatch.json("status", self.id)

    def until(self, condition, timeout=90):
        """The first status for which the condition holds."""
        seen = []

        def look():
            seen[:] = [self.status()]
            return condition(seen[0])

        try:
            until(look, timeout)
        except AssertionError:
            raise AssertionError(f"The last status: {seen}\nThe events: {self.events()}") from None
        return seen[0]

    def until_state(self, state):
        return self.until(lambda status: status["state"] == state)

    def until_training(self, step=5):
        return self.until(lambda status: (status["step"] or 0) >= step)

    def wait(self):
        return self.rankwatch.json("wait", self.id, "--timeout", 100, check=False)

    def log(self, rank, *options):
        return self.rankwatch("logs", self.id, "--rank", rank, *options, text=False).stdout

    def events(self):
        return [json.loads(line) for line in (self.folder / "journal.jsonl").read_text().splitlines()]

    def touch(self, name):
        (self.rankwatch.cwd / name).touch()
