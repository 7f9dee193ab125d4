"""What every transport promises."""

import asyncio
import os
import random
import subprocess
import sys

import psutil
import pytest

from tests.backends.transports.helpers import ECHO, REMOTE, needs_ssh, python, read_all, round_trip, using
from tests.lab.waiting import eventually


@pytest.fixture(params=["local", *REMOTE])
async def start(request, lab):
    kind, host = ("asyncssh", "localhost") if request.param == "local" else (request.param, "n1")
    async with using(lab.ssh_config, kind) as hosts:
        yield lambda argv: hosts.open(host, argv)


async def test_bytes_pass_unchanged_and_at_once(start):
    pipe = await start(python(ECHO))
    for data in (b"x", b"\n~.\r\n\x00\x03\x04", random.Random(1).randbytes(6 << 20)):
        assert await round_trip(pipe, data) == data


async def test_the_ending_has_the_status_and_the_last_errors(start):
    pipe = await start(python("import sys; print(1); sys.stderr.write(99999 * 'e' + 'last'); sys.exit(7)"))
    assert await read_all(pipe) == b"1\n"
    status, errors = await pipe.ending()
    assert status == 7
    assert errors.endswith("elast") and len(errors) <= 4096
    with pytest.raises(OSError):
        while True:
            await pipe.write(b"x" * 65536)


async def test_a_slow_reader_holds_the_writer_back_and_loses_nothing(start, tmp_path):
    flood = (
        "import os, select, sys\n"
        "sent = 0\n"
        "while sent < 64 << 20 and select.select([], [1], [], 0.5)[1]: sent += os.write(1, bytes(4096))\n"
        "open(sys.argv[1], 'w').write(str(sent))"
    )
    count = tmp_path / "count"
    pipe = await start(python(flood, str(count)))
    sent = int(await eventually(lambda: count.exists() and count.read_text()))
    assert sent < 16 << 20
    assert len(await read_all(pipe)) == sent


async def test_closing_wakes_the_reader_and_the_writer(start):
    pipe = await start(python("import sys; sys.stdin.buffer.read()"))
    reading, writing = asyncio.create_task(pipe.read()), asyncio.create_task(pipe.write(bytes(32 << 20)))
    await asyncio.sleep(0)
    pipe.close()
    assert await reading == b""
    with pytest.raises(OSError):
        await writing


async def test_localhost_is_our_python_in_a_session_of_its_own():
    async with using(None) as hosts:
        pipe = await hosts.open("localhost", python("import os, sys; print(os.getpid(), sys.executable); input()"))
        said = b""
        while not said.endswith(b"\n"):
            said += await pipe.read()
        pid, executable = said.decode().strip().split(" ", 1)
        assert (os.getsid(int(pid)), executable) == (int(pid), sys.executable)
    await eventually(lambda: not psutil.pid_exists(int(pid)))


def test_asyncssh_is_imported_late_and_quietly(lab):
    code = f"""
import asyncio, sys
from rankwatch.backends.transports.choose import make_transport
from rankwatch.hosts.host import Host
async def main():
    transport = make_transport("asyncssh", {str(lab.ssh_config)!r}, None)
    for name in ("localhost", "n1"):
        pipe = await transport.open(Host(name), ["true"])
        await pipe.read()
        pipe.close()
        print("asyncssh" in sys.modules)
    await transport.close()
asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["False", "True"], "")


@pytest.mark.parametrize("kind", REMOTE)
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("refused", "login refused"),
        ("unreachable", "unreachable"),
        ("stranger", "unknown host key"),
        ("changed", "changed host key"),
    ],
)
async def test_a_failure_has_its_cause(lab, kind, name, cause):
    async with using(lab.ssh_config, kind) as hosts:
        assert (await hosts.failure(name)).cause == cause


@pytest.mark.parametrize("kind", REMOTE)
async def test_a_cut_ends_the_pipe_and_the_host_can_come_back(lab, kind):
    with lab.cuttable("c1") as net:
        async with using(lab.ssh_config, kind) as hosts:
            pipe = await hosts.open("c1", python(ECHO))
            assert await round_trip(pipe, b"up") == b"up"
            net.cut("c1")
            assert await pipe.read() == b""
            assert (await pipe.ending())[0] is None
            assert (await hosts.failure("c1")).cause == "unreachable"
            net.restore("c1")
            assert await hosts.reaches("c1")


@pytest.mark.slow
@needs_ssh
async def test_a_silent_cut_is_noticed(lab):
    with lab.cuttable("c1") as net:
        async with using(lab.ssh_config) as default, using(lab.ssh_config, "ssh") as system:
            pipes = [await hosts.open("c1", python(ECHO)) for hosts in (default, system)]
            net.freeze("c1")
            failures = await asyncio.gather(default.failure("c1"), system.failure("c1"))
            assert [failure.cause for failure in failures] == ["unreachable"] * 2
            assert [await pipe.read() for pipe in pipes] == [b"", b""]
