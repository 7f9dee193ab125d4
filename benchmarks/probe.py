"""What the probe costs a job: at each step, and at each start of Python.

A step of 50 ms varies by more than the probe costs. So the cost is taken from a model so tiny that its steps are
nearly all overhead, in the CPU time of all threads, and is then set against 50 ms.
"""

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
optimizer, data = torch.optim.SGD([weight], 0.1), torch.utils.data.DataLoader(torch.ones(2000, 1))
def epoch():
    began = time.process_time()
    for step, batch in enumerate(data):
        (weight * batch).sum().backward()
        optimizer.step()
        if values:
            values.note("trainer", {"loss": 1 / (step + 3), "grad_norm": 1 / 3, "learning_rate": 1 / 7}, step, 0.5)
    return (time.process_time() - began) / len(data)
print(min(epoch() for _ in range(5)))
"""


def _start_s(env):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-c", "pass"], env=env, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _step_s(env):
    return float(subprocess.check_output([sys.executable, "-c", LOOP], env=env))


def rows():
    with tempfile.TemporaryDirectory() as folder:
        bare = os.environ | {"OMP_NUM_THREADS": "1", "RANK": "0", "WORLD_SIZE": "1"}
        probed = bare | {"PYTHONPATH": str(inject_folder(Path(folder))), "RANKWATCH_GIVEN": "0 1"}
        probed |= {"RANKWATCH_PROBE": folder, "RANKWATCH_STACKS": f"{folder}/probe"}
        uncompiled = probed | {"PYTHONDONTWRITEBYTECODE": "1"}
        for what, env in (("a host's first start of Python", uncompiled), ("each later start", probed)):
            ours, peer = in_turns(21, lambda env=env: _start_s(env), lambda: _start_s(bare))
            yield Row(f"the probe adds to {what}, in CPU time", "ms", 1000 * (ours - peer), 30)
        if find_spec("torch"):
            ours, peer = in_turns(3, lambda: _step_s(probed), lambda: _step_s(bare))
            yield Row(
                "a step of 50 ms that logs three values",
                "ms",
                1000 * (STEP_S + ours - peer),
                1.005,
                None,
                "no probe",
                1000 * STEP_S,
            )
