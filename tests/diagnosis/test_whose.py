import json
from itertools import chain
from pathlib import Path

import pytest

from rankwatch.diagnosis.failures import explain_log, explain_process
from rankwatch.diagnosis.log_warnings import warnings_in
from rankwatch.diagnosis.of_logs import explain_files
from tests.diagnosis.test_failures import CLOSED, STEPS, outline, prefixed, timeout, traceback

REPORTS = Path(__file__).parents[3] / "shared/data/failures"
NCCL = "elm2:71:90 [0] transport/net_ib.cc:100 NCCL WARN "
LOST_TRANSFER = NCCL + "NET/IB: Got completion from peer 10.0.0.1<4> with status=12 opcode=0 len=0 vendor err 129\n"
REMOTE = traceback("torch.distributed.DistBackendError: ncclRemoteError: A call failed")
SYSTEM = traceback("RuntimeError: NCCL error in: x.cpp:1, unhandled system error\nncclSystemError: System call failed")
XID = "Jan  2 03:04:05 elm2 kernel: NVRM: Xid (PCI:0000:1b:00): {}, pid=71\n"
LAUNCH_FAILED = traceback("RuntimeError: CUDA error: unspecified launch failure")


@pytest.mark.parametrize(
    ("log", "kind", "whose", "host"),
    [
        (LOST_TRANSFER + REMOTE, "fabric_error", "network", "elm2"),
        (NCCL + "NET/IB : mlx5_1:1 Got async event : port error\n" + LOST_TRANSFER, "link_down", "network", "elm2"),
        (LAUNCH_FAILED + XID.format(48), "gpu_fault", "machine", "elm2"),
        (LAUNCH_FAILED + XID.format(31), "cuda_error", None, None),
        (traceback("RuntimeError: CUDA error: device-side assert triggered"), "cuda_error", "code", None),
        (traceback("RuntimeError: CUDA error: invalid device ordinal"), "cuda_error", "setup", None),
        (
            NCCL + "socketStartConnect: Connect to 172.17.0.1<5> failed : No route to host",
            "bad_address",
            "setup",
            "elm2",
        ),
        (
            traceback(
                "RuntimeError: Gloo connectFullMesh failed with SO_ERROR: Connection refused, remote=[127.0.1.1]:9"
            ),
            "bad_address",
            "setup",
            None,
        ),
        (NCCL + "Call to ibv_reg_mr failed with error Cannot allocate memory", "locked_memory", "setup", "elm2"),
        (traceback("DistStoreError: Timed out after 9 seconds waiting for clients."), "peer_timeout", "setup", None),
        (traceback("RuntimeError: op.preamble.length <= op.nbytes. 8 vs 4"), "collective_mismatch", "code", None),
        (traceback("FileExistsError: [Errno 17] File exists: 'out'"), "disk_race", "code", None),
        (traceback("FileNotFoundError: [Errno 2] No such file or directory: 'a'"), "missing_file", "setup", None),
        ("Using /cache as PyTorch extensions root...\n" * 2, "build_lock", "setup", None),
        ("[1,0]<stderr>:Missing ranks:\n[1,0]<stderr>:3: [allreduce.bias]", "missing_rank", "code", None),
        (LOST_TRANSFER + SYSTEM, "fabric_error", "network", "elm2"),
        (SYSTEM + "Last error:\nsocketStartConnect: Connect failed : No route to host", "bad_address", "setup", None),
        (REMOTE + "Last error:\nConnect to 127.0.0.1<5> failed : Connection refused", "bad_address", "setup", None),
        (REMOTE + "Last error:\nConnect to 10.0.0.1<5> failed : Connection refused", "peer_lost", None, None),
        (NCCL + "Call to ibv_modify_qp failed with error Connection timed out", "fabric_error", "network", "elm2"),
        (NCCL + "Mismatched NCCL version detected : rank 8 version 21903", "version_mismatch", "setup", "elm2"),
        (traceback("RuntimeError: Gloo connectFullMesh failed with no error"), "peer_timeout", "setup", None),
        (
            traceback("DistNetworkError: The client socket has timed out after 9ms while trying to connect")
            + "The above exception was the direct cause of the following exception:\n"
            + traceback("RendezvousConnectionError: The connection to the C10d store has failed."),
            "peer_timeout",
            "setup",
            None,
        ),
        (traceback('  File "utils/file_baton.py", line 4, in wait\nKeyboardInterrupt'), "build_lock", "setup", None),
        ("\n".join(prefixed("elm2: [rank9]: ", traceback("KeyError: 1"))), "exception", "code", "elm2"),
        ("srun: error: elm2: task 3: Segmentation fault", "signal", None, "elm2"),
        ("\n".join(prefixed("elm2: ", traceback("KeyError: 1"))), "exception", "code", "elm2"),
    ],
)
def test_whose_fault_it_is(log, kind, whose, host):
    first = explain_log((STEPS + log).split("\n"))[0]
    assert (first.kind, first.whose, first.host) == (kind, whose, host)


@pytest.mark.parametrize(
    "log",
    [
        "Using /cache as PyTorch extensions root...\nLoading extension module fused_adam...\n",
        NCCL + "NET/IB : Got async event : port error\n" + STEPS * 50,
        "Missing ranks:\n" + STEPS,
    ],
)
def test_what_passed_is_no_failure(log):
    assert not explain_log(log.split("\n"))


def test_a_build_that_is_under_way_is_no_failure_of_a_live_process():
    assert not explain_process("Using /cache as PyTorch extensions root...\n", None)


def test_a_transfer_that_was_lost_to_a_dead_peer_is_not_the_networks_fault():
    lines = [*LOST_TRANSFER.splitlines(), *prefixed("[rank2]: ", traceback("KeyError: 1"))]
    assert outline(lines) == [("exception", 2, False), ("fabric_error", None, True)]


@pytest.mark.parametrize(
    ("prefix", "ranks"),
    [
        ("[{}]<stderr>:", (2, 0)),
        ("Tue Jan  2 03:04:05 2024[{}]<stderr>:", (2, 0)),
        ("[1,mpirank:{},algo-1]<stderr>:", (2, 0)),
        ("(worker, rank={}, pid=71) ", (2, 0)),
        ("(RayTrainWorker pid=7{}) ", (None, None)),
        ("[pod/train-worker-{}/main] ", (None, None)),
        ("trainer-{}  | ", (None, None)),
    ],
)
def test_tracebacks_under_other_tools_prefixes(prefix, ranks):
    waiter, culprit = (
        prefixed(prefix.format(0), traceback(CLOSED)),
        prefixed(prefix.format(2), traceback("KeyError: 1")),
    )
    found = outline(chain(*zip(waiter, culprit, strict=True)))
    assert found == [("exception", ranks[0], False), ("peer_lost", ranks[1], True)]


def test_a_time_on_each_line_is_no_other_writer():
    lines = [f"2024-01-02 03:04:0{second},5 ERROR {line}" for second, line in enumerate(traceback("X: 1").splitlines())]
    assert outline(lines) == [("exception", None, False)]


def test_words_before_a_traceback_are_not_always_a_prefix():
    assert outline("loading shard 3..." + traceback("KeyError: 1")) == [("exception", None, False)]


def counts(rank, enqueued, completed):
    work = f"Last enqueued NCCL work: {enqueued}, last completed NCCL work: {completed}."
    return f"[rank{rank}]:[E101 01:02:03.4 ProcessGroupNCCL.cpp:7] [PG ID 0 PG GUID 0(default_pg) Rank {rank}] {work}"


def test_the_rank_that_enqueued_least_never_arrived(tmp_path):
    logs = [[timeout(0), counts(0, 7, 4)], [counts(1, 4, 4)], [timeout(2), counts(2, 5, 4)]]
    assert [found for found in outline(chain(*logs)) if not found[2]] == [("nccl_timeout", 1, False)]
    assert all(secondary for _, _, secondary in outline([*logs[0], *logs[2]]))
    for rank, lines in enumerate(logs):
        (tmp_path / str(rank)).write_text("\n".join(lines))
    assert [suspect.rank for suspect in explain_files({str(log): log.name for log in tmp_path.iterdir()}).suspects] == [
        1
    ]


def test_a_fall_back_to_sockets_is_a_warning_only_between_hosts():
    said = ["{}:1:1 [0] NCCL INFO NET/IB : No device found.", "{}:1:1 [0] NCCL INFO Using network Socket"]
    first, second = ("\n".join(said).replace("{}", host) + "\n" for host in ("elm1", "elm2"))
    assert "elm[1-2]" in warnings_in(first + second)[0]
    assert not warnings_in(first)
    assert not warnings_in((first + second).replace("network Socket", "network Libfabric"))


@pytest.mark.skipif(not REPORTS.exists(), reason="no logs of public reports")
def test_logs_after_public_reports():
    for entry in json.loads((REPORTS / "manifest.json").read_text()):
        found = explain_files({str(REPORTS / entry["file"]): entry["file"]})
        assert found.whose == entry["whose"] if found.failure else f"fault of the {entry['whose']}" in found.warnings[0]


@pytest.mark.parametrize(("channel", "count"), [("via NET/Socket/0", 1), ("via P2P/IPC", 0)])
def test_one_hosts_log_warns_of_sockets_only_if_it_shows_them_in_use(channel, count):
    said = ("Failed to open libibverbs.so[.1]", "Using network Socket", f"Channel 00/0 : 7[7] -> 8[0] {channel}")
    assert len(warnings_in("".join(f"elm2:7:7 [0] NCCL INFO {words}\n" for words in said))) == count
