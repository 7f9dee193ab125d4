"""A ProxyCommand. asyncssh's own runs no shell, and mixes the command's errors into the connection."""

import contextlib
import os
import socket
import subprocess
import tempfile
import threading

from rankwatch.backends.transports.system_ssh import promptless_environment


class Proxy:
    def __init__(self, command: str) -> None:
        self.socket, theirs = socket.socketpair()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `close`)
        with theirs:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", f"exec {command}"],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=self._errors,
                env=promptless_environment(),
                start_new_session=True,
            )

    @property
    def errors(self) -> str:
        return os.pread(self._errors.fileno(), 4096, 0).decode(errors="replace").strip()

    def close(self) -> None:
        self._errors.close()
        with contextlib.suppress(OSError):
            self._process.terminate()
        threading.Thread(target=self._process.wait, daemon=True).start()
