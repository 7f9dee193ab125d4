import json
import subprocess
import sys
import tracemalloc
from itertools import chain, zip_longest
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankwatch.diagnosis.failures import ends_in_traceback, explain_blocks, explain_log, explain_process

PUBLIC = Path(__file__).parents[3] / "shared/data/public"
STEPS = "".join(f"step {step} loss=0.{step}\n" for step in range(1, 6))
CLOSED = "RuntimeError: [gloo/transport/tcp/pair.cc:553] Connection closed by peer [10.0.0.2]:4117"


def traceback(message):
    return f'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n    main()\n{message}\n'


def prefixed(prefix, text):
    return [prefix + line for line in text.splitlines()]


def timeout(rank, elements=64):
    call = f"WorkNCCL(SeqNum=5, OpType=ALLREDUCE, NumelIn={elements}, Timeout(ms)=600000)"
    return f"[rank{rank}]:[E101 01:02:03.4 ProcessGroupNCCL.cpp:6] Watchdog caught collective operation timeout: {call}"


def outline(text):
    lines = text.splitlines() if isinstance(text, str) else text
    return [(failure.kind, failure.rank, failure.secondary) for failure in explain_log(lines)]


def run_python(program):
    done = subprocess.run([sys.executable, "-uc", program], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return done.stdout, done.returncode


@pytest.mark.parametrize(
    ("program", "kind", "words"),
    [
        ("{}['label']", "exception", "KeyError: 'label'"),
        ("raise ValueError", "exception", "ValueError"),
        ("raise ExceptionGroup('both', [KeyError(1), OSError(2)])", "exception", "both"),
        ("x = (", "exception", "SyntaxError"),
        ("import absent_thing", "missing_module", "absent_thing"),
        ("open('/no/such')", "missing_file", "/no/such"),
        ("bytearray(1 << 62)", "host_oom", "MemoryError"),
        (
            "import socket as s; a = s.create_server(('127.0.0.1', 0)); s.create_server(a.getsockname())",
            "port_in_use",
            "",
        ),
        ("try: raise OSError(28, 'No space left on device')\nexcept OSError: 1 / 0", "disk_full", "No space"),
        ("raise RuntimeError('it broke:\\nCUDA out of memory.')", "cuda_oom", "CUDA out"),
        ("import os; print('Bus 4 is late'); os.kill(os.getpid(), 9)", "signal", "SIGKILL"),
        ("print('bad config'); raise SystemExit(7)", "exit", "code 7; its last line: bad config"),
        ("import traceback\ntry: import apex_\nexcept Exception: traceback.print_exc()\n1 / 0", "exception", "Zero"),
    ],
)
def test_real_processes(program, kind, words):
    failure = explain_process(*run_python(program))
    assert (failure.kind, failure.secondary) == (kind, False)
    assert words in failure.summary
    assert failure.advice and failure.lines


@pytest.mark.parametrize(
    ("tail", "code", "kind"),
    [
        (traceback(CLOSED), 1, "peer_lost"),
        (traceback("ConnectionResetError: [Errno 104] Connection reset by peer"), 1, "exception"),
        (timeout(1) + "\nterminate called after throwing\n  what():  it was aborted\n", -6, "nccl_timeout"),
        (
            "F0101 01:02:03.4 7 syncedmem.cpp:71] Check failed: error == cudaSuccess (2 vs. 0)  out of memory",
            -6,
            "cuda_oom",
        ),
        (traceback("ValueError: no"), -15, "exception"),
        (traceback("ValueError: no") + STEPS, 3, "exit"),
        ("CUDA out of memory\nloading\n", -9, "signal"),
        (STEPS + "step 6 loss=nan\n", None, "nan_loss"),
        (STEPS + "step 6 loss=nan\n", 0, "nan_loss"),
        ("step 0 loss=nan\n" + STEPS, 0, None),
        ("best_loss: inf | loss scale: inf | nan iterations: 0\n", None, None),
        ("WARNING: CUDA out of memory, trying half the batch\n", None, None),
        ("", 139, "signal"),
        ("", -40, "signal"),
    ],
)
def test_kinds(tail, code, kind):
    failure = explain_process(tail, code)
    assert (failure and failure.kind) == kind


def test_only_an_uncaught_traceback_at_the_end_counts():
    raised = STEPS + traceback("ValueError: no")
    native = traceback(
        'mxnet.base.MXNetError: Traceback (most recent call last):\n  File "a.cc", line 3\nMXNetError: x'
    )
    assert all(map(ends_in_traceback, [raised, native, "\n".join(prefixed("[rank1]: ", raised)), raised + "\n"]))
    logged, _ = run_python("import logging\ndef f():\n try: 1 / 0\n except Exception: logging.exception('x')\nf()")
    in_thread, _ = run_python("import threading; threading.Thread(target=lambda: 1 / 0).start()")
    assert "Traceback" in logged and "Traceback" in in_thread
    assert not any(map(ends_in_traceback, [raised + "trying again\n", logged, in_thread, STEPS, raised[:-20]]))


@pytest.mark.parametrize(
    "prefix", ["[rank{}]: ", " {}: ", "[1,{}]<stderr>:", "[1,{}]<stderr>: ", "[default{}]:", "[{}] ", "n1: [rank{}]: "]
)
def test_interleaved_ranks(prefix):
    waiter, culprit = (
        prefixed(prefix.format(0), traceback(CLOSED)),
        prefixed(prefix.format(2), traceback("KeyError: 1")),
    )
    lines = filter(None, chain(*zip_longest(waiter, culprit)))
    assert outline(lines) == [("exception", 2, False), ("peer_lost", 0, True)]


def test_hosts_as_prefixes():
    lines = chain(*zip(prefixed("ada: ", traceback(CLOSED)), prefixed("bo: ", traceback("KeyError: 1")), strict=True))
    assert outline(lines) == [("exception", None, False), ("peer_lost", None, True)]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\x1b[0m\n"])
def test_after_a_progress_bar(ending):
    text = " 1%|  | 1/99\r 2%|  | 2/99" + "\n".join(prefixed("[rank3]: ", traceback("KeyError: 1")))
    assert outline([line + ending for line in text.split("\n")]) == [("exception", 3, False)]


def test_what_launchers_report():
    torchrun = "E01 api.py:8] failed (exitcode: {}) local_rank: 1 (pid: 7)\n" + traceback("errors.ChildFailedError: ")
    root_cause = "Root Cause (first observed failure):\n  rank      : 9 (local_rank: 1)\n"
    closed = "\n".join(prefixed("[rank8]: ", traceback(CLOSED))) + "\n"
    assert outline(closed + torchrun.format(-9) + root_cause) == [("signal", 9, False), ("peer_lost", 8, True)]
    assert outline(traceback("KeyError: 1") + torchrun.format(1) + root_cause) == [("exception", 9, False)]
    mpirun = "mpirun noticed that process rank 5 with PID 0 on node b exited on signal 11 (Segmentation fault)."
    assert outline(mpirun) == [("signal", 5, False)]
    oom = "slurmstepd: error: Detected 1 oom_kill event in StepId=4.0.\nsrun: error: b: task 3: Out Of Memory"
    assert outline(oom) == [("host_oom", 3, False)]


def test_a_time_limit_causes_what_follows():
    limit = "slurmstepd: error: *** JOB 4 ON b CANCELLED AT 2025-01-01T00:00:00 DUE TO TIME LIMIT ***\n"
    after = traceback("api.SignalException: Process 7 got signal: 15") + "srun: error: b: task 0: Terminated\n"
    first, *rest = outline(STEPS + limit + after)
    assert first == ("time_limit", None, False)
    assert all(secondary for _, _, secondary in rest)


def test_collectives_are_compared():
    assert outline([timeout(0), timeout(1), timeout(2, elements=8), timeout(3)])[0] == ("nccl_timeout", 2, False)
    failures = explain_log(map(timeout, (0, 1, 3)))
    assert all(failure.secondary and "Rank 2" in failure.advice for failure in failures)


def test_what_was_survived():
    assert outline(traceback("OSError: flaky") + STEPS + traceback("MemoryError")) == [("host_oom", None, False)]
    assert outline(traceback("OSError: flaky") + STEPS * 50) == []
    assert "goes on" in explain_log((traceback("OSError: then stdout is flushed") + STEPS).splitlines())[0].summary


def test_memory_is_bounded():
    tracemalloc.start()
    failures = explain_log(chain.from_iterable(traceback(f"KeyError: {n}").splitlines() for n in range(3000)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (failures[0].summary, peak < 300_000) == ("KeyError: 0", True)


XID = "NVRM: Xid (PCI:0000:1b:00): 79, pid=71"
PIECES = [*traceback(CLOSED).splitlines(), timeout(1), "[rank2]: ", "loss=nan", "Killed", "\r", "\n", "\x1b[", " 3: "]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=5)), st.integers(-64, 255))
def test_any_text(pieces, code):
    for tail in ("".join(pieces), "\n".join(pieces)):
        failure = explain_process(tail, code)
        assert failure or not code
        for each in filter(None, [failure, *explain_log(pieces)]):
            assert each.summary and not set(each.summary + "".join(each.lines)) & set("\x1b\r\n")


@given(
    st.lists(st.sampled_from([*PIECES, traceback("KeyError: 1"), STEPS * 50, STEPS, "loading", XID, "F0101 01:02 x"]))
)
def test_passing_over_routine_blocks_changes_nothing(pieces):
    blocks = [piece.removesuffix("\n") + "\n" for piece in pieces]
    assert explain_blocks(map(str.encode, blocks)) == explain_log("".join(blocks).split("\n"))


@pytest.mark.skipif(not PUBLIC.exists(), reason="no public logs")
def test_public_logs():
    manifest = json.loads((PUBLIC / "manifest.json").read_text())
    entries = [entry for entry in manifest if entry["file"].startswith("failures/")]
    assert entries
    for entry in entries:
        failures, expected = explain_log((PUBLIC / entry["file"]).read_text().split("\n")), entry["expected"]
        blamed = sorted(failure.rank for failure in failures if not failure.secondary)
        assert failures[0].kind == expected["failure"]
        assert blamed == expected.get("failing_ranks", [expected.get("first_failing_rank")])
