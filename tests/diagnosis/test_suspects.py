import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankwatch.backends.agent.probes import FINISHED
from rankwatch.diagnosis.evidence import Evidence
from rankwatch.diagnosis.suspects import find_suspects
from rankwatch.diagnosis.wording import passages
from rankwatch.store.diagnosis import Diagnosis
from rankwatch.typed_json import from_json, to_json
from tests.diagnosis.dumps import dump

TRACEBACK = 'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n'
WAITS = {"stack": dump("torch/distributed/c10d.py all_reduce")}
AT_BARRIER = {"stack": dump("torch/distributed/c10d.py barrier")}
LOADS = {"stack": dump("train.py load_image")}
IN_LOOP = {"stack": dump("train.py loop")}
AT_EXIT = {"stack": FINISHED}
IDLE = {"cpu_pct": 0, "wchan": "futex_wait"}
ASLEEP = {"cpu_pct": 0, "wchan": "hrtimer_nanosleep"}
BUSY = {"cpu_pct": 99}
STOPPED = {"state": "stopped", **WAITS}
RAISED = {"tail": TRACEBACK + "KeyError: 1\n"}
GAVE_UP = {"state": "exited", "exit_code": 1, "tail": TRACEBACK + "RuntimeError: Connection closed by peer\n"}
KILLED = {"state": "exited", "exit_code": -9}
DONE = {"state": "exited", "exit_code": 0}
CUT_OFF = {"state": "unreachable"}


def job(*ranks, per_host=1):
    return [
        Evidence(**{"role": "worker", "rank": rank, "host": f"n{rank // per_host}", "state": "running", **facts})
        for rank, facts in enumerate(ranks)
    ]


@pytest.mark.parametrize(
    ("ranks", "blamed"),
    [
        ([WAITS, LOADS], [1]),
        ([WAITS | BUSY, LOADS | IDLE, AT_BARRIER | BUSY, WAITS | BUSY], [1]),
        ([IN_LOOP, IN_LOOP, LOADS, IN_LOOP], [2]),
        ([IN_LOOP, IN_LOOP, LOADS, WAITS], [2]),
        ([WAITS, LOADS, LOADS, WAITS], [1, 2]),
        ([WAITS, WAITS, STOPPED], [2]),
        ([WAITS, WAITS | {"stopped_child": 77}], [1]),
        ([WAITS, RAISED, WAITS], [1]),
        ([WAITS, AT_EXIT], [1]),
        ([AT_EXIT, AT_EXIT, LOADS], [2]),
        ([WAITS, DONE, WAITS], [1]),
        ([WAITS, {}, WAITS], [1]),
        ([GAVE_UP | {"ended_ago": 9}, KILLED | {"ended_ago": 8}, GAVE_UP], [1]),
        ([GAVE_UP, LOADS, GAVE_UP], [1]),
        ([KILLED | {"ended_ago": 1}, DONE | {"exit_code": 7, "ended_ago": 2}], [1, 0]),
        ([KILLED | {"exit_code": -15, "ended_ago": 1}, KILLED | {"ended_ago": 2}], [1]),
        ([IDLE, ASLEEP], [1]),
        ([IDLE, IDLE, BUSY], [2]),
        ([BUSY, IDLE, BUSY], [1]),
        ([BUSY, IDLE | {"os_state": "D"}], [1]),
        ([{"step": step, "has_printed": True} for step in (9, 8, 9)], [1]),
        # Nobody stands out.
        ([WAITS, WAITS | BUSY, AT_BARRIER], []),
        ([IN_LOOP, IN_LOOP, IN_LOOP, AT_BARRIER], []),
        ([IN_LOOP, LOADS], []),
        ([IDLE, BUSY], []),
        ([IDLE | {"has_printed": True, "step": 5, "silent_s": 20}, *[IDLE | {"silent_s": 900}] * 2], []),
        ([STOPPED, STOPPED], []),
        ([CUT_OFF, CUT_OFF], []),
        ([GAVE_UP, GAVE_UP], []),
        ([DONE, DONE], []),
        ([LOADS], []),
    ],
)
def test_who_is_blamed(ranks, blamed):
    verdict = find_suspects(job(*ranks))
    assert [suspect.rank for suspect in verdict.suspects] == blamed
    assert ("nothing" in verdict.summary) == (not blamed)


@pytest.mark.parametrize("fault", [KILLED, STOPPED, DONE])
@pytest.mark.parametrize("role", ["server", "scheduler"])
def test_a_server_or_the_scheduler(role, fault):
    verdict = find_suspects(job(WAITS, WAITS, fault | {"role": role, "rank": 0}))
    assert [(suspect.role, suspect.rank) for suspect in verdict.suspects] == [(role, 0)]


@pytest.mark.parametrize("fault", [CUT_OFF, LOADS, KILLED])
def test_a_whole_host(fault):
    first = find_suspects(job(WAITS, WAITS, fault, fault, WAITS, WAITS, per_host=2)).suspects[0]
    assert (first.host, first.rank) == ("n1", None)


def test_a_large_job():
    verdict = find_suspects(job(*[WAITS] * 17, LOADS | ASLEEP, *[WAITS] * 4078))
    assert verdict.summary == "4,095 ranks in all_reduce; rank 17 in load_image"
    assert verdict.suspects[0].reason == "in load_image (train.py:1), asleep; the 4,095 other ranks wait in all_reduce"
    assert [len(group.members) for group in verdict.groups] == [4095, 1]
    assert from_json(json.loads(json.dumps(to_json(verdict))), Diagnosis) == verdict


@given(
    st.lists(
        st.tuples(st.sampled_from([WAITS, LOADS, AT_EXIT, DONE, GAVE_UP, {}]), st.sampled_from([IDLE, BUSY, ASLEEP]))
    )
)
def test_a_waiter_is_never_blamed(ranks):
    verdict = find_suspects(job(*(place | activity for place, activity in ranks)))
    assert not [suspect for suspect in verdict.suspects if ranks[suspect.rank][0] in (WAITS, GAVE_UP)]


def test_a_launcher_is_called_one_and_not_a_scheduler():
    launcher = Evidence(role="scheduler", rank=1, host="n1", state="stopped", is_launcher=True, **IN_LOOP)
    diagnosis = find_suspects([*job(WAITS, WAITS), launcher])
    told = " ".join(heading for heading, _ in passages(diagnosis))
    assert diagnosis.suspects[0].who == "launcher 1 on n1"
    assert "launcher 1 in " in told and "scheduler" not in told + diagnosis.summary
