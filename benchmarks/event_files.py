"""Reading a million TensorBoard scalars, against TensorBoard's own EventAccumulator.

Each side is a whole process. TensorBoard lives in .venv/peers, since trainers change their defaults where they find it.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import Row
from tests.metrics.structured.made import scalar

TAGS = ("train/loss", "train/lr", "train/grad_norm", "perf/tokens_per_second")
PEERS = os.environ.get("PEERS", str(Path(sys.prefix, "peers")))
_ACCUMULATE = """
import json, sys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
events = EventAccumulator(sys.argv[1], size_guidance={"scalars": 0}).Reload()
print(json.dumps({tag: [len(events.Scalars(tag)), events.Scalars(tag)[-1].value] for tag in events.Tags()["scalars"]}))
"""


def rows(count=1_000_000):
    with tempfile.TemporaryDirectory() as folder:
        path, printed = Path(folder, "events.out.tfevents.1.host"), Path(folder, "printed")
        with path.open("wb") as file:
            file.writelines(scalar(tag, 1 / step, step) for step in range(1, count // len(TAGS) + 1) for tag in TAGS)

        def timed(*arguments, **variables):
            with printed.open("wb") as output:
                before = sum(os.times()[2:4])
                subprocess.run([sys.executable, *arguments], stdout=output, env=os.environ | variables, check=True)
            return sum(os.times()[2:4]) - before, json.loads(printed.read_text())

        ours, read = timed("-m", "rankwatch", "metrics", path, "--json")
        peer, accumulated = timed("-c", _ACCUMULATE, path, PYTHONPATH=PEERS)
    found = {series["logged_as"]: [len(series["points"]), series["points"][-1]["value"]] for series in read["series"]}
    assert found == accumulated, "rankwatch and TensorBoard read different values"
    yield Row("`metrics --json`, a million TensorBoard scalars: CPU", "s", ours, 0.2, 0.1, "EventAccumulator", peer)
