"""Reading million-line logs, against scripts written for just those logs. Run it as `python benchmarks/parsing.py`.

Each side is a whole process, from its start to its printed answer, with nothing cached but the file's pages.
Only ours has to recognise the format. The two take turns, and their answers must agree.
"""

import argparse
import json
import os
import random
import resource
import statistics
import string
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

LIMIT, GOAL = 1.0, 0.5
UNIQUE_LINES_A_SECOND = 100_000
SENTENCE = """the worker opened a file and sent its request to another server which was busy with reading writing or
checking images from this folder so it waited for more memory before trying again then finished without any error while
our model kept every value that these users asked about during their first long day of real work on several machines"""
WORDS = SENTENCE.split()

CAFFE_SCRIPT = r"""
import re, sys
testing = re.compile(r"Iteration (\d+), Testing net")
result = re.compile(r"Test loss: (\S+)")
saving = re.compile(r"Snapshotting to binary proto file (\S+_iter_(\d+)\.caffemodel)")
step, losses, paths = None, {}, {}
for line in open(sys.argv[1]):
    if found := testing.search(line):
        step = int(found[1])
    elif found := result.search(line):
        losses[step] = float(found[1])
    elif found := saving.search(line):
        paths[int(found[2])] = found[1]
print(paths[min((step for step in paths if step in losses), key=losses.get)])
"""

MXNET_SCRIPT = r"""
import json, re, sys
speed = re.compile(r"Epoch\[(\d+)\] Batch \[\d+-(\d+)\]\sSpeed: (\S+) samples/sec\saccuracy=(\S+)")
test = re.compile(r"Epoch\[(\d+)\] Validation-accuracy=(\S+)")
series = {"speed": [], "accuracy": [], "test_accuracy": []}
for line in open(sys.argv[1]):
    if found := speed.search(line):
        epoch, step = int(found[1]), int(found[2])
        series["speed"].append((step, epoch, float(found[3])))
        series["accuracy"].append((step, epoch, float(found[4])))
    elif found := test.search(line):
        series["test_accuracy"].append((None, int(found[1]), float(found[2])))
if "--json" in sys.argv:
    print(json.dumps({"series": [
        {"name": name, "points": [{"step": s, "epoch": e, "value": v} for s, e, v in points]}
        for name, points in series.items()
    ]}))
else:
    for name, points in series.items():
        values = [point[2] for point in points]
        print(name, f"{len(values):,}", values[-1], min(values), max(values))
"""


class Row(NamedTuple):
    """Median seconds, by the clock and of CPU."""

    what: str
    peer_name: str
    ours: float
    peer: float
    our_cpu: float
    peer_cpu: float

    @property
    def ratio(self) -> float:
        return self.ours / self.peer


def caffe_lines(chance: random.Random) -> Iterator[str]:
    for step in count(20, 20):
        head = f"I0304 {step // 36000 % 24:02}:{step // 600 % 60:02}:{step // 10 % 60:02}.{step % 999983:06}  4242"
        loss, rate = 0.2 + chance.random() * 2, chance.uniform(8, 12)
        if step % 5000 == 0:
            yield f"{head} solver.cpp:447] Snapshotting to binary proto file snap/net_iter_{step}.caffemodel\n"
        if step % 1000 == 0:
            yield f"{head} solver.cpp:330] Iteration {step}, Testing net (#0)\n"
            yield f"{head} solver.cpp:384] Test loss: {loss:g}\n"
            yield f"{head} solver.cpp:397]     Test net output #0: accuracy = {chance.random():g}\n"
            yield f"{head} solver.cpp:397]     Test net output #1: loss = {loss:g} (* 1 = {loss:g} loss)\n"
        yield f"{head} solver.cpp:218] Iteration {step} ({rate:g} iter/s, {20 / rate:g}s/20 iters), loss = {loss:g}\n"
        yield f"{head} solver.cpp:237]     Train net output #0: loss = {loss:g} (* 1 = {loss:g} loss)\n"
        yield f"{head} sgd_solver.cpp:105] Iteration {step}, lr = 0.01\n"


def mxnet_lines(chance: random.Random) -> Iterator[str]:
    for epoch in count():
        head = f"2024-03-04 10:{epoch % 60:02}:00,000 Epoch[{epoch}]"
        for batch in range(20, 20001, 20):
            speed, accuracy = chance.uniform(900, 1200), chance.random()
            yield f"{head} Batch [{batch - 20}-{batch}]\tSpeed: {speed:.2f} samples/sec\taccuracy={accuracy:f}\n"
        yield f"{head} Time cost={chance.uniform(90, 110):.3f}\n"
        yield f'{head[:23]} Saved checkpoint to "net-{epoch + 1:04}.params"\n'
        yield f"{head} Validation-accuracy={chance.random():f}\n"


def unique_lines(chance: random.Random) -> Iterator[str]:
    """No two have the same shape, as in a log of requests, file names or generated text."""
    for step in count():
        stamp = f"2024-03-04 10:{step // 60 % 60:02}:{step % 60:02},{step % 1000:03} - INFO -"
        words = " ".join(chance.choices(WORDS, k=chance.randint(4, 10)))
        name = "".join(chance.choices(string.ascii_lowercase, k=chance.randint(4, 12)))
        yield f"{stamp} {words} /data/{name}.jpg id={chance.getrandbits(48):x} in {chance.randrange(900)} ms\n"
        if step % 100 == 0:
            yield f"{stamp} step {step} loss={chance.random():.4f} after {name}\n"


def unique_lines_a_second(lines: int = 500_000, repeats: int = 3) -> float:
    """For the whole command, by its CPU time."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        text = "".join(islice(unique_lines(random.Random(1)), lines))
        (folder / "unique.log").write_text(text)
        turns = [_time(["-m", "rankwatch", "metrics", "unique.log", "--json"], folder, "ours") for _ in range(repeats)]
        [loss] = json.loads((folder / "ours").read_text())["series"]
        if len(loss["points"]) != text.count("loss="):
            raise SystemExit("metrics missed some of the losses among the unique lines.")
    return lines / statistics.median(cpu for _, cpu in turns)


def measure(lines: int = 1_000_000, repeats: int = 5) -> list[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for log, made in (("caffe.log", caffe_lines), ("mxnet.log", mxnet_lines)):
            with (folder / log).open("w") as file:
                file.writelines(islice(made(random.Random(1)), lines))
        cases = (
            ("snapshots", CAFFE_SCRIPT, "caffe.log", "--best"),
            ("metrics", MXNET_SCRIPT, "mxnet.log"),
            ("metrics", MXNET_SCRIPT, "mxnet.log", "--json"),
        )
        rows = [_compare(folder, repeats, *case) for case in cases]
        return [*rows, *(_why_against_metrics(folder, repeats, log) for log in ("caffe.log", "mxnet.log"))]


def _why_against_metrics(folder: Path, repeats: int, log: str) -> Row:
    """Here the peer is our own `metrics`, which reads the same file."""
    with (folder / log).open("a") as file:
        file.write('Traceback (most recent call last):\n  File "train.py", line 9, in <module>\nKeyError: 5\n')
    sides = {"ours": "why", "peer": "metrics"}
    turns = [
        [_time(["-m", "rankwatch", word, log], folder, side) for side, word in sides.items()] for _ in range(repeats)
    ]
    if "KeyError: 5" not in (folder / "ours").read_text():
        raise SystemExit(f"why did not find the failure at the end of {log}.")
    return _medians(f"why {log}", "`metrics` on it", turns)


def _medians(what: str, peer_name: str, turns: list[list[tuple[float, float]]]) -> Row:
    return Row(
        what, peer_name, *(statistics.median(turn[side][kind] for turn in turns) for kind in (0, 1) for side in (0, 1))
    )


def _compare(folder: Path, repeats: int, command: str, script: str, *arguments: str) -> Row:
    sides = {"ours": ["-m", "rankwatch", command], "peer": ["-c", script]}
    turns = [[_time([*start, *arguments], folder, side) for side, start in sides.items()] for _ in range(repeats)]
    if _answer(folder / "ours") != _answer(folder / "peer"):
        raise SystemExit(f"The answers of {command} and of the script differ.")
    return _medians(" ".join((command, *arguments)), "a regex script", turns)


def _time(arguments: list[str], folder: Path, output: str) -> tuple[float, float]:
    environment = {**os.environ, "RANKWATCH_HOME": str(folder / "home")}
    with (folder / output).open("w") as file:
        start, cpu = time.perf_counter(), _children_cpu()
        subprocess.run(
            [sys.executable, *arguments], cwd=folder, env=environment, stdout=file, stderr=subprocess.PIPE, check=True
        )
        return time.perf_counter() - start, _children_cpu() - cpu


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _answer(path: Path) -> object:
    """Every point of a JSON document, the counts in a table, or a path."""
    text, wanted = path.read_text(), ("speed", "accuracy", "test_accuracy")
    if text.startswith("{"):
        series = json.loads(text, object_hook=lambda each: tuple(each.values()) if "value" in each else each)["series"]
        return {each["name"]: each["points"] for each in series if each["name"] in wanted}
    rows = [[cell for cell in line.split() if cell != "-"] for line in text.splitlines()]
    return {row[0]: row[1] for row in rows if row[0] in wanted} or text


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    rows = measure(args.lines, args.repeats)
    for row in rows:
        print(
            f"{row.what:28} {row.ours:5.2f} s, peer {row.peer:5.2f} s: {row.ratio:.2f} x"
            f" (CPU {row.our_cpu:.2f} s and {row.peer_cpu:.2f} s: {row.our_cpu / row.peer_cpu:.2f} x)"
        )
    print(f"Each must be at most {LIMIT} x; the goal is {GOAL} x.")
    pace = unique_lines_a_second()
    print(f"Lines that all differ: {pace:,.0f} a second. It must be at least {UNIQUE_LINES_A_SECOND:,}.")
    return pace < UNIQUE_LINES_A_SECOND or any(row.ratio > LIMIT for row in rows)


if __name__ == "__main__":
    sys.exit(main())
