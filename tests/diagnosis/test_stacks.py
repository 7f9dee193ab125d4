import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankwatch.backends.agent.probes import FINISHED, HOLDS_GIL
from rankwatch.diagnosis.stacks import parse_dump
from tests.diagnosis.dumps import dump

PRELUDE = """
import atexit, faulthandler, threading, time
threading.Thread(target=time.sleep, args=(99,), daemon=True).start()
def load_image(depth=0):
    load_image(depth - 1) if depth else faulthandler.dump_traceback()
"""


@pytest.mark.parametrize(
    ("program", "where", "finished"),
    [
        ("load_image()", "load_image", False),
        ("load_image(200)", "load_image", False),
        ("atexit.register(load_image)", "load_image", False),  # Only the probe can tell this from a greenlet.
        ("import weakref; weakref.finalize(time, load_image)", "Python's exit", True),
        (
            "threading.Thread(target=lambda: (threading.main_thread().join(), load_image())).start()",
            "Python's exit",
            True,
        ),
    ],
)
def test_real_dumps(program, where, finished):
    stack = parse_dump(subprocess.run([sys.executable, "-c", PRELUDE + program], capture_output=True, text=True).stderr)
    assert (stack.where, stack.main_finished, stack.waits) == (where, finished, False)


@pytest.mark.parametrize(
    ("frames", "where", "waits"),
    [
        (["torch/distributed/distributed_c10d.py all_reduce"], "all_reduce", True),
        (["torch/autograd/graph.py _engine_run_backward", "torch/autograd/__init__.py backward"], "backward", True),
        (
            ["torch/distributed/rendezvous.py _create", "torch/distributed/c10d.py init_process_group"],
            "init_process_group",
            True,
        ),
        (["mxnet/kvstore/kvstore.py pull"], "kvstore.pull", True),
        (["train.py hook", "torch/autograd/__init__.py backward"], "hook", False),
        (["train.py all_reduce"], "all_reduce", False),
        (["threading.py wait", "queue.py get", "torch/utils/data/dataloader.py _try_get_data"], "DataLoader", False),
        (["torch/serialization.py _save"], "_save", False),
        ([], "train.py:1", False),
    ],
)
def test_places(frames, where, waits):
    stack = parse_dump(dump(*frames))
    assert (stack.where, stack.waits) == (where, waits)


def test_py_spy_and_faulthandler_agree():
    spied = parse_dump(
        'Process 7: python train.py\n\nThread 9 (idle): "Thread-1"\n    wait (threading.py:1)\n'
        'Thread 7 (idle): "MainThread"\n    NDArray.asnumpy (mxnet/ndarray.py:1)\n    <module> (train.py:1)\n'
    )
    assert (spied.key, spied.waits) == (parse_dump(dump("mxnet/ndarray.py asnumpy")).key, True)


def test_no_frames():
    assert parse_dump(FINISHED).main_finished
    assert not parse_dump("").known
    assert (parse_dump(HOLDS_GIL).holds_gil, parse_dump(HOLDS_GIL).known) == (True, False)
    # An older keeper saved this for any process that had lost its signal handler.
    assert not parse_dump("The interpreter has finished; the process is still exiting.\n").known
    assert not parse_dump(dump("train.py load") + "...\n").known


@given(st.integers(0, 300), st.text(max_size=9))
def test_damaged_dumps(at, noise):
    text = dump("torch/a.py barrier", "train.py main")
    stack = parse_dump(text[:at] + noise)
    assert stack.where and len(stack.frames) <= 3
