from hypothesis import given
from hypothesis import strategies as st

from rankwatch.diagnosis.stalls import StallTimer
from rankwatch.metrics.index import is_complaint


def pause(pulse, seconds, **options):
    """Be quiet, then step. Returns whether the quiet was taken for a stall."""
    for _ in range(int(seconds * 4) - 1):
        pulse.tick(0.25, False, **options)
    was_overdue = pulse.is_overdue
    pulse.tick(0.25, True)
    return was_overdue


def steady(gap=1, count=30):
    pulse = StallTimer()
    assert not any(pause(pulse, gap) for _ in range(count))
    return pulse


@given(st.integers(1, 150))
def test_the_limit_is_five_usual_gaps_and_at_least_ten_seconds(gap):
    assert steady(gap, 8).limit_s == max(10, 5 * gap)


def test_start_up_has_longer():
    pulse = StallTimer()
    pulse.tick(1, False, shows_life=True)
    assert not pause(pulse, 170)
    assert pause(StallTimer(), 190)


def test_lines_in_bursts_do_not_shorten_the_limit():
    pulse = StallTimer()
    for _ in range(10):
        assert not any([pause(pulse, 30), pause(pulse, 0.25), pause(pulse, 0.25)])
    assert pulse.limit_s == 150


def test_one_long_validation_does_not_blind_it_for_good():
    pulse = steady()
    assert pause(pulse, 100)
    assert pulse.limit_s == 200
    for _ in range(401):
        pause(pulse, 1)
    assert (pulse.limit_s, pulse.firm_s) == (10, 600)


def test_a_pause_that_comes_every_epoch_is_allowed_for():
    pulse, warned = steady(), []
    for _ in range(5):
        warned.append(pause(pulse, 30))
        for _ in range(600):
            pause(pulse, 1)
    assert warned == [True, True, False, False, False]


def test_a_kill_waits_for_twice_the_longest_pause():
    pulse = steady()
    pause(pulse, 400)
    for _ in range(1601):
        pause(pulse, 1)
    assert (pulse.limit_s, pulse.firm_s) == (10, 800)


def test_a_stopped_rank_teaches_nothing():
    pulse = steady()
    pause(pulse, 100, excused=True)
    assert (pulse.limit_s, pulse.firm_s) == (10, 600)


def test_a_sleep_of_this_machine_is_no_stall():
    pulse = steady()
    pulse.tick(8 * 3600, False)
    assert not pulse.is_overdue


def test_the_users_limit_wins():
    assert StallTimer(stall_after=3).limit_s == 3


def test_complaints():
    assert is_complaint("W1225 10:00:00 retrying in 4 s") and is_complaint("UserWarning: slow")
    assert not is_complaint("compiling kernel 17 of 300")
