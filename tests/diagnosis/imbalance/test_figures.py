from fractions import Fraction

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from rankwatch.diagnosis.imbalance.layout import Layout, from_name
from rankwatch.diagnosis.imbalance.report import NoBatches
from rankwatch.errors import InputError
from tests.diagnosis.imbalance import made

WORK = {"optimizer": 6, "backward": 8, "forward": 9, "batch_read": 10}


def plainly(rows, batch, samples):
    """The figures by loops and exact fractions, sharing nothing with the product."""
    ranks = sorted({row[0] for row in rows})
    batches = {}
    for row in rows:
        batches.setdefault(row[1], {})[row[0]] = row
    complete = [[own[rank] for rank in ranks] for own in batches.values() if len(own) == len(ranks)]
    assume(complete)
    samples = min(samples, len(complete) * len(ranks) * batch)
    actual, best = dict.fromkeys([*WORK, "sync"], 0), dict.fromkeys([*WORK, "sync"], 0)
    figures = dict.fromkeys(["work_min_s", "work_max_s", "sync_min_s", "sync_max_s", "allreduce_bytes"], 0)
    for own in complete:
        work = [sum(row[column] for column in WORK.values()) for row in own]
        sync = [row[5] + row[7] for row in own]
        critical = work.index(max(work))
        for phase, column in WORK.items():
            actual[phase] += own[critical][column]
            best[phase] += Fraction(sum(row[column] for row in own), len(own))
        actual["sync"] += sync[critical]
        best["sync"] += sync[critical]
        for name, values in (("work", work), ("sync", sync)):
            figures[f"{name}_min_s"] += min(values) / 1e6
            figures[f"{name}_max_s"] += max(values) / 1e6
        figures["allreduce_bytes"] += 4 * min(row[11] for row in own)
    total = sum(actual.values())
    figures["imbalance_pct"] = float(100 * (total - sum(best.values())) / total) if total else None
    for name, times in (("actual", actual), ("best", best)):
        tps = samples / float(sum(times.values()) / 1e6) if total else None
        figures[name] = {"tps": tps, "ntps": tps and tps / len(ranks), "total_s": float(sum(times.values()) / 1e6)}
        figures[name] |= {part: float(len(ranks) * spent / 1000 / samples) for part, spent in times.items()}
    return figures | {"ranks": len(ranks), "batches": len(complete), "incomplete_batches": len(batches) - len(complete)}


@st.composite
def traces(draw):
    random = draw(st.randoms(use_true_random=True))
    top = draw(st.sampled_from([0, 1, 2, 10**5, 10**10]))  # Small times tie all the time.
    ranks, batches = draw(st.integers(1, 5)), draw(st.integers(1, 12))
    places = [(rank, seqno) for rank in range(ranks) for seqno in range(batches)]
    places = [place for place in places for _ in range(random.choice([0, *[1] * 10, 2]))]
    random.shuffle(places)
    return [[*place, *(random.randint(0, top) for _ in range(10))] for place in places]


@given(traces(), st.integers(1, 8), st.integers(1, 300))
def test_figures_agree_with_a_plain_computation(rows, batch, samples):
    expected = plainly(rows, batch, samples)
    document = made.analysed(rows, batch=batch, samples=samples).document()
    for key, value in expected.items():
        assert document[key] == pytest.approx(value), key


def test_of_a_tie_only_the_lowest_rank_counts():
    rows = [[1, 0, 0, 0, 0, 0, 0, 9000, 0, 4000, 0, 0], [0, 0, 0, 0, 0, 0, 0, 2000, 4000, 0, 0, 0]]
    actual = made.analysed(rows, batch=1).document()["actual"]
    assert (actual["backward"], actual["forward"], actual["sync"]) == (4, 0, 2)


def test_figures_that_need_the_samples_are_unknown_without_them():
    document = made.analysed(made.rows()).document()
    assert (document["actual"]["tps"], document["best"]["forward"], document["nodes"]) == (None, None, None)
    assert document["imbalance_pct"] > 0


@pytest.mark.parametrize(
    ("host", "arch"), [("dcn02", "BDW"), ("skl-gpu-7-1", "SKL"), ("knl", "KNL"), ("my-skl", "UNK")]
)
def test_a_folder_name_describes_the_run(host, arch):
    name = f"perf-{host}-2-4-64-3000"
    assert from_name(name) == Layout(name, arch, nodes=2, ppn=4, ranks=8, batch=64, samples=3000)


@pytest.mark.parametrize("name", ["results", "perf-skl-2-4-64", "perf-skl-0-4-64-3000"])
def test_other_names_say_nothing(name):
    assert from_name(name) == Layout(name)


def test_a_missing_rank_is_refused_where_the_ranks_are_known_and_noted_where_not():
    rows = made.rows()[[0, 1, 3]]
    with pytest.raises(NoBatches, match=r"missing rank 2.*--ranks 3"):
        made.analysed(rows, ranks=4)
    with pytest.raises(InputError, match="should have 2 ranks, but has rows of 3"):
        made.analysed(rows, ranks=2)
    assert made.analysed(rows).notes == ["no rows of rank 2: the figures are for the other 3"]
