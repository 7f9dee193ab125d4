import itertools

import pytest

from rankwatch.api import load_test
from rankwatch.api.load_test import HostFigures, LinkFigures, LoadReport, Participant
from rankwatch.execution.load_test.verdict import find_suspects
from rankwatch.hosts.parse import parse_spec
from rankwatch.tui.screens.hosts import HostsScreen
from rankwatch.tui.screens.hosts.load_test import LoadTestScreen
from rankwatch.tui.screenshot import screen_text
from tests.tui.snapshots import assert_snapshot, showing, until


@pytest.fixture
def tests_run(monkeypatch):
    """Made-up hosts with a live run, of which the last is slow. The value says whether each test had an all-reduce."""
    asked = []

    async def gather(connections, hosts, subnet):
        return [Participant(host, runs=("a1",)) for host in hosts]

    async def measure(connections, participants, job, all_reduce, progress):
        asked.append(all_reduce)
        names = [host.label for host in job.hosts]
        links = [
            LinkFigures(*pair, 0.14 if names[-1] in pair else 1.1, 0.2) for pair in itertools.permutations(names, 2)
        ]
        hosts = [HostFigures(name, "10.0.0.1", 12, 800) for name in names]
        return LoadReport(tuple(links), tuple(hosts), find_suspects(links, hosts))

    monkeypatch.setattr(load_test, "gather_hosts", gather)
    monkeypatch.setattr(load_test, "load_test", measure)
    return asked


async def test_it_asks_and_then_shows_the_matrix(tests_run):
    async with showing(LoadTestScreen(parse_spec("n[1-4]"))) as pilot:
        await until(pilot, "A run is live on n[1-4]")
        await pilot.press("n")
        await until(pilot, "Nothing was tested")
        assert tests_run == []
        await pilot.press("e", "right", "ctrl+s")
        await until(pilot, "in use?")
        await pilot.press("y")
        await until(pilot, "Look at n4")
        await assert_snapshot(pilot, "host_test")
        await pilot.press("m")
        await until(pilot, "latency in ms")
    assert tests_run == [True]


async def test_a_suspects_column_stays_among_many_hosts(tests_run):
    async with showing(LoadTestScreen(parse_spec("n[1-40]"))) as pilot:
        await until(pilot, "in use?")
        await pilot.press("y")
        await until(pilot, "to n40")
        assert "to n39" not in screen_text(pilot.app)


@pytest.mark.slow
async def test_real_hosts_are_tested_from_the_hosts_screen(lab, monkeypatch):
    monkeypatch.setenv("RANKWATCH_SSH_CONFIG", str(lab.ssh_config))
    monkeypatch.setattr(load_test, "busy_warning", lambda *_: None)  # Other tests' runs may be live here.
    async with showing(HostsScreen(hosts=parse_spec("n1,n2"))) as pilot:
        await until(pilot, "2 up")
        await pilot.press("t")
        await until(pilot, "2 hosts, 2 links")
        assert "throughput in GB/s" in screen_text(pilot.app)
