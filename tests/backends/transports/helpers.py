"""What the transports' tests share."""

import asyncio
import contextlib
import shutil

import pytest

from rankwatch.backends.transport import HostError
from rankwatch.backends.transports.choose import make_transport
from rankwatch.hosts.host import Host
from tests.lab.lab import SERVER

needs_ssh = pytest.mark.skipif(not shutil.which("ssh"), reason="there is no ssh client")
needs_sshd = pytest.mark.skipif(SERVER != "openssh", reason="the lab's server is not OpenSSH")
REMOTE = ["asyncssh", pytest.param("ssh", marks=needs_ssh)]
ECHO = "import os\nwhile True:\n d = os.read(0, 65536)\n if not d: break\n while d: d = d[os.write(1, d):]"


def python(code, *args):
    return ["python3", "-I", "-S", "-c", code, *args]


def using(config, kind="asyncssh", prompter=None, slurm_job=None):
    return contextlib.aclosing(_Closing(make_transport(kind, config and str(config), prompter, slurm_job)))


class _Closing:
    """A transport that closes its pipes with it, and has shorthands."""

    def __init__(self, transport):
        self.transport = transport
        self._pipes = []

    async def open(self, name, argv):
        self._pipes.append(pipe := await self.transport.open(Host(name), argv))
        return pipe

    async def output(self, name, argv=("echo", "in")):
        return await read_all(await self.open(name, list(argv)))

    async def reaches(self, *names):
        return await asyncio.gather(*map(self.output, names)) == [b"in\n"] * len(names)

    async def failure(self, name):
        with pytest.raises(HostError) as caught:
            await self.output(name)
        assert caught.value.host.name == name
        return caught.value

    async def aclose(self):
        for pipe in self._pipes:
            pipe.close()
        await self.transport.close()
        await asyncio.sleep(0)


async def read_all(pipe):
    parts = []
    while data := await pipe.read():
        parts.append(data)
    return b"".join(parts)


async def round_trip(pipe, data):
    """What comes back from ECHO, with the pipe still open."""
    writing = asyncio.create_task(pipe.write(data))
    back = b""
    while len(back) < len(data) and (more := await pipe.read()):
        back += more
    await writing
    return back


class Answers:
    """A person who gives these answers in turn."""

    def __init__(self, *answers, delay=0):
        self._answers = list(answers)
        self._delay = delay
        self._busy = False
        self.asked = []

    async def secret(self, prompt, echo):
        assert not self._busy, "two questions at once"
        self._busy = True
        self.asked.append(prompt)
        await asyncio.sleep(self._delay)
        self._busy = False
        return self._answers.pop(0)

    async def confirm(self, question):
        return await self.secret(question, True)
