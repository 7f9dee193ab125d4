import random

import pytest

from rankwatch.backends.protocol.time_use import HostSample, OtherProcess, Totals
from rankwatch.diagnosis.slow.report import compare
from rankwatch.diagnosis.slow.shares import Share, stragglers
from rankwatch.store.slowdown import Slowdown
from tests.diagnosis.slow.samples import rank, report

HOST = {
    "others": (
        OtherProcess(7, "python big.py", "ann", (0, 1), 0, 60 << 30),
        OtherProcess(8, "ffmpeg", "bob", (0, 1), 150),
        OtherProcess(9, "elsewhere", "bob", (2, 3), 200),
    ),
    "memory_total": 64 << 30,
    "memory_available": 1 << 30,
}


@pytest.mark.parametrize(
    ("sample", "kind", "where", "words"),
    [
        (rank(2, log=0.5), "code", "log (train.py:8)", "its own code"),
        (rank(2, log=0.5, fields={"input_size": 200}), "code", "log (train.py:8)", "its own code"),
        (rank(2, log=0.5, queued=0.4), "code", "log (train.py:8)", "its own code"),
        (rank(2, decode=0.5), "loader", "decode (data.py:16)", "data loader"),
        (rank(2, workers=0.5), "loader", "DataLoader (train.py:28)", "data loader"),
        (rank(2, decode=0.5, fields={"disk_s": 2.4}), "disk", "decode (data.py:16)", "48%"),
        (rank(2, log=0.5, fields={"gc_s": 2.4}), "gc", "log (train.py:8)", "garbage"),
        (rank(2, 0.9, queued=0.5), "cpu", "forward (model.py:12)", "`ffmpeg` (pid 8, bob) uses 150%"),
        (rank(2, 0.9, fields={"major_faults": 900}), "memory", "forward (model.py:12)", "`python big.py` (pid 7"),
        (rank(2, 0.9, fields={"input_size": 200}), "inputs", "forward (model.py:12)", "2.0 times"),
    ],
)
def test_causes_are_told_apart(sample, kind, where, words):
    [slow] = report(sample, **HOST).stragglers
    assert (slow.rank, slow.host, slow.kind, slow.where, slow.lost_pct) == (2, "n2", kind, where, 50)
    assert words in slow.cause


def test_more_code_on_a_crowded_host_is_still_code():
    others = [rank(number, cpu=0.1, queued=0.3) for number in (0, 1, 3)]
    assert report(*others, rank(2, log=0.5, cpu=0.22, queued=0.68)).stragglers[0].kind == "code"


@pytest.mark.parametrize(
    ("sample", "words"),
    [
        (rank(0, 0.47), "No rank holds the others up"),
        (rank(0, save=0.5), "evaluated or saved for 50%"),
        (rank(0, log=0.3, fields={"first_half": Totals(250, 2.5, 0, 0)}), "for a while, in log (train.py:8)"),
    ],
)
def test_noise_a_save_and_a_single_pause_name_nobody(sample, words):
    found = report(sample)
    assert not found.stragglers and words in " ".join([found.verdict, *found.notes])


def test_ranks_that_are_slow_alike_are_told_where_their_time_goes():
    found = report(*(rank(number, 0.2, workers=0.7) for number in range(4)), slowdown=Slowdown(0, 0, 10, 3))
    assert found.verdict.startswith("All ranks are slow alike. A typical rank spends 70% in DataLoader (train.py:28)")
    assert found.notes == ("A typical rank spends 70% of its time on loading data.",)


def test_too_few_steps_and_silent_ranks_are_no_clean_bill():
    idle = [rank(number, log=0.5 * (number == 2), fields={"steps": 1}) for number in range(4)]
    assert not report(*idle).stragglers and "no rank can be judged" in report(*idle).verdict
    partial = compare([("n1", HostSample((rank(0), rank(1))))], 4, 5, None)
    assert "No rank holds" not in partial.verdict and "rank 2-3" in partial.notes[0]


def test_half_of_the_ranks_and_one_that_keeps_its_own_pace():
    assert [slow.rank for slow in report(rank(0, log=0.3), rank(1, log=0.5)).stragglers] == [1, 0]
    [slow] = report(rank(0, 1), rank(1, 0.5, log=0.5, fields={"step_s": 0.2}), ranks=2).stragglers
    assert (slow.rank, slow.where, slow.lost_pct) == (1, "log (train.py:8)", 50)


def test_the_noise_of_sampling_names_nobody_among_many_ranks():
    chance = random.Random(0)
    for _ in range(5):
        works = [sum(chance.random() < 0.5 for _ in range(200)) / 200 for _ in range(1024)]
        shares = {number: Share(work, 1 - work, 200) for number, work in enumerate(works)}
        assert not stragglers(shares)
    assert list(stragglers(shares | {700: Share(0.9, 0.1, 200)})) == [700]
