"""The fault drill: real MXNet and PyTorch jobs over SSH, as a user who is not root.

Each trial has two hosts with networks of their own, which takes root to set up. Exits 1 if a target is missed.
"""

import argparse
import contextlib
import math
import random
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from benchmarks import drill_hangs
from benchmarks.drill_cluster import cluster, published
from tests.lab import NamespaceLab, until

FRAMEWORKS = ("mxnet", "torch")
FAULTS = ("stopped", "asleep", "spinning", "killed", "raised", "server killed", "host cut off")
PARTS = ("hangs", "restarts", "faults", "kills", "lookalikes", "healthy")
SLEEPY_PARTS = ("lookalikes", "healthy")  # Their jobs mostly sleep, so many run at once, beside the other parts.
SIZES = {"trials": (1, 5), "healthy": (2, 20), "kills": (10, 200)}  # usually, and with --long
NOTICE_S, RIGHT_SHARE = 15, 0.95
GIVE_UP_S = 90


def command(framework, *options, arguments=()):
    placing = ["-H", "n1,n2", "--per-host", 2, "--profile", framework, "--env", "GLOO_SOCKET_IFNAME=eth0"]
    return ["run", *placing, *options, "--", "python3", "drill_job.py", framework, *arguments]


def fault_trial(framework, fault, seed):
    """Seconds to notice, or None, and whether the first suspect was right."""
    chance = random.Random(seed)
    with cluster() as (lab, rankwatch):
        run = rankwatch.json(*command(framework, "--detach"))
        steps = chance.randint(6, 9)
        until(lambda: (published(rankwatch)["step"] or 0) >= steps, 300)
        time.sleep(chance.random())
        role = "server" if fault == "server killed" else "worker"
        victim = chance.choice([process for process in run["processes"] if process["role"] == role])
        began = time.monotonic()
        strike(fault, victim, lab)
        view = published(rankwatch)
        while view["state"] not in ("stalled", "failed") and time.monotonic() < began + GIVE_UP_S:
            time.sleep(0.1)
            view = published(rankwatch)
        seconds = time.monotonic() - began if view["diagnosis"] else None
    wanted = {"role": "host", "rank": None} if fault == "host cut off" else {"role": role, "rank": victim["rank"]}
    first = next(iter((view["diagnosis"] or {}).get("suspects", [])), {})
    is_right = (wanted | {"host": victim["host"]}).items() <= first.items()
    if not is_right:
        print(f"wrong: {framework}, {fault}, {victim['role']} {victim['rank']}: {view['reason']}", file=sys.stderr)
    return seconds, is_right


def strike(fault, victim, lab):
    if fault == "host cut off":
        lab.cut(victim["host"])
    elif fault == "stopped":
        psutil.Process(victim["pid"]).suspend()
    elif fault.endswith("killed"):
        psutil.Process(victim["pid"]).kill()
    else:
        (lab.home / "draft").write_text(f"{fault} {victim['rank']}")
        (lab.home / "draft").rename(lab.home / "fault")


def healthy_trial(framework, seed):
    """Whether a run with a slow start, slow saves and validation pauses is left to succeed."""
    chance = random.Random(seed)
    pauses = chance.randint(15, 45), chance.randint(12, 25), chance.randint(12, 40)
    with cluster() as (_, rankwatch):
        words = command(framework, "--on-stall", "kill", arguments=[*pauses, 34])
        run = rankwatch.json(*words, check=False, timeout=600)
    if run["state"] != "succeeded":
        print(f"{run['state']}: {framework} with pauses {pauses}: {run['reason']}", file=sys.stderr)
    return run["state"] == "succeeded"


def kill_trial(framework, seed):
    """Whether a kill is confirmed and leaves nothing. Early moments, when most is changing, are the likeliest."""
    delay = math.exp(random.Random(seed).uniform(math.log(0.02), math.log(20)))
    with cluster() as (lab, rankwatch):
        launching = rankwatch.start(*command(framework, "--detach"))
        until(lambda: list(rankwatch.home.glob("runs/*/run.json")))
        time.sleep(delay)
        killed = rankwatch("kill", "last", check=False)
        left = rankwatch.job_processes()
        launching.communicate()
        left += rankwatch.job_processes()
        with contextlib.suppress(AssertionError):
            until(lambda: not (lab.processes_on("n1") or lab.processes_on("n2")), 30)
        left += lab.processes_on("n1") + lab.processes_on("n2")
    if killed.returncode or left:
        print(f"left: {framework}, killed after {delay:.2f} s: {left} {killed.stderr}", file=sys.stderr)
    return not killed.returncode and not left


def faults(pool, args):
    kinds = [(name, fault) for name in FRAMEWORKS for fault in FAULTS if (name, fault) != ("torch", "server killed")]
    trials = {
        kind: [pool.submit(fault_trial, *kind, f"{args.seed}{kind}{n}") for n in range(args.trials)] for kind in kinds
    }
    print(f"{'framework':10}{'fault':15}{'median':>8}{'slowest':>9}  first suspect right")
    medians, right = [], []
    for (framework, fault), futures in trials.items():
        results = [future.result() for future in futures]
        seconds = [math.inf if noticed is None else noticed for noticed, _ in results]
        medians.append(statistics.median(seconds))
        right += [is_right for _, is_right in results]
        tally = f"{sum(right[-args.trials :])} of {args.trials}"
        print(f"{framework:10}{fault:15}{medians[-1]:6.1f} s{max(seconds):7.1f} s  {tally}", flush=True)
    print(f"first suspect right in {sum(right)} of {len(right)}; the slowest median is {max(medians):.1f} s")
    return max(medians) <= NOTICE_S and sum(right) >= RIGHT_SHARE * len(right)


def tally(pool, trial, count, seed, words):
    results = list(pool.map(lambda n: trial(FRAMEWORKS[n % 2], f"{seed}{n}"), range(count)))
    print(f"{sum(results)} of {count} {words}", flush=True)
    return all(results)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--long", action="store_true", help="many more trials, which take hours")
    parser.add_argument("--trials", type=int, help="of each hang and fault")
    parser.add_argument("--launch", choices=drill_hangs.LAUNCHES, action="append", help="for the DDP jobs")
    cases = [*drill_hangs.HANGS, *drill_hangs.RARER_HANGS, *drill_hangs.HEALTHY]
    parser.add_argument("--case", choices=cases, action="append", help="for hangs and lookalikes")
    parser.add_argument("--lookalikes", type=int, default=40, help="healthy DDP runs that look like hangs")
    parser.add_argument("--healthy", type=int, help="MXNet and PyTorch runs with pauses")
    parser.add_argument("--kills", type=int)
    parser.add_argument("--at-once", type=int, default=3, help="trials")
    parser.add_argument("--healthy-at-once", type=int, default=11, help="healthy runs; each needs about 1 GB")
    parser.add_argument("--seed", default=str(time.time_ns()))
    parser.set_defaults(**{name: sizes[parser.parse_known_args()[0].long] for name, sizes in SIZES.items()})
    args = parser.parse_args()
    if obstacle := NamespaceLab.obstacle():
        parser.error(obstacle)
    print(f"seed {args.seed}", flush=True)
    chosen = args.only or PARTS
    with (
        ThreadPoolExecutor(args.at_once) as pool,
        ThreadPoolExecutor(args.healthy_at_once) as wide,
        ThreadPoolExecutor() as beside,
    ):
        parts = {
            "hangs": lambda: drill_hangs.hangs(pool, args),
            "restarts": lambda: drill_hangs.restarts(pool, args),
            "faults": lambda: faults(pool, args),
            "kills": lambda: tally(pool, kill_trial, args.kills, args.seed, "kills were confirmed and left no process"),
            "lookalikes": lambda: drill_hangs.lookalikes(wide, args),
            "healthy": lambda: tally(wide, healthy_trial, args.healthy, args.seed, "healthy runs were left to succeed"),
        }
        sleepy = [beside.submit(parts[name]) for name in chosen if name in SLEEPY_PARTS]
        met = [parts[name]() for name in chosen if name not in SLEEPY_PARTS]
        met += [part.result() for part in sleepy]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
