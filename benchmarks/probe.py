"""What the probe costs a job: at each step, and at each start of Python.

A step of 50 ms varies by more than the probe costs. So the cost is taken from a model so tiny that its steps are
nearly all overhead, and is then set against 50 ms. To that is added all the CPU time of the probe's own threads beside
a busy model, as if the job stood still for every moment of it.
"""

import contextlib
import os
import resource
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from benchmarks.measuring import Row, in_turns
from tests.profiles.inject.jobs import inject_folder

STEP_S = 0.05
# It logs three values at each step, as the Trainer and Lightning hooks do, and is over before they are thinned.
LOOP = """
import sys, time, torch
values = sys.modules.get("rankwatch_values")
weight = torch.zeros(1, requires_grad=True)
optimizer, data = torch.optim.SGD([weight], 0.1), torch.utils.data.DataLoader(torch.ones(1000, 1))
def epoch():
    began = time.thread_time()
    for step, batch in enumerate(data):
        (weight * batch).sum().backward()
        optimizer.step()
        if values:
            values.note("trainer", {"loss": 1 / (step + 3), "grad_norm": 1 / 3, "learning_rate": 1 / 7}, step, 0.5)
    return (time.thread_time() - began) / len(data)
print(min(epoch() for _ in range(5)))
"""
# A transformer under 30 more frames, as under a trainer. It prints the share of the time that other threads took.
WATCHED = """
import os, time, torch
model = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True), 4)
optimizer, data = torch.optim.AdamW(model.parameters()), torch.utils.data.DataLoader(torch.ones(9999, 32, 64), 8)
def train(seconds, depth=30):
    if depth:
        return train(seconds, depth - 1)
    began, others = time.monotonic(), time.process_time() - time.thread_time()
    for batch in data:
        model(batch).sum().backward()
        optimizer.step()
        if time.monotonic() - began > seconds:
            return (time.process_time() - time.thread_time() - others) / (time.monotonic() - began)
train(3)
print(train(8))
folder = os.environ["RANKWATCH_PROBE"] + "/sampling"
os.makedirs(folder)
open(folder + "/cost-5.ask", "w").close()
print(train(6.5) * 6.5 / 5)
assert os.path.exists(folder + "/cost.0.json")
"""


def _start_s(env):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-c", "pass"], env=env, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _step_s(env):
    return float(subprocess.check_output([sys.executable, "-c", LOOP], env=env))


@contextlib.contextmanager
def _environments():
    with tempfile.TemporaryDirectory() as folder:
        bare = os.environ | {"OMP_NUM_THREADS": "1", "RANK": "0", "WORLD_SIZE": "1"}
        probed = bare | {"PYTHONPATH": str(inject_folder(Path(folder))), "RANKWATCH_GIVEN": "0 1"}
        yield bare, probed | {"RANKWATCH_PROBE": folder, "RANKWATCH_STACKS": f"{folder}/probe"}


def step_rows():
    with _environments() as (bare, probed):
        ours, peer = in_turns(3, lambda: _step_s(probed), lambda: _step_s(bare))
        always, sampling = map(float, subprocess.check_output([sys.executable, "-c", WATCHED], env=probed).split())
    for what, share, limit in (("that logs three values", always, 1.005), ("while it is sampled", sampling, 1.03)):
        step_s = STEP_S * (1 + share) + ours - peer
        yield Row(f"a step of 50 ms {what}", "ms", 1000 * step_s, limit, None, "no probe", 1000 * STEP_S)


def rows():
    with _environments() as (bare, probed):
        uncompiled = probed | {"PYTHONDONTWRITEBYTECODE": "1"}
        for what, env in (("a host's first start of Python", uncompiled), ("each later start", probed)):
            ours, peer = in_turns(21, lambda env=env: _start_s(env), lambda: _start_s(bare))
            yield Row(f"the probe adds to {what}, in CPU time", "ms", 1000 * (ours - peer), 30)
    if find_spec("torch"):
        yield from step_rows()
