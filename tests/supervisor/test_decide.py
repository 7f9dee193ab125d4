"""The policy that ends and restarts jobs, from tables."""

import pytest

from rankwatch.backends.protocol.ending import Survivor
from rankwatch.backends.protocol.facts import Mark, PartFacts, ProcessFacts, ProcessState
from rankwatch.hosts.host import Host
from rankwatch.job.job import Job
from rankwatch.job.plan import make_plan
from rankwatch.profiles.catalog import LaunchTable
from rankwatch.store.attempt import Cleanup, End, Settlement
from rankwatch.store.diagnosis import Diagnosis, Failure, StackGroup, Suspect
from rankwatch.store.state import RunState
from rankwatch.store.status import HostStatus
from rankwatch.structs import replace
from rankwatch.supervisor.decide import (
    Authority,
    CheckRestart,
    CleanUp,
    Conclude,
    Explain,
    NoteStall,
    Restart,
    RestartCheck,
    Settle,
    State,
    decide,
)
from rankwatch.supervisor.observation import Observation, Stall
from rankwatch.supervisor.retrying import retry_pause

NOW = 1000.0
HOSTS = [Host("n1"), Host("n2")]
JOB = Job(["train"], HOSTS)
RUNNING, STOPPED = ProcessFacts(ProcessState.RUNNING), ProcessFacts(ProcessState.STOPPED)
VANISHED, LOST = ProcessFacts(ProcessState.EXITED), None
BLAME = Diagnosis((Suspect("worker", 1, "n2", "asleep"),), (StackGroup("all_reduce", (("worker", 0),), ()),))
BRIEF = Stall(BLAME, quiet_s=15, limit_s=10, firm_s=600, watched_s=500, still_s=15)
LIFELESS = replace(BRIEF, quiet_s=700, still_s=700)
DEADLOCK = replace(BRIEF, is_deadlock=True, limit_s=180)


def exited(code, by=None, ago=0):
    return ProcessFacts(ProcessState.EXITED, exit_code=code, ended_by=(by,) if by else (), ended_ago=ago)


def seen(*ranks, stall=None, **part):
    """One rank on each host. LOST stands for a host that cannot be reached."""
    facts = [
        rank and PartFacts(**{"started": True} | part, processes={f"worker-{at}": rank})
        for at, rank in enumerate(ranks)
    ]
    hosts = [HostStatus(host.label, rank is not LOST) for host, rank in zip(HOSTS, ranks, strict=True)]
    return Observation(make_plan(JOB, LaunchTable(), HOSTS), facts, hosts, has_looked=True, stall=stall)


def on_stall(action, stall_after=None, **fields):
    return State(replace(JOB, on_stall=action, stall_after=stall_after), stall_is_noted=True, **fields)


@pytest.mark.parametrize(
    ("observation", "action", "state", "may_retry"),
    [
        (seen(exited(0), exited(0)), Conclude, "succeeded", False),
        (seen(RUNNING, exited(1)), Explain, "failed", True),
        (seen(LOST, exited(1)), Explain, "failed", True),
        (seen(RUNNING, exited(1), marks=(Mark.KILL,)), Explain, "failed", False),
        (seen(RUNNING, exited(-15, Mark.KILL)), Conclude, "failed", False),
        (seen(exited(0, Mark.KILL), exited(0, Mark.KILL), marks=(Mark.KILL,)), Conclude, "killed", False),
        (seen(exited(-15, Mark.TIMEOUT, 3), exited(1, ago=2), marks=(Mark.TIMEOUT,)), Explain, "timed-out", False),
        (seen(exited(-15, Mark.TIMEOUT, 3), exited(1, ago=30), marks=(Mark.TIMEOUT,)), Explain, "failed", True),
        (seen(VANISHED, VANISHED, rebooted=True), Conclude, "failed", True),
        (seen(VANISHED, exited(0)), Conclude, "failed", False),
        (seen(RUNNING, RUNNING, started=False), Conclude, "failed", False),
        (replace(seen(RUNNING, RUNNING), raised=BLAME), Conclude, "failed", True),
    ],
)
def test_what_ends_an_attempt(observation, action, state, may_retry):
    [decided] = decide(observation, State(JOB), NOW)
    assert (type(decided), decided.end.state, decided.end.may_retry) == (action, state, may_retry)


@pytest.mark.parametrize("ranks", [(RUNNING, RUNNING), (RUNNING, exited(0)), (exited(0), LOST), (LOST, LOST)])
def test_what_does_not(ranks):
    assert decide(seen(*ranks), State(replace(JOB, on_stall="kill")), NOW) == []


@pytest.mark.parametrize("is_automatic", [True, False])
def test_a_launch_that_was_cut_short_is_retried_only_if_it_was_a_retry(is_automatic):
    [decided] = decide(seen(RUNNING, RUNNING), State(JOB, has_started=False, is_automatic=is_automatic), NOW)
    assert (decided.end.state, decided.end.may_retry) == ("failed", is_automatic)


@pytest.mark.parametrize(
    ("observation", "is_noted", "actions"),
    [
        (seen(RUNNING, RUNNING, stall=BRIEF), False, [NoteStall(BLAME)]),
        (seen(RUNNING, RUNNING, stall=BRIEF), True, []),
        (seen(RUNNING, RUNNING), True, [NoteStall(None)]),
        (seen(LOST, LOST), True, []),
        (replace(seen(RUNNING, RUNNING), has_looked=False), True, []),
    ],
)
def test_a_stall_and_its_end_are_each_noted_once(observation, is_noted, actions):
    assert decide(observation, State(JOB, stall_is_noted=is_noted), NOW) == actions


RAISED = Diagnosis(failure=Failure("exception", "KeyError", ""))
STALLS = {
    "a brief silence": ((RUNNING, RUNNING), BRIEF, None, False),
    "a brief silence past --stall-after": ((RUNNING, RUNNING), BRIEF, 10, True),
    "no sign of life": ((RUNNING, RUNNING), LIFELESS, None, True),
    "no sign of life for nine minutes": ((RUNNING, RUNNING), replace(BRIEF, quiet_s=540, still_s=540), None, False),
    "reported early, before --stall-after": ((RUNNING, RUNNING), replace(BRIEF, limit_s=30), 30, False),
    "a proven deadlock": ((RUNNING, RUNNING), DEADLOCK, None, True),
    "a deadlock that has only just formed": ((RUNNING, RUNNING), replace(DEADLOCK, quiet_s=4), None, False),
    "a deadlock in a suspended job": ((STOPPED, STOPPED), DEADLOCK, None, False),
    "long silent, but with I/O": ((RUNNING, RUNNING), replace(LIFELESS, still_s=5), None, False),
    "only just watched": ((RUNNING, RUNNING), replace(LIFELESS, watched_s=1), 10, False),
    "a rank has just stopped": ((RUNNING, STOPPED), replace(BRIEF, quiet_s=1, stopped_s=1), None, False),
    "a rank stays stopped": ((RUNNING, STOPPED), replace(BRIEF, quiet_s=4, stopped_s=4), None, True),
    "all are suspended": ((STOPPED, STOPPED), replace(LIFELESS, stopped_s=70), None, False),
    "all are suspended past --stall-after": ((STOPPED, STOPPED), replace(LIFELESS, stopped_s=70), 10, True),
    "a rank has vanished": ((RUNNING, VANISHED), BRIEF, None, True),
    "a traceback and no stacks": ((RUNNING, RUNNING), replace(BRIEF, diagnosis=RAISED), None, True),
    "those that print are out of sight": ((LOST, RUNNING), replace(LIFELESS, is_blind=True), 10, False),
    "the others wait for them": ((LOST, RUNNING), replace(LIFELESS, is_blind=True, others_wait=True), None, True),
    "the others wait briefly": ((LOST, RUNNING), replace(BRIEF, is_blind=True, others_wait=True), None, False),
    "and past --stall-after": ((LOST, RUNNING), replace(BRIEF, is_blind=True, others_wait=True), 10, True),
}


@pytest.mark.parametrize(("ranks", "stall", "stall_after", "is_killed"), STALLS.values(), ids=STALLS)
def test_when_a_stall_is_killed(ranks, stall, stall_after, is_killed):
    observation = seen(*ranks, stall=stall)
    ends = [action.end for action in decide(observation, on_stall("kill", stall_after), NOW)]
    assert [(end.state, end.may_retry, end.after_stall) for end in ends] == (
        [("killed", False, True)] if is_killed else []
    )
    assert decide(observation, on_stall("warn", stall_after), NOW) == []
    assert decide(observation, on_stall("kill", stall_after, authority=Authority.TIDY), NOW) == []


@pytest.mark.parametrize(
    ("check", "kinds"),
    [
        (None, [CheckRestart]),
        (RestartCheck(NOW - 1), [Conclude]),
        (RestartCheck(NOW - 100), [CheckRestart]),
        (RestartCheck(NOW - 1, refusals=1), []),
        (RestartCheck(NOW - 3, refusals=1), [CheckRestart]),
        (RestartCheck(NOW - 3, refusals=2), []),
        (RestartCheck(NOW - 301, refusals=50), [CheckRestart]),
    ],
)
def test_a_stall_is_ended_for_a_restart_only_when_that_has_just_been_seen_to_be_possible(check, kinds):
    actions = decide(seen(RUNNING, RUNNING, stall=LIFELESS), on_stall("restart", restart_check=check), NOW)
    assert list(map(type, actions)) == kinds
    assert all(action.end.may_retry for action in actions if isinstance(action, Conclude))


GONE, UNREACHED = Cleanup([]), Cleanup([], unreachable={"n2": "no route"})
DUE = {"cleanup": GONE, "settlement": Settlement(True, retry_at=NOW), "next_hosts": HOSTS}


@pytest.mark.parametrize(
    ("fields", "actions"),
    [
        ({}, [CleanUp(), Settle()]),
        ({"authority": Authority.COPY}, []),
        ({"is_being_killed": True}, []),
        ({"cleanup": GONE}, [Settle()]),
        ({"cleanup": GONE, "settlement": Settlement(True)}, []),
        ({"cleanup": GONE, "settlement": Settlement(False)}, [Settle()]),
        ({"cleanup": UNREACHED, "settlement": Settlement(False)}, [CleanUp(), Settle()]),
        ({"cleanup": UNREACHED, "settlement": Settlement(False), "cleaned_at": NOW - 1}, []),
        ({"cleanup": Cleanup([], [Survivor(7, "D")]), "settlement": Settlement(False)}, [CleanUp(), Settle()]),
        (DUE, [Restart(HOSTS)]),
        (DUE | {"settlement": Settlement(True, retry_at=NOW + 1)}, []),
        (DUE | {"restart_after": NOW + 1}, []),
        (DUE | {"authority": Authority.TIDY}, []),
        (DUE | {"next_hosts": None}, []),
        (DUE | {"cleanup": UNREACHED, "settlement": Settlement(False, retry_at=NOW)}, [Restart(HOSTS)]),
    ],
)
def test_what_follows_an_end(fields, actions):
    assert decide(seen(RUNNING, exited(1)), State(JOB, end=End(RunState.FAILED), **fields), NOW) == actions


@pytest.mark.parametrize(
    ("made", "fruitless", "has_survivors", "pause_s"),
    [
        (0, 0, False, 0),
        (1, 1, False, 4),
        (7, 0, False, 0),
        (7, 2, False, 16),
        (7, 3, False, None),
        (9, 0, False, None),
        (0, 0, True, None),
    ],
)
def test_restarts_back_off_and_stop(made, fruitless, has_survivors, pause_s):
    assert retry_pause(9, made, fruitless, has_survivors)[0] == pause_s


@pytest.mark.parametrize(("stall", "grace"), [(DEADLOCK, 2), (LIFELESS, None)])
def test_a_deadlocked_job_gets_a_short_grace_time(stall, grace):
    (action,) = decide(seen(RUNNING, RUNNING, stall=stall), on_stall("kill"), NOW)
    assert action.end.grace == grace
