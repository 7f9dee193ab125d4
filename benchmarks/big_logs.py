"""Large logs: copying one, opening one, reading one, and coming back to a week of them."""

import filecmp
import os
import random
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

import psutil

from benchmarks import parsing
from benchmarks.measuring import Row, await_calm, bench, in_turns, seconds
from tests.lab import Terminal, until

WEEK_S = 7 * 24 * 3600


def write_log(path, size):
    block = "".join(islice(parsing.mxnet_lines(random.Random(1)), 20_000)).encode()
    with path.open("wb") as log:
        while log.tell() < size:
            log.write(block)
        log.write(b"the last line\n")


def copying():
    with bench() as (lab, rankwatch):
        source, copy = rankwatch.cwd / "source.log", rankwatch.cwd / "copy.log"
        write_log(source, 500e6)
        job = f"until [ -e go ]; do sleep 0.1; done; cat {source}; touch written; sleep 600"

        def ours(output):
            run = rankwatch.json("run", "-H", "n1", "--detach", "--", "sh", "-c", job)
            rankwatch.kill_supervisors()
            (rankwatch.cwd / "go").touch()
            until((rankwatch.cwd / "written").exists)
            await_calm()
            with open(output, "wb") as file:
                taken = seconds(lambda: rankwatch("logs", run["id"], "--rank", 0, stdout=file))
            stored = rankwatch.home / "runs" / run["id"] / "attempts/1/worker-0.log"
            assert filecmp.cmp(source, copy if output == copy else stored, shallow=False)
            rankwatch("kill", run["id"])
            rankwatch("rm", run["id"])
            for name in ("go", "written", "copy.log"):
                (rankwatch.cwd / name).unlink(missing_ok=True)
            return taken

        def peer():
            await_calm()
            with copy.open("wb") as file:
                return seconds(lambda: subprocess.run(["ssh", "-F", lab.ssh_config, "n1", "cat", source], stdout=file))

        once, twice, by_ssh = in_turns(3, lambda: ours(os.devnull), lambda: ours(copy), peer)
    yield Row("copying a 500 MB log into the run's folder", "s", once, 2, 1.3, "ssh cat", by_ssh)
    yield Row("the same, and into a second file by `logs --rank 0 > file`", "s", twice, None, None, "ssh cat", by_ssh)


def opening():
    with bench() as (_, rankwatch):

        def first_screen(name):
            await_calm()
            with Terminal(rankwatch, "watch", name) as app:
                return app.shows("the last line") - app.began

        write_log(rankwatch.cwd / "big.log", 2e9)
        write_log(rankwatch.cwd / "small.log", 2e6)
        big, small = in_turns(5, lambda: first_screen("big.log"), lambda: first_screen("small.log"))
    yield Row("first screen of a 2 GB log", "s", big, 1.5, 1.1, "a 2 MB log", small)


def reading():
    for row in parsing.measure():
        yield Row(f"{row.what}, a million lines", "s", row.ours, parsing.LIMIT, parsing.GOAL, row.peer_name, row.peer)
    limit = 1e6 / parsing.UNIQUE_LINES_A_SECOND
    yield Row("metrics, a million lines that all differ: CPU", "s", 1e6 / parsing.unique_lines_a_second(), limit)


# A child starts with its parent's peak, and this process may have grown large in an earlier part.
PEAK_OF_CHILD = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def memory():
    with tempfile.TemporaryDirectory() as folder:
        write_log(log := Path(folder, "big.log"), 1e9)
        for flags in ([], ["--json"]):
            command = [sys.executable, "-m", "rankwatch", "metrics", log, *flags]
            peak_kb = int(subprocess.check_output([sys.executable, "-c", PEAK_OF_CHILD, *command]))
            yield Row(" ".join(["peak memory on a 1 GB log: metrics", *flags]), "MB", peak_kb * 1024 / 1e6, 400)


def fetching():
    """Bytes are counted as the loopback device carries them, so other traffic there counts against us."""
    with bench() as (_, rankwatch):
        write_log(log := rankwatch.cwd / "far.log", 100e6)

        def carried():
            before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
            printed = rankwatch("metrics", f"n1:{log}").stdout
            megabytes = (psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before) / 1e6
            assert printed == rankwatch("metrics", log).stdout
            return megabytes

        first = carried()
        with log.open("a") as file:
            file.writelines(islice(parsing.mxnet_lines(random.Random(2)), 10_000))
        second = carried()
    yield Row("`metrics HOST:PATH` again, after a 100 MB log grew by 1 MB", "MB", second, 0.02, None, "at first", first)


def reattaching():
    """The lines are written at once, and read by the supervisor, as they would have been over the week."""
    lines = f"seq {WEEK_S} | sed 's/.*/step & loss=0.5 900.5 samples\\/sec/'; sleep 600"
    with bench() as (_, rankwatch):
        rankwatch("run", "-H", "n1", "--per-host", 8, "--detach", "--stall-after", "1h", "--", "sh", "-c", lines)
        until(lambda: {p["step"] for p in rankwatch.json("status", "last")["processes"]} == {WEEK_S}, 600)
        until(lambda: list(rankwatch.home.glob("runs/*/attempts/1/cache")), 120)
        await_calm()
        with Terminal(rankwatch, "watch", "last") as app:
            taken = app.shows("[\u2801-\u28ff]{20}") - app.began
    yield Row("plots of 8 ranks with a week of points each, on attaching", "s", taken, 10)
