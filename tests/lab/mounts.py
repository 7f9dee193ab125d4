"""A private view of the file system for a lab's servers. The machine's own is never changed."""

import functools
import os
import shlex
import shutil
import stat
import subprocess
from pathlib import Path


@functools.cache
def can_unshare(*flags):
    if os.geteuid() != 0 or not shutil.which("unshare"):
        return False
    return subprocess.run(["unshare", *flags, "true"], capture_output=True).returncode == 0


def private_view(visible=(), replaced=None):
    """A prefix for a command, which then has the /run/sshd that sshd needs as root.

    Any user can reach the `visible` folders, even those under /root.
    `replaced` maps files such as /etc/shadow to the files that stand in for them.
    """
    steps = ["mount -t tmpfs -o mode=755 lab /run", "mkdir -m 755 /run/sshd"]
    hidden = {path: closed for path in map(Path, visible) if (closed := _closed_ancestor(path))}
    for target, source in (replaced or {}).items():
        steps.append(shlex.join(["mount", "--bind", str(source), target]))
    for number, path in enumerate(hidden):
        steps += [f"mkdir /run/{number}", f"mount --bind {shlex.quote(str(path))} /run/{number}"]
    steps += [f"mount -t tmpfs -o mode=755 lab {shlex.quote(str(closed))}" for closed in set(hidden.values())]
    for number, path in enumerate(hidden):
        steps += [f"mkdir -p {shlex.quote(str(path))}", f"mount --bind /run/{number} {shlex.quote(str(path))}"]
    return ["unshare", "--mount", "sh", "-ec", "; ".join(["umask 022", *steps, 'exec "$@"']), "lab"]


def _closed_ancestor(path):
    return next((folder for folder in reversed(path.parents) if not folder.stat().st_mode & stat.S_IXOTH), None)
