import asyncio
import importlib.util
import json
import socket
import subprocess

import psutil
import pytest

from rankwatch.api.hosts import Connections
from rankwatch.api.load_test import gather_hosts, load_test
from rankwatch.backends.link import NodeError
from rankwatch.backends.protocol.load_test import Load
from rankwatch.hosts.host import Host
from rankwatch.job.job import Job
from tests.lab import Lab, NamespaceLab, python36


def run_test(rankwatch, lab, *options):
    """Other tests' runs may be live on this machine, so it always answers yes."""
    done = rankwatch("hosts", "test", "-F", lab.ssh_config, "--yes", *options, check=False)
    assert "Traceback" not in done.stderr
    return done


@pytest.fixture
def six_hosts(tmp_path):
    if reason := NamespaceLab.obstacle():
        pytest.skip(reason)
    with NamespaceLab(tmp_path / "six", hosts=6) as lab:
        yield lab


def of_the_network(report):
    """The hosts share one machine's CPU and disk with other tests."""
    return [suspect for suspect in report["suspects"] if "throughput" in suspect["reason"]]


@pytest.mark.slow
def test_a_link_shaped_to_an_eighth_is_named_and_healthy_ones_are_not(rankwatch, six_hosts):
    for host in six_hosts.addresses:
        six_hosts.shape(host, 400)
    healthy = json.loads(run_test(rankwatch, six_hosts, "-H", "n[1-6]", "--json").stdout)
    assert (of_the_network(healthy), len(healthy["links"])) == ([], 30)

    six_hosts.shape("n4", 50, both_ways=False)
    done = run_test(rankwatch, six_hosts, "-H", "n[1-6]", "--json")
    report = json.loads(done.stdout)
    [suspect] = of_the_network(report)
    assert (done.returncode, suspect["host"]) == (1, "n4")
    assert suspect["reason"].startswith("its throughput to all 5 partners")
    for link in report["links"]:
        assert link["gb_per_s"] == pytest.approx(0.00625 if link["from"] == "n4" else 0.05, rel=0.5)
        assert link["latency_ms"] > 0


@pytest.mark.slow
def test_a_broken_path_and_a_host_outside_the_subnet(rankwatch, six_hosts):
    block = f"PATH=$PATH:/usr/sbin:/sbin; ip route replace blackhole {six_hosts.addresses['n3']}/32"
    subprocess.run(["ssh", "-F", six_hosts.ssh_config, "n1", block], check=True)
    shown = run_test(rankwatch, six_hosts, "-H", "n[1-4]", "--subnet", "198.18.0.0/30").stdout
    assert "n1: its throughput to n3 failed (198.18.0.1 port " in shown
    assert "n3: its throughput to n1 failed (" in shown
    assert "n4: it has no address of its own in 198.18.0.0/30 (it has 198.18.0.4)" in shown


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
def test_a_real_all_reduce_is_as_fast_as_its_link(rankwatch, namespace_lab):
    namespace_lab.shape("n2", 200)
    report = json.loads(run_test(rankwatch, namespace_lab, "-H", "n1,n2", "--all-reduce", "--json").stdout)
    assert [link["all_reduce_gb_per_s"] for link in report["links"]] == [pytest.approx(0.025, rel=0.5)] * 2


@pytest.mark.slow
def test_python_36_without_torch_and_a_dead_host(rankwatch, tmp_path):
    if not python36():
        pytest.skip("there is no Python 3.6")
    with Lab(tmp_path / "old", python=python36(), hosts=2) as lab:
        options = ["-H", "n1,n2,unreachable", "--all-reduce", "--cwd", "/no/such", "--json"]
        report = json.loads(run_test(rankwatch, lab, *options).stdout)
    assert [(link["from"], link["to"], link["gb_per_s"] > 0) for link in report["links"]] == [
        ("n1", "n2", True),
        ("n2", "n1", True),
    ]
    assert report["hosts"][0]["cpu_mb_per_s"] > 0 and "no such folder" in report["hosts"][0]["disk_error"]
    assert report["suspects"][0]["host"] == "unreachable"
    assert report["notes"][0].startswith("No all-reduce on n[1-2]: ") and "three machines" in report["notes"][1]


def test_it_asks_before_loading_a_host_with_a_live_run(rankwatch):
    rankwatch("run", "-H", "n1", "--detach", "--", "sleep", "600")
    done = rankwatch("hosts", "test", "-H", "n1", check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert "A run is live on n1" in done.stderr and "--yes" in done.stderr
    assert "--subnet cannot be" in rankwatch("hosts", "test", "--subnet", "eth0", check=False).stderr


async def test_a_listener_serves_only_its_token_until_it_is_closed():
    async with Connections() as connections:
        load = Load(connections.fleet, Host("localhost"))
        port = await load.listen("a" * 32, "127.0.0.1")
        with pytest.raises(NodeError):
            await load.receive("b" * 32, "127.0.0.1", port, 0.05)
        assert (await load.receive("a" * 32, "127.0.0.1", port, 0.4)).rate > 0
        await load.close("a" * 32)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))


async def test_a_cancelled_test_closes_its_ports(lab, monkeypatch):
    def listening():
        return sum(
            found.status == "LISTEN"
            for process in lab.processes_on("n1")
            if process.cmdline()[-1:] == ["rankwatch-agent"]
            for found in psutil.Process(process.pid).net_connections()
        )

    def cancel(step, report):
        during.append(listening())
        testing.cancel()

    monkeypatch.setenv("RANKWATCH_SSH_CONFIG", str(lab.ssh_config))
    job, during = Job([], [Host("n1"), Host("n2")]), []
    async with Connections() as connections:
        participants = await gather_hosts(connections, job.hosts)
        testing = asyncio.create_task(load_test(connections, participants, job, progress=cancel))
        await asyncio.wait([testing])
        assert (testing.cancelled(), during, listening()) == (True, [1], 0)
