"""The app on 64 hosts, with every rank logging a line a second. CPU and memory include the supervisor's."""

import random
import re
import time

from benchmarks.measuring import LIGHT_RANK, Row, bench, cpu_share, megabytes, percentile
from tests.lab import Terminal

WATCH_S, KEYS = 30, 200


def line_delays(app, since):
    """How long after it was written each line was first drawn."""
    drawn = {}
    for at, text in app.writes:
        for written in re.findall(r"T(\d{10}\.\d{6})", text):
            drawn.setdefault(float(written), at)
    return [at - written for written, at in drawn.items() if written > since]


def measure(per_host):
    with bench(hosts=64) as (_, rankwatch):
        with Terminal(rankwatch, "run", "-H", "n[1-64]", "--per-host", per_host, "--", *LIGHT_RANK) as app:
            app.shows(r"Batch \[20\]", timeout=600)
            began, ours = time.time(), [app.process, *rankwatch.supervisors()]
            cpu = cpu_share(ours, lambda: time.sleep(WATCH_S))
            app.answer_s("2", "all ranks")
            time.sleep(WATCH_S / 3)
            delays = line_delays(app, began)
            app.answer_s("1", "log: rank")
            answers = []
            for _ in range(KEYS):
                time.sleep(random.uniform(0.1, 0.4))
                answers.append(app.answer_s("\x1b[B", r"log: rank \d"))
            memory = megabytes(ours)
        rankwatch("kill", "last", "--grace", 0)
    return percentile(delays, 0.99), 1000 * percentile(answers, 0.95), cpu, memory


def rows():
    names = ("a line reaches the screen (99th percentile)", "a key is answered (95th percentile)", "CPU", "memory")
    units, limits = ("s", "ms", "% of a core", "MB"), (0.5, 50, 30, 250)
    smaller = measure(16)
    for name, unit, figure, limit in zip(names, units, smaller, limits, strict=True):
        yield Row(f"1,024 ranks: {name}", unit, figure, limit)
    for name, unit, figure, before in zip(names, units, measure(64), smaller, strict=True):
        if unit == "ms":
            yield Row(f"4,096 ranks: {name}", unit, figure, 100)
        else:
            yield Row(f"4,096 ranks: {name}", unit, figure, 4, None, "1,024 ranks", before)
