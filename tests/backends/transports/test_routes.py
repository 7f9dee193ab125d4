"""Jump hosts, proxy commands, busy servers and ControlMaster."""

import asyncio
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.backends.transports.helpers import ECHO, REMOTE, Answers, needs_sshd, python, round_trip, using
from tests.lab import Lab, eventually
from tests.lab.lab import CONNECT


async def test_hosts_share_a_jump_host_that_can_come_back(lab):
    with lab.cuttable("gate") as net, lab.configured("Host n2 n3 n4\nProxyJump gate\nHost n5\nProxyJump gate,n6\n"):
        async with using(lab.ssh_config) as hosts:
            assert await hosts.reaches("n2", "n3", "n4", "n5")
            assert net.connections("gate") == 1
            pipe = await hosts.open("n2", python(ECHO))
            net.cut("gate")
            assert await pipe.read() == b""
            assert "n3: unreachable: at jump host gate" in str(await hosts.failure("n3"))
            net.restore("gate")
            assert await hosts.reaches("n2", "n5")
            assert net.connections("gate") == 2


async def test_an_error_names_the_hop(lab):
    with lab.configured("Host n2\nProxyJump stranger\nHost unreachable\nProxyJump n1\n"):
        async with using(lab.ssh_config) as hosts:
            assert "n2: unknown host key: at jump host stranger" in str(await hosts.failure("n2"))
            assert "n1 cannot reach 127.0.1.254" in str(await hosts.failure("unreachable"))


@pytest.mark.parametrize("kind", REMOTE)
async def test_a_proxy_command_runs_in_a_shell_and_may_chatter(lab, kind):
    with lab.configured(f'Host n2 unreachable\nProxyCommand sh -c "echo hello >&2; exec {CONNECT} %h %p"\n'):
        async with using(lab.ssh_config, kind) as hosts:
            assert await round_trip(await hosts.open("n2", python(ECHO)), bytes(1 << 20)) == bytes(1 << 20)
            assert "Connection refused" in (await hosts.failure("unreachable")).detail


@needs_sshd
@pytest.mark.parametrize("kind", REMOTE)
async def test_logins_that_a_busy_server_drops_are_tried_again(tmp_path, kind):
    with Lab(tmp_path, hosts=4, sshd_options=["MaxStartups 2"]) as lab:
        async with using(lab.ssh_config, kind) as hosts:
            assert await hosts.reaches(*lab.addresses)
        assert "MaxStartups" in lab.log.read_text()


async def test_a_silent_host_delays_no_other(lab):
    with lab.cuttable("c1") as net, lab.configured("Host c1\nConnectTimeout 1\n"):
        net.freeze("c1")
        async with using(lab.ssh_config) as hosts:
            waiting = asyncio.create_task(hosts.failure("c1"))
            assert await hosts.reaches("n2")
            assert "no answer" in (await waiting).detail


@pytest.mark.slow
async def test_64_hosts(lab):
    async with using(lab.ssh_config) as hosts:
        assert await hosts.reaches(*lab.addresses)


@needs_sshd
async def test_the_system_client_uses_an_open_master_and_never_prompts(lab, tmp_path, monkeypatch):
    (askpass := tmp_path / "askpass").write_text(f"#!/bin/sh\ntouch {tmp_path}/asked\n")
    askpass.chmod(0o755)
    monkeypatch.setenv("SSH_ASKPASS", str(askpass))
    monkeypatch.setenv("SSH_ASKPASS_REQUIRE", "force")
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as short,  # A socket's path holds about 100 characters.
        lab.configured(f"Host refused\nControlPath {short}/master\nHost n2\nProxyJump stranger\n"),
    ):
        async with using(lab.ssh_config, "ssh", Answers()) as hosts:
            assert "ControlMaster" in (await hosts.failure("refused")).detail
            assert (await hosts.failure("n2")).cause == "unknown host key"
            master = subprocess.Popen(["ssh", "-F", lab.ssh_config, "-i", lab.key, "-MN", "refused"])
            try:
                await eventually(Path(short, "master").exists)
                logins = lab.logins()
                (await hosts.open("refused", python(ECHO))).close()
                assert await hosts.reaches("refused", "refused")
                assert lab.logins() == logins
            finally:
                master.kill()  # ssh has been seen to sleep through a TERM.
                master.wait()
    assert not (tmp_path / "asked").exists()
