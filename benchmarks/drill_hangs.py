"""The drill's trials with DDP: the hangs that people report, and healthy jobs that look like them."""

import itertools
import json
import math
import random
import statistics
import sys
import time

from benchmarks.drill_cluster import cluster, published
from tests.lab import until

LAUNCHES = ("torchrun", "script", "trainer")
HANGS = ("runs-out", "skips-backward", "lone-barrier", "skips-subgroup", "heartbeat", "tracker", "loader-worker")
RARER_HANGS = ("skips-send", "holds-gil", "own-lock", "stuck-child", "never-joins")
# With the seconds for which each is silent.
HEALTHY = {"evaluation": 90, "lone-evaluation": 90, "compiler": 90, "slow-start": 90, "rare-logs": 100, "upload": 90}
AT_WORK = ("evaluation", "lone-evaluation", "compiler")  # These should not even show as stalled.
NOTICE_S, RESTART_S, RIGHT_SHARE = 6, 10, 0.95
START_S, GIVE_UP_S = 600, 60
SCRIPT = """\
python3 -m torch.distributed.run --nnodes 2 --nproc-per-node {per_host} --node-rank "$RANK" \\
    --master-addr "$MASTER_ADDR" --master-port "$MASTER_PORT" drill_hangs_job.py "$@"
"""


def command(lab, launch, *arguments, options=(), per_host=2):
    placing = ["run", "-H", "n1,n2", "--env", "GLOO_SOCKET_IFNAME=eth0", *options]
    if launch == "script":
        (lab.home / "train.sh").write_text(SCRIPT.format(per_host=per_host))
        return [*placing, "--profile", "torch", "--", "sh", "train.sh", "loop", *arguments]
    if launch == "torchrun":
        return [*placing, "--", "torchrun", "--nproc-per-node", per_host, "drill_hangs_job.py", "loop", *arguments]
    placing += ["--per-host", per_host, "--profile", "torch"]
    return [*placing, "--", "python3", "drill_hangs_job.py", "trainer", *arguments]


def wait_for_the_hang(lab, rankwatch):
    """When it began."""
    struck = lab.home / "struck"
    until(lambda: (struck.exists() and struck.read_text()) or published(rankwatch)["ended"], START_S)
    return float(struck.read_text()) if struck.exists() else time.time()


def hang_trial(launch, hang, seed):
    """Seconds to notice, and the verdict on the first suspect: right, none or innocent."""
    chance = random.Random(seed)
    victim, step = chance.randrange(4), chance.randint(8, 14)
    with cluster() as (lab, rankwatch):
        rankwatch.json(*command(lab, launch, hang, victim, step, options=["--detach"]))
        began = wait_for_the_hang(lab, rankwatch)
        view = published(rankwatch)
        while view["state"] not in ("stalled", "failed") and time.time() < began + GIVE_UP_S:
            time.sleep(0.1)
            view = published(rankwatch)
        seconds = time.time() - began if view["state"] == "stalled" else math.inf
    first = next(iter((view["diagnosis"] or {}).get("suspects", [])), None)
    verdict = "none" if not first else "right" if (first["role"], first["rank"]) == ("worker", victim) else "innocent"
    print(f"{verdict}: {launch}, {hang}, rank {victim}, {view['state']}: {view['reason']}", file=sys.stderr)
    return seconds, verdict


def restart_trial(launch):
    """Seconds from the start of a deadlock until the next attempt's processes run."""

    def has_restarted():
        return any(rankwatch.home.glob("runs/*/attempts/2/started.json"))

    with cluster() as (lab, rankwatch):
        rankwatch.json(*command(lab, launch, "lone-barrier", 1, 8, options=["--detach", "--on-stall", "restart"]))
        began = wait_for_the_hang(lab, rankwatch)
        until(lambda: has_restarted() or time.time() > began + GIVE_UP_S, 2 * GIVE_UP_S)
        return time.time() - began if has_restarted() else math.inf


def healthy_trial(launch, case, per_host, seed):
    """Whether the run was left to succeed, and whether it was ever said to be stalled."""
    step = random.Random(seed).randint(8, 14)
    with cluster() as (lab, rankwatch):
        words = command(lab, launch, case, 0, step, HEALTHY[case], options=["--on-stall", "restart"], per_host=per_host)
        run = rankwatch.json(*words, check=False, timeout=2 * START_S)
        events = map(json.loads, (rankwatch.home / "runs" / run["id"] / "journal.jsonl").read_text().splitlines())
        stalls = [event["text"] for event in events if event["kind"] == "stalled"]
    was_left = (run["state"], run["attempt"]) == ("succeeded", 1)
    if not was_left or (stalls and case in AT_WORK):
        print(f"{run['state']}: {launch}, {case}: {run['reason']} {stalls[:2]}", file=sys.stderr)
    return was_left, bool(stalls)


def hangs(pool, args):
    launches = args.launch or LAUNCHES
    kinds = list(itertools.product(launches, HANGS))
    kinds += itertools.product(launches, RARER_HANGS) if args.long else zip(itertools.cycle(launches), RARER_HANGS)
    if not (kinds := [(launch, hang) for launch, hang in kinds if not args.case or hang in args.case]):
        return True
    trials = {
        kind: [pool.submit(hang_trial, *kind, f"{args.seed}{kind}{n}") for n in range(args.trials)] for kind in kinds
    }
    print(f"{'launch':10}{'hang':16}{'median':>8}{'slowest':>9}  first suspect right")
    times, verdicts = [], []
    for (launch, hang), futures in trials.items():
        seconds, said = zip(*(future.result() for future in futures), strict=True)
        times, verdicts = [*times, *seconds], [*verdicts, *said]
        tally = f"{said.count('right')} of {len(said)}"
        print(f"{launch:10}{hang:16}{statistics.median(seconds):6.1f} s{max(seconds):7.1f} s  {tally}", flush=True)
    right, innocent, median = verdicts.count("right"), verdicts.count("innocent"), statistics.median(times)
    print(f"first suspect right in {right} of {len(verdicts)}, and innocent in {innocent}; median {median:.1f} s")
    return right >= RIGHT_SHARE * len(verdicts) and not innocent and median <= NOTICE_S


def restarts(pool, args):
    launches = args.launch or (LAUNCHES if args.long else LAUNCHES[:1])
    slowest = max(pool.map(restart_trial, launches))
    print(f"from the start of a deadlock to the new processes: at most {slowest:.1f} s", flush=True)
    return slowest <= RESTART_S


def lookalikes(pool, args):
    cases = [case for case in HEALTHY if not args.case or case in args.case]
    kinds = itertools.cycle(itertools.product(args.launch or LAUNCHES, cases))
    chosen = sorted(itertools.islice(kinds, args.lookalikes), key=lambda kind: -HEALTHY[kind[1]])
    per_host = 2 if args.long else 1
    results = list(pool.map(lambda n: healthy_trial(*chosen[n], per_host, f"{args.seed}{n}"), range(len(chosen))))
    at_work = [was_stalled for (_, case), (_, was_stalled) in zip(chosen, results, strict=True) if case in AT_WORK]
    left = sum(was_left for was_left, _ in results)
    print(f"{left} of {len(results)} healthy DDP runs were left to succeed")
    print(f"{sum(at_work)} of the {len(at_work)} that were at work were ever said to be stalled", flush=True)
    return left == len(results)
