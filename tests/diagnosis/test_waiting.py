"""Live jobs: collectives, stacks and GPU use together."""

import json

import pytest

from rankwatch.backends.protocol.facts import Child
from rankwatch.diagnosis.ras import calls_in_report
from rankwatch.diagnosis.suspects import examine
from rankwatch.structs import replace
from tests.diagnosis.dumps import dump, with_collectives
from tests.diagnosis.recorders import WORLD, recorder
from tests.diagnosis.test_suspects import ASLEEP, AT_EXIT, BUSY, DONE, IDLE, STOPPED, job

STEPS = "all_reduce " * 40
BACKWARD = dump("torch/autograd/__init__.py backward", "train.py main 60 55-65")
BARRIER = dump("torch/distributed/c10d.py barrier", "train.py main 71")
ALL_REDUCE = dump("torch/distributed/c10d.py all_reduce", "train.py main 58 55-65")
RECV = dump("torch/distributed/c10d.py recv", "train.py main 57 55-65")
LOADING = dump("train.py load_image 16", "train.py main 56 55-65")
LOADER = dump("queue.py get", "torch/utils/data/dataloader.py _get_data", "train.py main 55 55-65")
WAITS = BACKWARD, STEPS + "all_reduce?"


def finding(*ranks):
    """Each rank is a stack, its calls, and other facts; or only facts."""
    groups, facts = {WORLD: range(len(ranks)), "high": (2, 3), "far": (0, 3)}, []
    for rank, given in enumerate(ranks):
        if isinstance(given, dict):
            facts.append(given)
        else:
            stack = with_collectives(given[0], rank, recorder(given[1], groups))
            facts.append({"stack": stack, "step": 40, **IDLE, **(given[2] if given[2:] else {})})
    return examine(job(*facts))


def test_a_rank_that_ran_out_of_batches():
    found = finding(WAITS, (BARRIER, STEPS + "barrier?"), WAITS, WAITS)
    assert found.diagnosis.headline == (
        "rank 1 on n1: left its loop after 40 steps and is in barrier (train.py:71); "
        "ranks 0, 2 and 3 wait in all_reduce 41."
    )
    assert (found.is_deadlock, list(found.waiting), "drop_last" in found.diagnosis.advice) == (True, [0, 2, 3], True)


def test_a_barrier_inside_the_loop_is_no_end_of_it():
    inside = dump("torch/distributed/c10d.py barrier", "train.py main 64 55-65")
    found = finding((inside, STEPS + "barrier?"), WAITS).diagnosis
    assert found.headline == "rank 0 on n0: is in barrier (train.py:64); rank 1 waits in all_reduce 41."
    assert "if rank == 0" in found.advice


def test_the_trail_goes_on_into_the_loader_worker_that_is_inside_a_batch():
    forked = ["multiprocessing/process.py _bootstrap", "train.py main 55"]
    idle = dump("multiprocessing/queues.py get", "torch/utils/data/_utils/worker.py _worker_loop", *forked)
    stuck = dump("train.py __getitem__ 12", "torch/utils/data/_utils/worker.py _worker_loop", *forked)
    children = (Child(7, "pt_data_worker", stack=idle), Child(8, "pt_data_worker", stack=stuck))
    found = finding(WAITS, (LOADER, STEPS, {"children": children})).diagnosis
    assert "in DataLoader (train.py:55), whose worker 8 is in __getitem__ (train.py:12)" in found.headline
    assert found.groups[-1].frames[0] == "__getitem__ (/work/train.py:12)"


def test_the_trail_goes_on_into_a_program_that_os_system_waits_for():
    facts = {"children": (Child(7, "sh"), Child(8, "rsync")), "wchan": "do_wait"}
    assert "waiting for its child rsync (pid 8)" in finding(WAITS, (LOADING, STEPS, facts)).diagnosis.headline


PAIR = ALL_REDUCE, STEPS + "all_reduce@high?"


@pytest.mark.parametrize(
    ("ranks", "blamed", "is_deadlock"),
    [
        ([WAITS, (LOADING, STEPS), WAITS], [1], False),
        ([WAITS, (RECV, STEPS), (RECV, STEPS), (LOADING, STEPS)], [3], False),
        ([WAITS, (RECV, STEPS), WAITS], [1], False),
        ([WAITS, (LOADING, STEPS, BUSY), (LOADING, STEPS)], [2, 1], False),
        ([WAITS, {}, WAITS], [1], False),
        ([WAITS, STOPPED, WAITS], [1], False),
        ([WAITS, AT_EXIT, WAITS], [1], False),
        ([WAITS, DONE, WAITS], [1], True),
        ([(BARRIER, STEPS + "barrier?"), AT_EXIT, AT_EXIT], [0], False),
        ([WAITS, WAITS, WAITS], [], False),
        ([WAITS, WAITS, WAITS, PAIR], [3], True),
        # A call that was made with async_op lets its rank go on.
        ([WAITS, WAITS, WAITS, (LOADING, PAIR[1])], [3], False),
        ([WAITS, WAITS, (*WAITS, BUSY), PAIR], [3], False),
        # Rank 3 may be blocked in its second call, which only waits for a slow rank.
        ([(LOADING, STEPS), WAITS, WAITS, (ALL_REDUCE, PAIR[1] + " barrier@far?")], [3], False),
    ],
)
def test_who_is_blamed_and_what_is_proof(ranks, blamed, is_deadlock):
    found = finding(*ranks)
    assert ([suspect.rank for suspect in found.diagnosis.suspects], found.is_deadlock) == (blamed, is_deadlock)


PIPED = "exchange all_reduce " * 20


def in_exchange(rank, op, peer):
    return {"stack": with_collectives(RECV, rank, recorder("", {WORLD: range(3)}), {"op": op, "peer": peer}), **IDLE}


@pytest.mark.parametrize(
    ("ranks", "words"),
    [
        (
            [(ALL_REDUCE, PIPED + "all_reduce?"), in_exchange(1, "recv", 0), in_exchange(2, "recv", 1)],
            "rank 0 on n0: skipped a send to rank 1, and is in all_reduce 21 (train.py:58); rank 1 waits in recv from",
        ),
        (
            [(ALL_REDUCE, PIPED + "exchange all_reduce?")] * 2 + [in_exchange(2, "recv", 1)],
            "rank 2 on n2: skipped all_reduce 21 with ranks 0 and 1, and is in recv from rank 1",
        ),
        (
            [in_exchange(0, "send", 1), (BARRIER, "barrier?"), in_exchange(2, "recv", 1)],
            "rank 1 on n1: left its loop",
        ),
        ([in_exchange(0, "recv", 1), in_exchange(1, "recv", 2), (LOADING, "")], "rank 2 on n2: in load_image"),
    ],
)
def test_the_waits_are_followed_through_gloos_sends_and_recvs_but_prove_nothing(ranks, words):
    found = finding(*ranks)
    assert found.diagnosis.headline.startswith(words)
    assert (len(found.diagnosis.suspects), found.is_deadlock) == (1, False)


def test_groups_that_only_share_a_name_are_not_compared():
    calls = {(0, 1): "all_reduce@half:4?", (2, 3): "broadcast@half?"}
    stacks = [
        with_collectives(ALL_REDUCE, rank, recorder(calls[pair], {"half": pair})) for pair in calls for rank in pair
    ]
    found = examine(job(*({"stack": stack, **IDLE} for stack in stacks)))
    assert (found.diagnosis.collective.kind, found.is_deadlock) == ("all-arrived", False)


def spinning(line, gpu_pct=100):
    return {"stack": dump(f"train.py main {line}"), "gpu_pct": gpu_pct, **BUSY}


HELD = {"stack": LOADING, "gpu_pct": 0, **ASLEEP}


@pytest.mark.parametrize(
    ("ranks", "blamed"),
    [
        ([spinning(1), spinning(2), HELD, spinning(1)], [2]),
        ([spinning(1), HELD | BUSY], [1]),
        ([spinning(1), HELD, HELD, HELD], [1, 2, 3]),
        ([spinning(1, None), spinning(2, None), HELD | {"gpu_pct": None}, spinning(3, None)], [2]),
        ([spinning(1), spinning(2)], []),
    ],
)
def test_nccls_waiters_spin_at_different_lines(ranks, blamed):
    assert [suspect.rank for suspect in examine(job(*ranks)).diagnosis.suspects] == blamed


def test_a_whole_host_is_blocked_under_nccl():
    first = examine(job(spinning(1), spinning(2), HELD, HELD, per_host=2)).diagnosis.suspects[0]
    assert (first.role, first.host) == ("host", "n1")


def test_ranks_of_separate_jobs_are_not_compared():
    evidence = job(*({"stack": with_collectives(BARRIER, 0, recorder(calls, {WORLD: [0]}))} for calls in ("a?", "b?")))
    assert examine(evidence).diagnosis.collective is None


def ras_report(counts):
    """Two ranks on each host, in one communicator. None stands for a rank that does not answer."""
    members = [
        {"rank": rank, "host": f"10.0.0.{rank // 2}", "pid": 100 + rank}
        | ({"status": {"unresponsive": True}} if count is None else {"collective_counts": {"AllReduce": count}})
        for rank, count in enumerate(counts)
    ]
    communicator = {
        "hash": "0x1",
        "ranks": [member for member in members if "status" not in member],
        "missing_ranks": [member for member in members if "status" in member],
    }
    return json.dumps({"nccl_version": "2.29.1", "communicators": [communicator]}, indent=2)


HOSTS = [{100: 0, 101: 1}, {102: 2, 103: 3}]


@pytest.mark.parametrize(
    ("report", "words"),
    [
        (ras_report([41, 42, 40, 41]), "ranks 0, 1 and 3 wait in all_reduce 41"),
        (ras_report([41, 41, None, 41]), "ranks 0, 1 and 3 wait in collective 41"),
        (ras_report([41, 41, None, 41]).replace('"pid": 102,', '"pid": 102'), "ranks 0, 1 and 3 wait"),
    ],
)
def test_nccls_own_counts_name_the_rank(report, words):
    evidence = [replace(seen, cpu_pct=99) for seen in job({}, {}, {}, {}, per_host=2)]
    found = examine(evidence, calls_in_report(report, HOSTS))
    assert ([suspect.rank for suspect in found.diagnosis.suspects], found.is_deadlock) == ([2], False)
    assert words in found.diagnosis.headline


@pytest.mark.parametrize("report", ["", "NCCL version 2.24.3", "[]", ras_report([2, 1]).replace("100", "900")])
def test_a_report_of_another_job_or_form_says_nothing(report):
    assert calls_in_report(report, HOSTS) is None
