import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankwatch.hosts.host import Host
from rankwatch.job.found_ranks import FoundRank, with_found
from rankwatch.job.job import Job
from rankwatch.job.plan import make_plan
from rankwatch.profiles.catalog import LaunchTable

HOSTS = [Host("n1"), Host("n2")]
LAUNCHED = make_plan(Job(["train"], HOSTS), LaunchTable(), HOSTS)


def _plan(claims):
    """By key without `worker-`: the rank and the world size."""
    found = {f"worker-{key}": FoundRank(int(key[0]), int(key[-1]), *claim) for key, claim in claims.items()}
    return with_found(LAUNCHED, found)


@pytest.mark.parametrize(
    ("claims", "ranks", "launchers"),
    [
        ({"0-0": (2, 4), "0-1": (3, 4), "1-0": (0, 4), "1-1": (1, 4)}, "1-0 1-1 0-0 0-1", 2),
        ({"0-0": (0, 4), "0-1": (1, 4)}, "0-0 0-1 unseen-2 unseen-3", 2),
        ({"0": (0, 4), "0-1": (1, 4), "1": (2, 4), "1-3": (3, 4)}, "0 0-1 1 1-3", 0),
        ({"1-1": (1, 2), "1-0": (0, 2), "0-0": (0, 2), "0-1": (1, 2)}, "0-0 0-1 1-0 1-1", 2),
        ({"0-0": (0, 1), "0-1": (1, 4), "1-0": (0, 1), "1-1": (3, 4)}, "0-0 0-1 1-0 1-1", 2),
        ({"0-0": (0, 2)}, "0-0 1", 1),
        ({"1-0": (0, 10**9)}, "0 1-0", 1),
    ],
    ids=["swapped", "one host is late", "lightning", "two jobs", "an evaluation follows", "one each", "absurd"],
)
def test_which_process_is_which_rank(claims, ranks, launchers):
    plan = _plan(claims)
    assert [worker.key.removeprefix("worker-") for worker in plan.workers] == ranks.split()
    assert plan.counts["scheduler"] == launchers


_CLAIM = st.integers(1, 6).flatmap(lambda size: st.tuples(st.integers(0, size - 1), st.just(size)))


@given(st.dictionaries(st.sampled_from(["0", "1", "0-0", "0-1", "0-2", "1-0", "1-1"]), _CLAIM))
def test_no_log_is_lost_or_changes_its_number(claims):
    plan = _plan(claims)
    assert [process.key for process in plan.logs] == [f"worker-{key}" for key in dict.fromkeys(["0", "1", *claims])]
    assert all(process.host == int(process.key[7]) for process in plan.logs)
    assert [process.rank for process in plan.processes[: len(plan.workers)]] == list(range(len(plan.workers)))
    assert len({process.key for process in plan.processes}) == len(plan.processes)
