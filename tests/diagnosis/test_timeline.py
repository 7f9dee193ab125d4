import random

import pytest
from msgspec.structs import asdict

from rankwatch.diagnosis.timeline import AttemptTimes, Stall, timeline
from rankwatch.metrics.series import Series
from rankwatch.store.attempt import End, Interruption
from rankwatch.store.state import RunState
from rankwatch.store.time_spent import TimeSpent
from tests.lab.jobs import Job

TIME_LIMIT = End(RunState.TIMED_OUT, at=40, interruption=Interruption.TIME_LIMIT)


def steps(first, last, began, pause=None):
    """A step a second. `pause` is a step and how long the job rests after it."""
    series = Series("loss")
    for step in range(first, last + 1):
        series.append(1, step, at=began + step - first + (pause[1] if pause and step > pause[0] else 0))
    return series


def failed(at, after_stall=False):
    return End(RunState.FAILED, "It hung." if after_stall else "It crashed.", after_stall=after_stall, at=at)


@pytest.mark.parametrize(
    ("attempts", "now", "spent", "costs"),
    [
        ([AttemptTimes(None)], 50, TimeSpent(50), []),
        ([AttemptTimes(steps(1, 81, 10))], 100, TimeSpent(100, 10, 90, 0, 0, 0), []),
        (
            [AttemptTimes(steps(1, 61, 10, (20, 29)), None, [Stall(40, 59, "")])],
            100,
            TimeSpent(100, 10, 60, 30, 0, 0),
            [30],
        ),
        ([AttemptTimes(steps(1, 21, 10), None, [Stall(40, None, "")])], 100, TimeSpent(100, 10, 20, 70, 0, 0), []),
        (
            [AttemptTimes(steps(1, 51, 10), failed(62)), AttemptTimes(steps(42, 70, 72))],
            100,
            TimeSpent(100, 10, 68, 0, 12, 10),
            [22],
        ),
        (
            [AttemptTimes(steps(1, 31, 10), failed(70, True), [Stall(50, None, "")]), AttemptTimes(steps(1, 20, 80))],
            100,
            TimeSpent(100, 10, 20, 30, 10, 30),
            [70],
        ),
        (
            [
                AttemptTimes(steps(1, 31, 10), failed(40)),
                AttemptTimes(None, failed(50)),
                AttemptTimes(steps(32, 60, 60)),
            ],
            100,
            TimeSpent(100, 10, 70, 0, 20, 0),
            [10, 10],
        ),
        (
            [
                AttemptTimes(steps(1, 21, 20), TIME_LIMIT, queued_until=15),
                AttemptTimes(steps(22, 60, 70), queued_until=65),
            ],
            100,
            TimeSpent(100, 20, 50, 0, 30, 0),
            [30],
        ),
    ],
)
def test_where_the_time_went(attempts, now, spent, costs):
    found = timeline(0, attempts, now)
    assert (found.time, [incident.cost_s for incident in found.incidents]) == (spent, costs)


@pytest.mark.parametrize("seed", range(30))
def test_the_parts_add_up_whatever_happens(seed):
    chance, attempts, at = random.Random(seed), [], 0
    for _ in range(chance.randint(1, 6)):
        first = chance.randrange(100)
        series = steps(first, first + chance.randrange(50), at + chance.uniform(-5, 20))
        at += chance.uniform(0, 80)
        stalls = [Stall(at - 20, chance.choice([None, at - 10]), "")] * chance.randrange(2)
        attempts.append(AttemptTimes(series if chance.random() < 0.8 or not attempts else None, failed(at), stalls))
    wall_s, *parts = asdict(timeline(0, attempts, at).time).values()
    assert (wall_s, min(parts) >= 0) == (pytest.approx(at), True) and sum(parts) == pytest.approx(at)


@pytest.mark.parametrize(("failures", "lost", "said"), [(3, 900, "save about every 7m44s"), (2, 900, ""), (3, 100, "")])
def test_advice_comes_when_failures_recur_and_saves_are_too_rare(failures, lost, said):
    attempts = [
        AttemptTimes(steps(n * (3600 - lost), n * (3600 - lost) + 3600, n * 3700), failed(n * 3700 + 3600))
        for n in range(failures)
    ]
    attempts.append(AttemptTimes(steps(failures * (3600 - lost), failures * (3600 - lost) + 1, failures * 3700)))
    advice = timeline(0, attempts, failures * 3700 + 1).advice
    assert said in advice and bool(said) == bool(advice)


def test_a_real_restart_costs_time(rankwatch):
    source = """
        for step in range(1 if ATTEMPT == 1 else 11, 21):
            print("step", step, "loss=1"); time.sleep(0.1)
        sys.exit(ATTEMPT == 1)
    """
    run = Job(rankwatch, source, "--restarts", 1, hosts="n1").wait()
    wall_s, *parts = run["time"].values()
    assert wall_s == pytest.approx(run["ended"] - run["created"]) == pytest.approx(sum(parts))
    assert run["goodput"] == run["time"]["training_s"] / wall_s
    assert min(run["time"]["redone_s"], run["time"]["restarting_s"]) > 0 == run["time"]["stalled_s"]
    assert "on work done twice" in rankwatch("status", "last").stdout


def test_a_restart_by_hand_is_put_down_to_the_stall_before_it():
    by_hand = End(RunState.KILLED, "It was ended for a restart.", at=50)
    stalled = AttemptTimes(steps(1, 21, 10), by_hand, [Stall(40, None, "Stalled: rank 1.")])
    (incident,) = timeline(0, [stalled, AttemptTimes(steps(21, 60, 60))], 100).incidents
    assert incident.cause == "Stalled: rank 1. It was ended for a restart."
