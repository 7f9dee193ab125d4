"""What being watched costs a job, and its host."""

import re
import subprocess
import sys
import time

from benchmarks.measuring import LIGHT_RANK, Row, await_calm, bench, cpu_share, in_turns, megabytes
from tests.lab import Terminal

TRAINING = """
import logging, os, time
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MXNET_ENGINE_TYPE="NaiveEngine")
import numpy as np
np.bool = bool
import mxnet as mx
logging.basicConfig(level=logging.INFO)
hidden = mx.sym.relu(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=512))
module = mx.mod.Module(mx.sym.SoftmaxOutput(mx.sym.FullyConnected(hidden, num_hidden=10), name="softmax"))
data = mx.io.NDArrayIter(np.random.rand(12800, 512), np.random.randint(10, size=12800), 128)
ends = []
def stop(*_):
    ends.append(time.perf_counter())
    if ends[-1] - ends[0] > 8:
        print("took", (ends[-1] - ends[0]) / (len(ends) - 1), "an epoch", flush=True)
        os._exit(0)
module.fit(data, num_epoch=9999, batch_end_callback=mx.callback.Speedometer(128, 50), epoch_end_callback=stop)
"""


def epoch_seconds(log):
    return float(re.search(r"took (\S+) an epoch", log)[1])


def rows():
    with bench() as (lab, rankwatch):

        def watched():
            with Terminal(rankwatch, "run", "-H", "n1", "--", sys.executable, "-c", TRAINING) as app:
                app.shows("(?i)succeeded")
            return epoch_seconds(rankwatch("logs", "last", "--rank", 0).stdout)

        def by_hand():
            return epoch_seconds(
                subprocess.run([sys.executable, "-c", TRAINING], capture_output=True, text=True).stdout
            )

        ours, peer = in_turns(9, watched, by_hand)
        yield Row("an MXNet epoch while watched in the app", "s", ours, 1.02, 1.005, "started by hand", peer)

        rankwatch("run", "-H", "n1", "--per-host", 8, "--detach", "--", *LIGHT_RANK)
        rankwatch("status", "last")
        await_calm()
        ours = [
            each for each in lab.processes_on("n1") if each.cmdline()[-1] in ("rankwatch-agent", "rankwatch-keeper")
        ]
        assert len(ours) == 2, ours
        yield Row("agent and keeper, 8 ranks: CPU", "% of a core", cpu_share(ours, lambda: time.sleep(30)), 1)
        yield Row("agent and keeper, 8 ranks: memory", "MB", megabytes(ours), 40)
        rankwatch("kill", "last")

        for what, words in (("the list of runs", []), ("an ended run", ["watch", "last"])):
            with Terminal(rankwatch, *words) as app:
                app.shows("(?i)killed")
                time.sleep(3)
                yield Row(
                    f"the app, idle on {what}", "% of a core", cpu_share([app.process], lambda: time.sleep(15)), 2
                )
