"""The slow-rank drill: python -m benchmarks.drill_slow [faults] [healthy] [cost]. Exits 1 if a target is missed.

faults   one of four real DDP ranks is slowed in five ways; is `rankwatch slow` right about rank, cause and cost?
healthy  runs with nothing wrong, half of them with evaluations and saves on rank 0; is there any alarm?
cost     what the probe and the sampling take from a step
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import probe
from benchmarks.measuring import bench
from tests.lab import until

JOB = Path(__file__).with_name("drill_slow_job.py")
FAULTS = ("code", "loader", "gc", "cpu", "inputs")
PLACES = {"code": "log_histograms", "loader": "decode"}
RIVALS = 12
SETTLE_S, BASELINE_S = 0.5, 2
TOGETHER = 5
HEALTHY_S = 50  # A slowdown can be told from about 36 s on.


def launch(rankwatch, *options, forks=()):
    if not (rankwatch.cwd / JOB.name).exists():  # An earlier run may be reading it.
        shutil.copy(JOB, rankwatch.cwd)
    command = ["--profile", "torch", "--env", "OMP_NUM_THREADS=1", "--", "python3", JOB.name, *forks]
    run = rankwatch.json("run", "--detach", *options, *command)["id"]
    return rankwatch.home / "runs" / run


def step_times(folder):
    logs = "".join(path.read_text() for path in folder.glob("attempts/1/*.log"))
    return [float(at) for at in re.findall(r"ended (\d+\.\d{4})", logs)]


def await_steps(rankwatch, folder, count=1):
    """Returns the time of the first."""
    try:
        until(lambda: len(step_times(folder)) >= count, 120)
    except AssertionError:
        raise SystemExit(f"A job did not start:\n{rankwatch('why', folder.name, check=False).stdout}") from None
    return step_times(folder)[0]


def step_s(folder, start, end):
    until(lambda: step_times(folder)[-1] > end)
    times = [at for at in step_times(folder) if start <= at <= end]
    return (times[-1] - times[0]) / (len(times) - 1)


def set_fault(folder, text):
    (folder / "fault.new").write_text(text)
    (folder / "fault.new").replace(folder / "fault")


@contextlib.contextmanager
def rivals(folder):
    """Processes of no job, on the last CPU. Linux may share a CPU out by session, so each has its own."""
    (folder / "mine_coins.sh").write_text("while :; do :; done")
    command = ["taskset", "-c", str(max(os.sched_getaffinity(0))), "sh", "mine_coins.sh"]
    processes = [subprocess.Popen(command, cwd=folder, start_new_session=True) for _ in range(RIVALS)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def trial(rankwatch, folder, kind, rank):
    """Whether the rank and the cause are right, and the cost as told over the cost as measured."""
    set_fault(rankwatch.cwd, f"pin {rank}" if kind == "cpu" else "")
    time.sleep(SETTLE_S + BASELINE_S)
    healthy_until = time.time()
    with rivals(rankwatch.cwd) if kind == "cpu" else contextlib.nullcontext():
        if kind != "cpu":
            set_fault(rankwatch.cwd, f"{kind} {rank}")
        report = rankwatch.json("slow", folder.name)
        ended = time.time()
    healthy_s = step_s(folder, healthy_until - BASELINE_S, healthy_until)
    measured = 100 * (1 - healthy_s / step_s(folder, ended - report["seconds"] - SETTLE_S, ended - SETTLE_S))
    found = report["stragglers"]
    is_right = [(straggler["rank"], straggler["kind"]) for straggler in found] == [(rank, kind)]
    is_right = is_right and PLACES.get(kind, "") in found[0]["where"]
    is_right = is_right and (kind != "cpu" or "mine_coins.sh" in found[0]["cause"])
    print(f"{'right' if is_right else 'WRONG'}  {kind} on rank {rank}, measured {measured:.0f}%: {report['verdict']}")
    return is_right, is_right and abs(found[0]["lost_pct"] / measured - 1) <= 0.25


def faults(options):
    with bench(2) as (_, rankwatch):
        folder = launch(rankwatch, "-H", "n1,n2", "--per-host", 2)
        await_steps(rankwatch, folder, 30)
        results = [trial(rankwatch, folder, kind, turn % 4) for turn in range(options.rounds) for kind in options.kinds]
    right, close = (sum(column) for column in zip(*results, strict=True))
    print(f"rank and cause right in {right} of {len(results)}; cost also within a quarter in {close}")
    return min(right, close) >= 0.9 * len(results)


def alarms_among(count):
    with bench(1) as (_, rankwatch):
        settings = ["-H", "n1", "--env", "DEVICE_S=0.15", "--env", "LENGTH=8", "--env"]
        folders = [launch(rankwatch, *settings, f"EVALUATE_EVERY={80 * (at % 2)}", forks=[4]) for at in range(count)]
        began = max(await_steps(rankwatch, folder) for folder in folders)
        time.sleep(max(0, began + HEALTHY_S - 10 - time.time()))
        asked = [rankwatch.start("slow", folder.name, "--json", stdout=subprocess.PIPE) for folder in folders]
        reports = [json.loads(process.communicate()[0]) for process in asked]
        time.sleep(max(0, began + HEALTHY_S - time.time()))
        alarms = 0
        for folder, report in zip(folders, reports, strict=True):
            events = [json.loads(line) for line in (folder / "journal.jsonl").read_text().splitlines()]
            told = [event["text"] for event in events if event["kind"] == "slowdown"]
            is_alarm = bool(told or report["stragglers"] or len(report["ranks"]) != 4)
            print("ALARM" if is_alarm else "quiet", report["verdict"], *told)
            alarms += is_alarm
        return alarms


def healthy(options):
    alarms = sum(alarms_among(min(TOGETHER, options.runs - done)) for done in range(0, options.runs, TOGETHER))
    print(f"{alarms} alarms in {options.runs} healthy runs")
    return not alarms


def cost(options):
    rows = list(probe.step_rows())
    for row in rows:
        print(f"{row.what}: {100 * (row.figure - 1):.2f}% (at most {100 * (row.limit - 1):.1f}%)")
    return all(row.holds for row in rows)


def main():
    parts = {"faults": faults, "healthy": healthy, "cost": cost}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--rounds", type=int, default=4, help="trials of each fault")
    parser.add_argument("--kinds", nargs="+", choices=FAULTS, default=FAULTS)
    parser.add_argument("--runs", type=int, default=20, help="healthy runs")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)}")
    sys.stdout.reconfigure(line_buffering=True)
    results = [parts[name](options) for name in options.parts or parts]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
