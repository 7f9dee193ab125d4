"""The task of an srun step. It runs our command, and then keeps the step open for what that left running.

Slurm kills a step's processes, detached or not, when its task ends. This runs on nodes, so on Python 3.6.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys

STARTED = b"rankwatch-step-started\n"
ENDED = b"rankwatch-command-ended "
_PR_SET_CHILD_SUBREAPER = 36


def main() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # Slurm ends a job with TERM, and KILL after its KillWait. Were we or the agent to go at once, so would the ranks.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.write(1, STARTED)
    command = subprocess.Popen(sys.argv[1:])
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, status = os.wait()
            if pid == command.pid:
                code = os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status)
                with contextlib.suppress(OSError):
                    os.write(1, ENDED + b"%03d" % code)


if __name__ == "__main__":
    main()
