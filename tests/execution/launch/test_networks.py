"""Real MXNet on hosts that each have a network of their own."""

import importlib.util

import pytest

from rankwatch.store.run import find_run
from tests.execution.launch.helpers import has_printed, logs, status_once, workers
from tests.lab import NamespaceLab, until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not importlib.util.find_spec("mxnet"), reason="no MXNet")]

# It goes on until the file `enough` is there. The workers learn that through the sum, so they stop at one step.
_TRAIN = """
import itertools, os, time
import numpy
numpy.bool = bool
import mxnet as mx
store, total = mx.kv.create("dist_sync"), mx.nd.zeros(2)
store.init(0, total)
for step in itertools.count():
    store.push(0, mx.nd.array([step, os.path.exists("enough")]))
    store.pull(0, total)
    print("step", step, "sum", int(total.asnumpy()[0]))
    if total.asnumpy()[1]:
        break
    time.sleep(0.1)
"""


def test_a_job_goes_on_when_a_link_is_cut_and_restored_and_its_logs_are_whole(cluster):
    if reason := NamespaceLab.obstacle():
        pytest.skip(reason)
    lab, rankwatch = cluster(NamespaceLab)
    (lab.home / "train.py").write_text(_TRAIN)
    with lab.configured("Host *\n  ServerAliveInterval 1\n  ServerAliveCountMax 3\n  ConnectTimeout 3\n"):
        rankwatch("run", "--profile", "mxnet", "-H", "n1,n2", "-d", "--", "python", "train.py")
        assert [place.own_address for place in find_run("last").attempt().places] == [
            lab.addresses["n1"],
            lab.addresses["n2"],
        ]
        has_printed("step 3 ")
        lab.cut("n2")
        run = status_once(rankwatch, lambda run: workers(run)[1]["state"] == "unreachable")
        assert run["ended"] is None
        assert workers(run)[0]["state"] == "running"
        lines = logs()[1].count("\n")
        lab.restore("n2")
        until(lambda: logs()[1].count("\n") > lines + 5, 120)
        (lab.home / "enough").touch()
        assert rankwatch.json("wait", "last")["state"] == "succeeded"
    steps = [[line for line in log.splitlines() if line.startswith("step")] for log in logs()]
    assert steps[0] == steps[1] == [f"step {step} sum {2 * step}" for step in range(len(steps[0]))]
    assert not rankwatch.job_processes()
