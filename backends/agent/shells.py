"""Running the user's shell, whose start-up files may hang."""

import contextlib
import os
import pwd
import signal
import subprocess
import tempfile
import time
from typing import Dict, List, Optional, Tuple

_TIDY_S = 0.3


def login_variables(wanted: Tuple[str, ...], seconds: float, other_shell: Optional[List[str]] = None) -> Dict[str, str]:
    """Those of an interactive login, if its start-up files finish without a terminal."""
    shell = os.environ.get("SHELL") or pwd.getpwuid(os.getuid()).pw_shell
    command = [*(other_shell or [shell, "-l", "-i"]), "-c", "echo; exec /usr/bin/env"]
    if command[0].endswith("csh"):  # With -c it has no prompt, which is what its start-up files test for.
        command = ["/bin/sh", "-c", 'echo "unset savehist; echo; exec /usr/bin/env" | "$0" -i', shell]
    _, said = run(command, os.path.expanduser("~"), dict(os.environ), seconds)
    return {name: value for name, _, value in (line.partition("=") for line in said.splitlines()) if name in wanted}


def run(command: List[str], cwd: str, environment: Dict[str, str], seconds: float) -> Tuple[Optional[int], str]:
    """The exit status, None after a time-out, and the output. Not a pipe: a daemon that it starts would hold that."""
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=cwd,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            return 126, "{}: {}".format(error.filename or command[0], error.strerror)
        try:
            status: Optional[int] = process.wait(seconds)
        except subprocess.TimeoutExpired:
            status = None
            with contextlib.suppress(OSError):
                # A hang-up first, so that start-up files can let go of their locks: pyenv's would stall every login.
                os.killpg(process.pid, signal.SIGHUP)
                time.sleep(_TIDY_S)
                os.killpg(process.pid, signal.SIGKILL)
        output.seek(max(0, output.seek(0, os.SEEK_END) - (1 << 20)))
        return status, os.fsdecode(output.read())
