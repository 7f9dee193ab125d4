"""Starting and killing on 64 hosts, beside pdsh and clush."""

import os
import shutil
import subprocess
import time
from collections import defaultdict
from statistics import median

from benchmarks.measuring import Row, await_calm, bench, cpu_s, in_turns, seconds
from tests.lab import Terminal, until

HOSTS = "n[1-64]"
BY_HAND = "nohup sleep 600 >$LAB_HOST.log 2>&1 </dev/null &"
REPEATS = 3
SETTLE_S = 4  # The app gets its agents ready for a kill in its first seconds.


def pdsh(lab, command):
    """With a fan-out that reaches all hosts at once, as ours does."""
    env = os.environ | {"PDSH_SSH_ARGS_APPEND": f"-F {lab.ssh_config}"}
    subprocess.run(["pdsh", "-S", "-R", "ssh", "-f", "64", "-w", HOSTS, command], env=env, check=True)


def clush(lab, command):
    options = ["-S", "-n", "-f", "64", "-o", f"-F {lab.ssh_config}"]
    subprocess.run(["clush", *options, "-w", HOSTS, command], env=os.environ | {"PATH": os.defpath}, check=True)


def rows():
    if not (shutil.which("pdsh") and shutil.which("clush")):
        raise SystemExit("This part needs pdsh and clush: install the packages pdsh and clustershell.")
    with bench(hosts=64) as (lab, rankwatch):

        def launch():
            return rankwatch.json("run", "-H", HOSTS, "--detach", "--", "sleep", 600)

        own_cpu = defaultdict(list)

        def timed(side, action):
            """The hosts' work is the servers' children's, so ours are what the launching machine does."""
            before = sum(os.times()[2:4])
            taken = seconds(action)
            own_cpu[side].append(sum(os.times()[2:4]) - before)
            return taken

        def start_ours():
            await_calm()
            taken = timed("ours", launch)
            own_cpu["ours"][-1] += cpu_s(rankwatch.supervisors())
            rankwatch("kill", "last")
            return taken

        def start_with(tool):
            await_calm()
            return timed(tool.__name__, lambda: tool(lab, BY_HAND))

        ours, *peers = in_turns(REPEATS, start_ours, lambda: start_with(pdsh), lambda: start_with(clush))
        for name, peer in zip(("pdsh", "clush"), peers, strict=True):
            yield Row("`run --detach` on 64 hosts", "s", ours, 0.8, 0.55, name, peer)
        yield Row(
            "the same: CPU on the launching machine",
            "s",
            median(own_cpu["ours"]),
            None,
            None,
            "pdsh",
            median(own_cpu["pdsh"]),
        )
        for host in lab.addresses:
            lab.crash(host)

        def kill_ours():
            with Terminal(rankwatch, "run", "-H", HOSTS, "--", "sleep", 600) as app:
                app.shows("(?i)running")
                time.sleep(SETTLE_S)
                await_calm()
                app.answer_s("k", "TERM comes first")
                taken = app.answer_s("y", "are gone")
            assert not rankwatch.job_processes()
            return taken

        def kill_with_pdsh():
            run = launch()
            rankwatch.kill_supervisors()
            for process in run["processes"]:
                (lab.home / f"{process['host']}.pid").write_text(str(process["pid"]))
            await_calm()
            taken = seconds(lambda: pdsh(lab, "read pid < n${LAB_HOST##*.}.pid; kill $pid"))
            until(lambda: not rankwatch.job_processes())
            return taken

        ours, peer = in_turns(REPEATS, kill_ours, kill_with_pdsh)
        yield Row("confirmed kill on 64 hosts, from the open app", "s", ours, 0.1, 0.04, "pdsh", peer)
