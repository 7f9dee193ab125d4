import itertools
import random

import pytest

from rankwatch.execution.load_test.hosts import Participant, busy_warning
from rankwatch.execution.load_test.pairing import into_rounds, round_robin
from rankwatch.execution.load_test.results import HostFigures, LinkFigures
from rankwatch.execution.load_test.verdict import find_suspects
from rankwatch.hosts.host import Host
from rankwatch.structs import replace

SLOW, FAILED = {"gb_per_s": 0.125}, {"gb_per_s": None, "latency_ms": None, "error": "timed out"}


def names(count):
    return [f"n{number}" for number in range(1, count + 1)]


def suspects(count, is_hit=lambda sender, receiver: False, change=SLOW, **host_changes):
    pairs = [pair for pairs in round_robin(names(count), 7) for one in pairs for pair in (one, one[::-1])]
    links = [replace(LinkFigures(*pair, 1, 0.1), **change if is_hit(*pair) else {}) for pair in pairs]
    hosts = [replace(HostFigures(name, "", 10, 500), **host_changes.get(name, {})) for name in names(count)]
    return {suspect.host: suspect.reason for suspect in find_suspects(links, hosts)}


@pytest.mark.parametrize("count", [*range(13), 64, 101])
def test_rounds(count):
    rounds = round_robin(names(count), 7)
    pairs = [frozenset(pair) for pairs in rounds for pair in pairs]
    assert len(rounds) <= 7 and len(pairs) == len(set(pairs))
    if count <= 8:
        assert set(pairs) == set(map(frozenset, itertools.combinations(names(count), 2)))
    else:
        assert all(sum(name in pair for pair in pairs) >= 6 for name in names(count))
    packed = into_rounds(map(tuple, pairs))
    assert sum(map(len, packed)) == len(pairs)
    for together in rounds + packed:
        assert len({name for pair in together for name in pair}) == 2 * len(together)


@pytest.mark.parametrize("count", [3, 4, 6, 9, 64])
@pytest.mark.parametrize("change", [SLOW, FAILED, {"latency_ms": 5}], ids=["slow", "failed", "late"])
def test_a_bad_host_is_told_from_its_partners(count, change):
    for bad in names(count)[:9]:
        assert list(suspects(count, lambda *pair, bad=bad: bad in pair, change)) == [bad]
        assert list(suspects(count, lambda sender, _, bad=bad: sender == bad, change)) == [bad]
        assert list(suspects(count, lambda _, receiver, bad=bad: receiver == bad, change)) == [bad]


def test_the_reasons():
    assert suspects(6, lambda *pair: "n4" in pair) == {
        "n4": "its throughput to and from all 5 partners is 0.12 GB/s, where 1.00 is typical"
    }
    assert suspects(6, lambda sender, _: sender == "n2", FAILED) == {
        "n2": "its throughput to all 5 partners failed (timed out)"
    }
    assert suspects(4, n1={"cpu_mb_per_s": 4}, n2={"disk_mb_per_s": 100}, n3={"error": "unreachable: down"}) == {
        "n1": "its CPU speed is 4.00 MB/s, where 10.0 is typical",
        "n2": "its disk speed is 100 MB/s, where 500 is typical",
        "n3": "unreachable: down",
    }


def test_two_bad_hosts_and_a_bad_path():
    assert set(suspects(6, lambda *pair: {"n2", "n5"} & set(pair))) == {"n2", "n5"}
    path = suspects(6, lambda *pair: {"n2", "n5"} == set(pair))
    assert set(path) == {"n2", "n5"} and all("either end" in reason for reason in path.values())


def test_links_that_all_fail_are_not_called_healthy():
    assert set(suspects(3, lambda *_: True, FAILED)) == set(names(3))


def test_noise_and_fast_links_inside_one_machine_name_nobody():
    assert not suspects(4, lambda *pair: "n4" not in pair, {"gb_per_s": 9, "same_machine": True})
    assert not suspects(6, lambda *pair: "n4" in pair, {"latency_ms": 0.9})
    generator = random.Random(1)
    for _ in range(50):
        pairs = itertools.permutations(names(6), 2)
        links = [LinkFigures(*pair, generator.uniform(0.7, 1.3), generator.uniform(0.02, 0.5)) for pair in pairs]
        assert not find_suspects(links, [])


def test_only_hosts_with_a_live_run_need_a_question():
    idle, busy = Participant(Host("n1")), Participant(Host("n2"), runs=("a1",))
    assert busy_warning([idle]) is None
    assert busy_warning([idle, busy]).startswith("A run is live on n2 (a1).")
