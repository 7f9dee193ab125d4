import random

import pytest

from rankwatch.diagnosis.slow.slowdowns import PaceTracker
from tests.diagnosis.slow.samples import records

USUAL = [0.1] * 30


def states(made):
    tracker = PaceTracker()
    return [tracker.take(record) or tracker.slowdown for record in made]


def test_a_fall_by_a_quarter_is_told_with_its_start_and_ends_with_the_recovery():
    seen = states(records(USUAL + [0.133] * 400 + USUAL))
    assert seen.index(slowdown := next(filter(None, seen))) == 38
    assert (slowdown.since, slowdown.step, slowdown.usual_steps_per_s) == (58, 600, 10)
    assert seen[429].steps_per_s == pytest.approx(7.5, 0.01) and seen[429].usual_steps_per_s == 10 and not seen[-1]


@pytest.mark.parametrize(
    "made",
    [
        pytest.param(records(USUAL + [0.12] * 30), id="a sixth slower"),
        pytest.param(records([0.01, 0.01, *USUAL]), id="a full queue at first"),
        pytest.param(records([1, 0.5, 0.3, *USUAL]), id="warm-up"),
        pytest.param(records([*USUAL, 300, *USUAL]), id="a long pause"),
        pytest.param(records(USUAL + [0.3] * 7 + USUAL), id="a passing dip"),
        pytest.param(records(USUAL) + records([0.2] * 30, aside=0.5), id="frequent evaluation"),
        pytest.param(records(map(random.Random(0).uniform, [0.07] * 5000, [0.13] * 5000)), id="noise"),
    ],
)
def test_what_is_no_slowdown(made):
    assert not any(states(made))
