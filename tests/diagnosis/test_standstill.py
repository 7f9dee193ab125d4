"""Whether a job that makes no step has stalled, from two looks at it."""

import pytest

from rankwatch.backends.protocol.facts import Child, Sample
from rankwatch.diagnosis.evidence import Evidence
from rankwatch.diagnosis.stalls import StallTimer
from rankwatch.diagnosis.standstill import Look, Standstill, holdup
from rankwatch.diagnosis.suspects import Finding, examine
from rankwatch.store.diagnosis import Diagnosis
from rankwatch.structs import replace
from tests.diagnosis.dumps import dump, with_collectives

WAITER = Sample(dump("torch/distributed/c10d.py barrier"), main_io=0)
OWN = Sample(dump("train.py evaluate 40"), main_io=0)
NEXT_LINE = replace(OWN, stack=dump("train.py evaluate 41"))
IN_LIBRARY = replace(OWN, stack=dump("torch/nn/linear.py forward", "train.py evaluate 40"))
RUNS_A_PROGRAM = replace(OWN, stack=dump("subprocess.py wait", "train.py build"), children=(Child(9, "cc1plus"),))
EXITING = Sample("The program has ended, and Python is exiting.\n")
JOINS = replace(OWN, stack=dump("threading.py join", "train.py save"))
HAS_TRACKER = replace(OWN, children=(Child(8, "wandb-core", age_s=500),))
AWAITED = Finding(Diagnosis(), waiting={0: "barrier 41"}, awaited={1: "evaluate (train.py:40)"})


def busy(sample):
    return replace(sample, cpu_s=2)


def timer(quiet_s, gap_s=1):
    return StallTimer(quiet_s=quiet_s, steps=50, gaps=[gap_s])


def compared(before, after, writes=0, finding=AWAITED, standstill=None):
    standstill = standstill or Standstill()
    assert standstill.compare(Look(0, {0: WAITER, 1: before}, since_step_s=2), finding, {}) is None
    return standstill, standstill.compare(Look(2, {0: busy(WAITER), 1: after}, writes), finding, {})


CASES = {
    "asleep": (OWN, OWN, 0, 4),
    "with a heartbeat in another thread": (OWN, replace(OWN, io=200), 4, 4),
    "with a tracker that writes": (OWN, replace(OWN, io=60_000), 0, 4),
    "with a tracker that uploads in a thread": (OWN, replace(OWN, io=5 << 20), 0, 4),
    "with a busy tracker": (HAS_TRACKER, replace(OWN, cpu_s=1, children=(Child(8, "wandb-core", 1, "", 502),)), 0, 4),
    "behind a child that hangs": (RUNS_A_PROGRAM, RUNS_A_PROGRAM, 0, 4),
    "printing a warning again and again": (OWN, replace(OWN, main_io=500), 0, 4),
    "spinning in its own code": (OWN, busy(NEXT_LINE), 0, 11),
    "slow to answer once": (OWN, Sample(), 0, 11),
    "in one long operation": (IN_LIBRARY, busy(IN_LIBRARY), 0, 61),
    "slow to exit": (EXITING, busy(EXITING), 0, 61),
    "computing in bursts": (OWN, replace(OWN, cpu_s=0.3), 0, 61),
    "computing": (OWN, busy(IN_LIBRARY), 0, None),
    "computing in a thread": (JOINS, busy(replace(JOINS, stack=IN_LIBRARY.stack + JOINS.stack)), 0, None),
    "gone on to the next thing": (OWN, NEXT_LINE, 0, None),
    "printing its progress": (OWN, replace(OWN, main_io=20), 1, None),
    "reading": (OWN, replace(OWN, main_io=50_000), 0, None),
    "saving in a thread": (JOINS, replace(JOINS, io=5 << 20), 0, None),
    "in os.system": (OWN, replace(OWN, cpu_s=1, children=(Child(9, "make", 1, age_s=3),)), 0, None),
    "behind a compiler": (
        RUNS_A_PROGRAM,
        replace(RUNS_A_PROGRAM, cpu_s=1, children=(Child(9, "cc1plus", 1),)),
        0,
        None,
    ),
    "behind a child that prints": (RUNS_A_PROGRAM, RUNS_A_PROGRAM, 1, None),
}


@pytest.mark.parametrize(("before", "after", "writes", "stalled_at"), CASES.values(), ids=CASES)
def test_when_an_awaited_rank_makes_a_stall(before, after, writes, stalled_at):
    standstill, change = compared(before, after, writes)
    stalled = (quiet_s for quiet_s in (2, 4, 11, 61, 900) if standstill.is_stalled(AWAITED, change, timer(quiet_s)))
    assert next(stalled, None) == stalled_at


def test_a_rank_at_work_is_shown_with_its_line():
    _, change = compared(OWN, busy(IN_LIBRARY))
    assert holdup(AWAITED, change) == "Rank 1 is working in evaluate (train.py:40); rank 0 waits in barrier 41."
    assert not holdup(AWAITED, compared(OWN, OWN)[1])


def test_collectives_are_progress():
    before, after = (
        replace(OWN, stack=with_collectives(OWN.stack, 1, {"version": "", "pg_status": {"0": counts}}))
        for counts in ({"last_enqueued_collective": "4"}, {"last_enqueued_collective": "5"})
    )
    standstill, change = compared(before, after)
    assert not standstill.is_stalled(AWAITED, change, timer(900))


def test_a_deadlock_is_a_stall_at_once_but_a_slow_jobs_idle_rank_is_not():
    standstill, change = compared(OWN, OWN)
    assert standstill.is_stalled(replace(AWAITED, is_deadlock=True), change, timer(2, gap_s=60))
    assert not standstill.is_stalled(AWAITED, change, timer(100, gap_s=60))


def test_a_pause_that_has_passed_is_allowed_for_in_that_place_alone():
    standstill, change = compared(OWN, OWN)
    assert standstill.is_stalled(AWAITED, change, timer(4))
    standstill.end()
    _, change = compared(OWN, OWN, standstill=standstill)
    assert not standstill.is_stalled(AWAITED, change, timer(5))
    assert standstill.is_stalled(replace(AWAITED, awaited={1: "load (train.py:9)"}), change, timer(5))


def test_a_loop_that_polls_is_not_at_work_but_shows_life():
    standstill, _ = compared(OWN, NEXT_LINE)
    change = standstill.compare(Look(4, {0: WAITER, 1: OWN}), AWAITED, {})
    assert (change.is_at_work, change.shows_life) == (False, True)


def test_a_busy_process_with_no_stack_shows_life():
    assert compared(Sample(), busy(Sample()))[1].shows_life
    assert not compared(OWN, busy(OWN))[1].shows_life


def test_what_goes_on_in_the_background_puts_off_a_kill():
    assert compared(OWN, replace(OWN, io=5 << 20))[1].shows_life


def test_a_suspect_that_spins_in_a_call_of_its_own_is_reported_at_once():
    finding = replace(AWAITED, suspects_are_in_calls=True)
    standstill, change = compared(IN_LIBRARY, busy(IN_LIBRARY), finding=finding)
    assert (standstill.is_stalled(finding, change, timer(4)), holdup(finding, change)) == (True, "")


def test_a_rank_that_computes_on_after_its_peer_has_exited_gets_its_time():
    finding = Finding(Diagnosis(), waiting={0: "barrier"}, awaited={2: "an unknown place"})
    standstill, change = compared(IN_LIBRARY, busy(IN_LIBRARY), finding=finding)
    assert not standstill.is_stalled(finding, change, timer(30))


LEAVING = Sample(dump("torch/distributed/c10d.py destroy_process_group"), main_io=0)
ENDINGS = {  # A rank's two samples, beside some that have exited with code 0.
    "waits for an upload": (3, OWN, OWN, 181),
    "is in one long save": (1, IN_LIBRARY, busy(IN_LIBRARY), 181),
    "computes in its own code": (1, OWN, busy(NEXT_LINE), 181),
    "is slow to leave its group": (1, LEAVING, LEAVING, 181),
    "is slow to exit": (1, EXITING, EXITING, 181),
    "is too far gone to give a stack": (1, Sample(), Sample(), 181),
    "waits in a collective": (1, WAITER, WAITER, 11),
    "spins as in MPI": (3, OWN, busy(OWN), 11),
}


def first_stalled_at(evidence, before, after, stall_after=None):
    finding, standstill = examine(evidence), Standstill()
    standstill.compare(Look(0, {0: before}), finding, {})
    change = standstill.compare(Look(2, {0: after}), finding, {})
    timers = (replace(timer(quiet_s), stall_after=stall_after) for quiet_s in (4, 11, 61, 181))
    return next(timer.quiet_s for timer in timers if standstill.is_stalled(finding, change, timer))


def ranks(running, exited, stack, exit_code=0):
    live = [Evidence("worker", rank, "n1", "running", stack=stack) for rank in range(running)]
    return live + [Evidence("worker", running + rank, "n1", "exited", exit_code) for rank in range(exited)]


@pytest.mark.parametrize(("exited", "before", "after", "stalled_at"), ENDINGS.values(), ids=ENDINGS)
def test_a_rank_that_outlasts_its_peers_gets_time_unless_it_waits_for_them(exited, before, after, stalled_at):
    assert first_stalled_at(ranks(1, exited, after.stack), before, after) == stalled_at


def test_an_early_leaver_a_failure_or_a_given_limit_is_no_slow_end():
    assert first_stalled_at(ranks(3, 1, OWN.stack), OWN, OWN) == 11
    assert first_stalled_at(ranks(1, 1, OWN.stack, exit_code=1), OWN, OWN) == 11
    assert first_stalled_at(ranks(1, 1, OWN.stack), OWN, OWN, stall_after=30) == 61
