"""This machine, without SSH."""

import os
import sys

from rankwatch.backends.transport import Pipe, Transport
from rankwatch.backends.transports.process import ProcessPipe
from rankwatch.hosts.host import Host


class LocalTransport(Transport):
    def shell_command(self, host: Host) -> list[str]:
        return [os.environ.get("SHELL") or "/bin/sh"]

    async def open(self, host: Host, argv: list[str]) -> Pipe:
        program = sys.executable if argv[0] == "python3" else argv[0]
        return await ProcessPipe.start(host, [program, *argv[1:]])
