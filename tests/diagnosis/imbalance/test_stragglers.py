import re

import numpy as np
import pytest

from tests.diagnosis.imbalance import made


def blamed(rows):
    return [(one.rank, one.phase) for one in made.analysed(rows).verdict.stragglers]


def uneven(ranks=4, batches=60, seed=0):
    return np.random.default_rng(seed).integers(20, 200, (ranks, batches))


@pytest.mark.parametrize("ranks", [2, 3, 4, 64])
@pytest.mark.parametrize("noise", [0, 0.03, 0.4])
@pytest.mark.parametrize("batches", [8, 60])
def test_a_balanced_run_blames_nobody(ranks, noise, batches):
    assert [seed for seed in range(5) if blamed(made.rows(ranks, batches, noise=noise, seed=seed))] == []


@pytest.mark.parametrize("ranks", [2, 4, 64])
@pytest.mark.parametrize(
    ("phase", "factor"), [("batch_read", 3), ("forward", 1.5), ("backward", 1.4), ("optimizer", 9)]
)
@pytest.mark.parametrize("even", [True, False])
def test_a_slow_rank_is_named_with_its_phase_and_the_true_gain(ranks, phase, factor, even):
    lengths = None if even else uneven(ranks)
    slowed, healthy = made.rows(ranks, slow={(1, phase): factor}, lengths=lengths), made.rows(ranks, lengths=lengths)
    (straggler,) = made.analysed(slowed).verdict.stragglers
    assert (straggler.rank, list(straggler.phases)) == (1, [phase])
    assert straggler.phases[phase] == pytest.approx(100 * (factor - 1), rel=0.2)
    true_gain = 100 * (slowed[0, :, 4].sum() / healthy[0, :, 4].sum() - 1)
    assert straggler.gain_pct == pytest.approx(true_gain, rel=0.15, abs=0.3)


def test_the_sentence_names_rank_host_phase_and_gain():
    run = made.analysed(made.rows(8, slow={(5, "backward"): 1.38}, noise=0), hosts={5: "node03"})
    assert run.sentences == ["rank 5 on node03 is 38% slower in backward; without that the run is 20% faster"]


@pytest.mark.parametrize("power", [0.5, 1, 2])
@pytest.mark.parametrize(
    "lengths",
    [
        uneven(),
        uneven() + np.array([[0], [0], [0], [200]]),
        uneven() // 60 + np.array([[100], [100], [100], [200]]),
        np.array([[100], [100], [100], [200]]),
        np.array([[50], [100], [150], [200]]),
    ],
    ids=["random", "one-longer", "one-longer-and-steady", "one-longer-and-constant", "sorted"],
)
def test_longer_inputs_make_no_straggler(lengths, power):
    (sentence,) = made.analysed(made.rows(lengths=lengths, power=power)).sentences
    assert re.fullmatch(r"the imbalance follows input length \(r = (0.9\d|1.00)\); no rank is slow; .*", sentence)


@pytest.mark.parametrize(
    "lengths", [uneven() + np.array([[0], [80], [0], [0]]), np.array([[100], [101], [100], [100]])]
)
def test_longer_inputs_do_not_excuse_everything(lengths):
    assert blamed(made.rows(slow={(1, "backward"): 1.6}, lengths=lengths)) == [(1, "backward")]


def test_a_slow_warm_up_and_one_long_pause_are_no_straggling_and_hide_none():
    pauses = np.ones(60)
    pauses[[0, 1, 30]] = 500
    assert blamed(made.rows(slow={(0, "forward"): pauses})) == []
    slow = {(0, "forward"): pauses, (1, "forward"): 1.5 + (np.arange(60) == 9) * 500}
    assert blamed(made.rows(slow=slow, lengths=uneven())) == [(1, "forward")]


@pytest.mark.parametrize("when", [np.arange(400) % 10 == 0, np.arange(400) > 300], ids=["now-and-then", "lately"])
def test_a_rank_that_is_slow_part_of_the_time_is_named(when):
    assert blamed(made.rows(batches=400, slow={(3, "batch_read"): 1 + 10 * when})) == [(3, "batch_read")]


def test_a_difference_too_small_to_matter_is_not_named():
    assert made.analysed(made.rows(batches=400, slow={(3, "backward"): 1.04})).verdict.cause == "balanced"


def test_the_ranks_of_a_slow_host_gain_only_together():
    rows = made.rows(slow={(2, "backward"): 2, (3, "backward"): 2}, noise=0)
    run = made.analysed(rows, hosts={0: "n1", 1: "n1", 2: "n2", 3: "n2"})
    assert run.sentences[0] == "ranks 2-3 on n2 are slow in backward; with all of them mended the run is 52% faster"
    assert [one.gain_pct for one in run.verdict.stragglers] == [0, 0]


def test_a_phase_that_others_skip():
    rows = made.rows(slow={(rank, "batch_read"): 0 for rank in (0, 1, 2)})
    assert made.analysed(rows).sentences[0].startswith("rank 3 is far slower in batch_read")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [(made.rows(1), "one_rank"), (made.rows(4, 7), "too_few_batches"), (made.rows(noise=0.4), "variation")],
)
def test_what_is_said_when_nobody_is_blamed(rows, cause):
    run = made.analysed(rows)
    assert (run.verdict.cause, len(run.sentences)) == (cause, 1)
