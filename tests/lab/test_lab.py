"""The lab's hosts are what other tests take them for."""

import os
import shutil

import psutil
import pytest

from rankwatch.backends.link import Link
from rankwatch.backends.transport import HostError
from rankwatch.hosts.host import Host
from tests.backends.transports.helpers import ECHO, python, round_trip, using
from tests.lab import BANNER, Lab, eventually, python36

SLEEPER = "import subprocess as s; print(s.Popen(['sleep', '600'], stdout=-3, stderr=-3, start_new_session=True).pid)"


async def output(lab, argv, host="n1", kind="asyncssh"):
    async with using(lab.ssh_config, kind) as hosts:
        return (await hosts.output(host, argv)).decode().strip()


@pytest.mark.parametrize("shell", ["bash", "dash", "zsh", "tcsh", "fish"])
async def test_the_agent_starts_under_each_login_shell(tmp_path, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    with Lab(tmp_path, shell=shell, hosts=1) as lab:
        assert await output(lab, ["printenv", "SHELL"]) == BANNER + shutil.which(shell)
        for kind in ("asyncssh", "ssh") if shutil.which("ssh") else ("asyncssh",):
            async with using(lab.ssh_config, kind) as hosts:
                (await Link.open(hosts.transport, Host("n1"))).close()


@pytest.mark.parametrize("shell", ["bash", "dash", "zsh", "tcsh", "fish"])
async def test_a_host_with_no_python(tmp_path, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    with Lab(tmp_path, python=None, shell=shell, hosts=1) as lab:
        async with using(lab.ssh_config) as hosts:
            with pytest.raises(HostError, match="n1: no python3"):
                await Link.open(hosts.transport, Host("n1"))


async def test_python_36_and_a_user_who_is_not_root(tmp_path):
    if not python36():
        pytest.skip("there is no Python 3.6")
    with Lab(tmp_path, python=python36(), unprivileged=True, hosts=1) as lab:
        code = "import os, sys; open('made', 'w'); print(sys.version_info[1], os.getuid() > 0)"
        assert await output(lab, python(code)) == "6 True"
        assert (lab.home / "made").exists()


async def test_separate_homes_a_crash_and_cleaning_up(tmp_path):
    with Lab(tmp_path, separate_homes=True, hosts=2) as lab:
        assert await output(lab, ["pwd"], "n2") == str(lab.home_of("n2")) != str(lab.home_of("n1"))
        pids = [int(await output(lab, python(SLEEPER), host)) for host in ("n1", "n2")]
        lab.crash("n1")
        assert lab.processes_on("n1") == []
        assert pids[1] in [process.pid for process in lab.processes_on("n2")]
    await eventually(lambda: not any(map(psutil.pid_exists, pids)))


async def test_a_disk_that_fills(tmp_path, small_disk):
    write = python("import os; print(os.write(os.open('a', os.O_WRONLY | os.O_CREAT), b'x'))")
    with Lab(tmp_path / "lab", home=small_disk.path, hosts=1) as lab:
        small_disk.fill()
        assert await output(lab, write) == ""
        small_disk.free()
        assert await output(lab, write) == "1"


@pytest.mark.slow
async def test_a_link_between_namespaces_is_cut_and_restored(namespace_lab):
    lab = namespace_lab
    greet = "import socket, sys; print(socket.create_connection(sys.argv[1:], float(input())).recv(4).decode())"

    async def n2_greets_n1(patience):
        pipe = await hosts.open("n1", python(greet, lab.addresses["n2"], str(lab.port)))
        await pipe.write(b"%d\n" % patience)
        return (await pipe.read()).startswith(b"SSH-")

    networks = {await output(lab, ["readlink", "/proc/self/ns/net"], host) for host in lab.addresses}
    assert len(networks - {os.readlink("/proc/self/ns/net")}) == 2
    async with using(lab.ssh_config) as hosts:
        pipe = await hosts.open("n2", python(ECHO))
        assert await round_trip(pipe, b"up") == b"up"
        lab.cut("n2")
        assert not await n2_greets_n1(patience=1)
        assert await pipe.read() == b""
        lab.restore("n2")
        assert await n2_greets_n1(patience=30)
        assert await hosts.reaches("n2")
