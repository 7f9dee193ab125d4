"""The unattended drill: one Trainer job through crashes, deadlocks, a lost host and a supervisor that is killed.

It is launched with --via, from a client that is then killed. The same job then meets the same faults, at the same
steps, under `torchrun --max-restarts`. It needs root, for the hosts' networks. Exits 1 if a target is missed.
"""

import argparse
import contextlib
import hashlib
import itertools
import json
import random
import shlex
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.drill_cluster import published
from rankwatch.store.run import StoredRun
from tests.lab import Lab, NamespaceLab, Rankwatch, processes, until
from tests.lab.web_hook import WebHook

STEP_S, SAVE_STEPS = 0.25, 60
TRAINING_SHARE = 0.7  # of the drill's length, if nothing went wrong
FAULT_EVERY_S = 100
KINDS = ("killed", "deadlock", "raised")
PATIENCE_S = 30  # our --stall-after, and torchrun's time-out for collectives
HOST_DOWN_S = 40
CRASH_S, DEADLOCK_S = 2, 10
HOSTS = ("n1", "n2")


class Fault(NamedTuple):
    step: int
    kind: str
    rank: int


@dataclass
class Trial:
    """One run of the job, in a folder of its own."""

    lab: NamespaceLab
    folder: Path
    faults: list[Fault]
    began: float = field(default_factory=time.time)
    lost_at: float | None = None
    is_down: bool = False

    @classmethod
    def prepare(cls, lab, name, steps, faults=(), step_s=STEP_S, resumes_itself=False):
        (folder := lab.home / name).mkdir()
        shutil.copy(Path(__file__).with_name("unattended_job.py"), folder / "train.py")
        plan = {"steps": steps, "step_s": step_s, "save_steps": SAVE_STEPS, "resumes_itself": resumes_itself}
        plan["timeout_s"] = PATIENCE_S if resumes_itself else None
        plan["faults"] = {fault.step: (fault.kind, fault.rank) for fault in faults}
        (folder / "plan.json").write_text(json.dumps(plan))
        return cls(lab, folder, list(faults))

    def struck_at(self, fault):
        with contextlib.suppress(OSError, ValueError):
            return float((self.folder / f"struck-{fault.step}").read_text())

    def tend_the_host(self):
        """Cut its power when its fault strikes, and bring it back later. Returns True at the moment that it is back."""
        if not self.lost_at and any(fault.kind == "lost host" and self.struck_at(fault) for fault in self.faults):
            self.lab.cut(HOSTS[1])
            self.lab.crash(HOSTS[1])
            self.lost_at, self.is_down = time.time(), True
        elif self.is_down and time.time() > self.lost_at + HOST_DOWN_S:
            self.lab.restore(HOSTS[1])
            self.is_down = False
            return True
        return False

    def weights(self):
        with contextlib.suppress(OSError):
            return hashlib.sha256((self.folder / "final/model.safetensors").read_bytes()).hexdigest()[:12]

    def goodput(self, steps):
        """Both sides are judged alike: by the time of the steps, over the time until the weights were saved."""
        return steps * STEP_S / ((self.folder / "final/model.safetensors").stat().st_mtime - self.began)


def plan_faults(chance, steps, count):
    """One in each stretch of the run, at a random step of it."""
    kinds = ["lost host", *(KINDS[number % len(KINDS)] for number in range(count - 1))]
    chance.shuffle(kinds)
    stretch = steps // count
    return [
        Fault(
            at * stretch + chance.randint(stretch // 4, stretch - 2),
            kind,
            int(kind == "lost host" or chance.random() < 0.5),
        )
        for at, kind in enumerate(kinds)
    ]


def launch_words(trial):
    return [
        "run",
        "-H",
        ",".join(HOSTS),
        "--profile",
        "torch",
        "--env",
        "GLOO_SOCKET_IFNAME=eth0",
        "--cwd",
        trial.folder,
    ]


def undisturbed(lab, folder, steps):
    trial = Trial.prepare(lab, "undisturbed", steps, step_s=0)
    with contextlib.closing(Rankwatch(folder / "undisturbed", lab.env, folder)) as rankwatch:
        rankwatch(*launch_words(trial), "--no-probe", "--", "python3", "train.py", timeout=1800)
    return trial.weights()


@contextlib.contextmanager
def laptop_and_keeper(lab, folder):
    """Only the login host knows the nodes."""
    with (
        Lab(folder / "login", hosts=1) as login,
        contextlib.closing(Rankwatch(folder / "kept", lab.env, folder)) as keeper,
        contextlib.closing(Rankwatch(folder / "laptop", login.env, folder)) as laptop,
    ):
        program = login.bin / "rankwatch"
        variables = shlex.join(f"{name}={value}" for name, value in keeper.env.items())
        program.write_text(f'#!/bin/sh\nexec env {variables} {shlex.quote(sys.executable)} -m rankwatch "$@"\n')
        program.chmod(0o755)
        yield laptop, keeper


def under_rankwatch(lab, folder, steps, faults, chance, limit_s):
    """Returns the trial, the stored run, the notices, and when the supervisor was killed."""
    with laptop_and_keeper(lab, folder) as (laptop, keeper), WebHook() as hook:
        trial = Trial.prepare(lab, "rankwatch", steps, faults)
        policy = ["--restarts", 3 * len(faults), "--on-stall", "restart", "--stall-after", PATIENCE_S]
        options = ["--via", "n1", *policy, "--notify-url", hook.url]
        client = laptop.start(*launch_words(trial), *options, "--", "python3", "train.py")
        if not any("has started" in line for line in client.stderr):
            raise SystemExit("The launch failed.")
        client.kill()
        until(lambda: not processes.carrying([("RANKWATCH_HOME", str(laptop.home))]))
        kills, kill_at = [], time.time() + chance.uniform(0, FAULT_EVERY_S)
        while not published(keeper)["finished"] and time.time() < trial.began + limit_s:
            trial.tend_the_host()
            if time.time() > kill_at:
                for supervisor in keeper.supervisors():
                    with contextlib.suppress(psutil.Error):
                        supervisor.kill()
                kills.append(time.time())
                kill_at = time.time() + chance.uniform(10, FAULT_EVERY_S)
            time.sleep(0.1)
        with contextlib.suppress(AssertionError):
            until(lambda: not keeper.supervisors(), 30)
        print(laptop("status", "last", "--via", "n1", check=False).stdout.partition("\n\n")[0])
        return trial, StoredRun(next(keeper.home.glob("runs/*"))), hook.taken, kills


def under_torchrun(lab, steps, faults, limit_s):
    """With all the help that a careful user would give it. Its agent is started again when its host comes back."""
    trial = Trial.prepare(lab, "torchrun", steps, faults, resumes_itself=True)

    def start(host):
        meeting = ["--rdzv-backend=c10d", f"--rdzv-endpoint={lab.addresses[HOSTS[0]]}:29400", "--rdzv-id=drill"]
        meeting += [f"--rdzv-conf=is_host={int(host == HOSTS[0])}", f"--local-addr={lab.addresses[host]}"]
        # With the store that it shares by default, a restarted job reads its peers' old addresses.
        variables = ["GLOO_SOCKET_IFNAME=eth0", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1"]
        torchrun = ["python3", "-m", "torch.distributed.run", "--nnodes=2", f"--max-restarts={3 * len(faults)}"]
        line = (
            f"cd {shlex.quote(str(trial.folder))} && exec env {shlex.join([*variables, *torchrun, *meeting])} train.py"
        )
        command = ["ssh", "-n", "-F", lab.ssh_config, host, f"{line} >>{host}.log 2>&1"]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    agents = list(map(start, HOSTS))
    while agents[0].poll() is None and time.time() < trial.began + limit_s:
        if trial.tend_the_host():
            agents.append(start(HOSTS[1]))
        time.sleep(0.1)
    for agent in agents:
        agent.kill()
        agent.wait()
    return trial


def report_incidents(trial, run, notices, kills):
    """Prints each attempt that was cut off. Returns whether each was told once, and restarted in time."""
    waits, holds = {kind: [] for kind in KINDS}, True
    attempts = run.attempts()
    print(f"{'fault':26}{'notices':>8}{'new processes':>15}  what the notice said")
    for attempt, following in itertools.pairwise(attempts):
        began, ended = attempt.record.created, attempt.end().at
        fault = next((one for one in trial.faults if began < (trial.struck_at(one) or 0) < ended), None)
        told = [notice["text"] for notice in notices if notice["attempt"] == attempt.number]
        name, wait = "none", ""
        if fault:
            struck = trial.struck_at(fault)
            started = next((one.started().at for one in attempts[attempt.number :] if one.started()), time.time())
            # A supervisor that has only just come back, or that is killed meanwhile, is not timed.
            is_timed = fault.kind in waits and not any(struck - 5 < killed < started for killed in kills)
            name, wait = f"{fault.kind} at step {fault.step}", f"{started - struck:.1f} s{'' if is_timed else '*'}"
            if is_timed:
                waits[fault.kind].append(started - struck)
        elif not attempt.has_started() and any(began - 1 < killed < following.record.created for killed in kills):
            name = "supervisor, in a launch"
        holds &= name != "none" and len(told) == 1
        print(f"{name:26}{len(told):8}{wait:>15}  {' | '.join(text.partition(') ')[2] for text in told)[:150]}")
    last = [notice["event"] for notice in notices if notice["attempt"] == len(attempts)]
    holds &= last == ["finish"] and all(map(trial.struck_at, trial.faults))
    print(f"* not timed. The supervisor was killed {len(kills)} times. The last attempt's notices: {', '.join(last)}.")
    print(f"one notice for each incident: {'yes' if holds else 'NO'}")
    for kind, seconds in waits.items():
        limit_s = DEADLOCK_S if kind == "deadlock" else CRASH_S
        if seconds:
            median = statistics.median(seconds)
            print(
                f"{kind}: new processes after {median:.1f} s, at most {max(seconds):.1f} s; the target is {limit_s} s"
            )
            holds &= median <= limit_s
    return holds


def report_result(name, trial, steps, weights):
    if not trial.weights():
        reached = sum(bool(trial.struck_at(fault)) for fault in trial.faults)
        print(f"{name}: it did not finish, and met {reached} of {len(trial.faults)} faults")
        return False
    same = "the same weights" if trial.weights() == weights else "OTHER WEIGHTS"
    print(f"{name}: goodput {trial.goodput(steps):.1%}, and {same} as the undisturbed run", flush=True)
    return trial.weights() == weights


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="about how long each side runs")
    parser.add_argument("--only", choices=("rankwatch", "torchrun"))
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the logs and the stored run in this new one")
    parser.add_argument("--seed", default=str(time.time_ns()))
    args = parser.parse_args()
    if obstacle := NamespaceLab.obstacle():
        parser.error(obstacle)
    if args.minutes < 1:
        parser.error("the faults need at least a minute")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the labs are still cleared away
    chance, steps = random.Random(args.seed), int(args.minutes * 60 * TRAINING_SHARE / STEP_S)
    faults = plan_faults(chance, steps, max(len(KINDS) + 1, round(args.minutes * 60 / FAULT_EVERY_S)))
    limit_s, holds = args.minutes * 60 + 3 * FAULT_EVERY_S * len(faults) ** 0.5, True
    print(f"seed {args.seed}: {steps} steps of {STEP_S} s, a save every {SAVE_STEPS}, {len(faults)} faults", flush=True)
    with tempfile.TemporaryDirectory() as name, NamespaceLab((folder := args.keep or Path(name)) / "lab") as lab:
        weights = undisturbed(lab, folder, steps)
        if args.only != "torchrun":
            trial, run, notices, kills = under_rankwatch(lab, folder, steps, faults, chance, limit_s)
            holds &= report_incidents(trial, run, notices, kills)
            holds &= report_result("rankwatch", trial, steps, weights)
            lab.restore(HOSTS[1])
        if args.only != "rankwatch":
            report_result("torchrun", under_torchrun(lab, steps, faults, limit_s), steps, weights)
    return int(not holds)


if __name__ == "__main__":
    sys.exit(main())
