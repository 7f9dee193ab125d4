import json
import os
import shlex
import sys

import pytest

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.transport import HostError
from rankwatch.backends.transports.choose import make_transport
from rankwatch.errors import InputError
from rankwatch.hosts.host import Host
from rankwatch.job.options import read_options
from rankwatch.tui.screens.runs.launch import job_from
from tests.lab import until


@pytest.mark.slow
def test_a_job_is_launched_checked_and_killed_through_nsenter(namespace_lab, rankwatch, tmp_path):
    for host, name in (("n1", "pod-0"), ("n2", "pod-1")):
        (tmp_path / f"net {name}").symlink_to(f"/proc/{namespace_lab.pids[host]}/ns/net")
    transport = shlex.join(["nsenter", f"--net={tmp_path}/net {{host}}", "env", f"HOME={tmp_path}"])
    (tmp_path / "job.toml").write_text(f"hosts = 'pod-[0-1]'\ntransport = {json.dumps(transport)}\n")
    program = "import os, time; print(os.readlink('/proc/self/ns/net')); time.sleep(600)"

    rankwatch("run", tmp_path / "job.toml", "--detach", "--", sys.executable, "-c", program)
    for rank, host in enumerate(("n1", "n2")):
        network = os.readlink(f"/proc/{namespace_lab.pids[host]}/ns/net")
        assert until(lambda rank=rank: rankwatch("logs", "last", "--rank", str(rank)).stdout) == network + "\n"
    checked = rankwatch.json("hosts", "check", "-H", "pod-0,pod-7", "--transport", transport, check=False)
    assert [host["ok"] for host in checked["hosts"]] == [True, False]
    assert "unreachable: nsenter: cannot open" in checked["hosts"][1]["error"]
    assert rankwatch.json("kill", "last")["state"] == "killed"
    assert not rankwatch.job_processes()


async def test_a_hosts_name_is_one_word_that_no_shell_reads(tmp_path):
    name = f"a b;$(touch {tmp_path}/run)'{{host}}"
    transport = make_transport("env POD={host}")
    pipe = await transport.open(Host(name), ["printenv", "POD"])
    assert await pipe.read() == name.encode() + b"\n"
    pipe.close()
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("spec", "host", "said"),
    [
        ("no-such-tool {host}", Host("a"), "cannot run no-such-tool on this machine"),
        ("false {host}", Host("a"), r"ended with status 1. `echo 'print\(1\)' \| false a python3` must print 1"),
        ("env POD={host}", Host("a", user="me"), "a user or a port is for SSH"),
    ],
)
async def test_a_command_that_cannot_serve_says_why(spec, host, said):
    async with Fleet(make_transport(spec)) as fleet:
        with pytest.raises(HostError, match=said):
            await fleet.link(host)


@pytest.mark.parametrize("given", ["shh", "docker exec -i", "{host}", "", "docker '{host}", "a {host} | b", 3])
def test_bad_transports_are_refused(given):
    with pytest.raises(InputError, match="--transport cannot be"):
        read_options({"transport": given})


def test_good_transports():
    def read(given):
        return shlex.split(read_options({"transport": given})["transport"])

    assert read("SSH") == ["ssh"]
    assert read(["kubectl", "exec", "-i", "{host}", "--"]) == ["kubectl", "exec", "-i", "{host}", "--"]
    assert read("./enter {host}") == [os.path.abspath("enter"), "{host}"]
    typed = job_from({"command": "true", "transport": "docker exec -i {host}"})
    assert shlex.split(typed.transport) == ["docker", "exec", "-i", "{host}"]
