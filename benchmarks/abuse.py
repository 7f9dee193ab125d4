"""Floods, and a soak with cut connections and killed supervisors."""

import filecmp
import os
import random
import statistics
import subprocess
import time

from benchmarks.many_ranks import line_delays
from benchmarks.measuring import LIGHT_RANK, Row, bench, megabytes, percentile
from tests.lab import Terminal, until

FLOODS = {
    "300 MB with no newline": "head -c 300000000 /dev/zero | tr '\\0' x; sleep 600",
    "100,000 lines/s": "for ((n = 0; ; n += 10000)); do seq -f 'step %.0f loss=1' $n $((n + 9999)); sleep 0.09; done",
}
SOAK_S = float(os.environ.get("SOAK_S", 1200))


def floods():
    for name, flood in FLOODS.items():
        # Rank 0 prints ten lines a second, and its log is the one on screen.
        job = f'if [ $RANK = 1 ]; then sleep 5; {flood}; fi; while :; do echo "T$EPOCHREALTIME"; sleep 0.1; done'
        with bench() as (lab, rankwatch):
            with Terminal(rankwatch, "run", "-H", "n1", "--per-host", 2, "--", "bash", "-c", job) as app:
                began, peak = app.shows("log: rank 0") + 2, 0
                ours = [app.process, *rankwatch.supervisors()]
                while time.time() < began + 20:
                    peak = max(peak, megabytes(ours))
                    time.sleep(0.2)
                delay = percentile(line_delays(app, began), 0.99)
                app.answer_s("k", "TERM comes first")
                killing = app.answer_s("y", "are gone")
            rankwatch("wait", "last", check=False)
            assert logs_are_equal(rankwatch, lab)
        yield Row(f"a rank floods ({name}): another's line reaches the screen", "s", delay, 1, 0.5)
        yield Row(f"a rank floods ({name}): confirmed kill", "s", killing, 1)
        yield Row(f"a rank floods ({name}): peak memory of the app and the supervisor", "MB", peak, 250)


def logs_are_equal(rankwatch, lab):
    stored = next(rankwatch.home.glob("runs/*/attempts/1"))
    written = list(lab.home.rglob("worker-*.log"))
    return bool(written) and all(filecmp.cmp(log, stored / log.name, shallow=False) for log in written)


def soak():
    """64 ranks at 20 lines a second. One app stays open throughout, while supervisors come and go."""
    chance, hosts = random.Random(1), ["c1", "c2", "c3", "c4"]
    rank = [*LIGHT_RANK[:2], LIGHT_RANK[2].replace("read -t 1 ", "read -t 0.05 ")]
    with bench(hosts=4) as (lab, rankwatch), lab.cuttable(*hosts) as net:
        rankwatch("run", "-H", ",".join(hosts), "--per-host", 16, "--detach", "--", *rank)
        sizes, waiting = [], None
        with Terminal(rankwatch, "watch", "last", "--read-only") as app:
            while time.time() < app.began + SOAK_S:
                net.cut(host := chance.choice(hosts))
                time.sleep(chance.uniform(0, 5))
                if chance.random() < 0.4:
                    if waiting:  # It would start supervisors as fast as we kill them.
                        waiting.kill()
                    rankwatch.kill_supervisors()
                    time.sleep(chance.uniform(0, 3))
                    waiting = rankwatch.start("wait", "last", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
                net.restore(host)
                time.sleep(chance.uniform(0, 5))
                sizes.append(megabytes([app.process]))
        rankwatch("kill", "last")
        until(lambda: logs_are_equal(rankwatch, lab))
    quarter = len(sizes) // 4
    early, late = statistics.median(sizes[quarter : 2 * quarter]), statistics.median(sizes[-quarter:])
    what = f"memory at the end of a {SOAK_S / 60:.0f}-minute soak; the logs compare equal"
    yield Row(what, "MB", late, 1.1, None, "its second quarter", early)
