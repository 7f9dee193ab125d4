"""Which Python a job would get on this host, and which one a person gets who logs in."""

import contextlib
import json
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from typing import Any, Dict, List, Optional, Tuple

from .starting import behind_setup, conda_failure, first_folder
from .wire import Refusal

_TIDY_S = 0.3
_MARK = "rankwatch-check:"
_READY = _MARK + "ready"
# Takes the first of its arguments that is a program, and has it run the description.
_CHOOSE = """
echo; echo {}; code=$1; shift
for name; do command -v "$name" >/dev/null && exec "$name" -c "$code" "$name" "$(command -v py-spy)"; done
exit 127
""".format(_READY)
# This runs on the user's Python, which may even be 2.7. It imports no framework: that can take a minute.
_DESCRIBE = r"""
import json, os, re, sys
def home(name):
    try:
        from importlib.util import find_spec
    except ImportError:
        folders = [os.path.join(entry, name) for entry in sys.path if entry]
        return next((f for f in folders if os.path.isdir(f)), None)
    spec = find_spec(name)
    return os.path.dirname(spec.origin) if spec and spec.submodule_search_locations and spec.has_location else None
def version(name, folder):
    for entry in sorted(os.listdir(os.path.dirname(folder))):
        found = re.match(name + r"(?:_(?:cu\d+|cpu|gpu|mkl)\w*)?-(\d[^-]*?)(?:-py.*)?\.(?:dist|egg)-info$", entry)
        if found:
            return found.group(1)
    for file in ("version.py", "libinfo.py", "__init__.py"):
        if os.path.isfile(os.path.join(folder, file)):
            with open(os.path.join(folder, file), "rb") as source:
                found = re.search(br"(?m)^__version__ = .([\w.+]+)", source.read())
            if found:
                return found.group(1).decode()
homes = [(name, home(name)) for name in ("mxnet", "torch", "tensorflow", "jax", "caffe")]
print("\n@MARK" + json.dumps({
    "name": sys.argv[1], "path": sys.executable, "version": "%d.%d.%d" % sys.version_info[:3],
    "frameworks": dict((name, version(name, folder)) for name, folder in homes if folder),
    "dumps": sys.version_info >= (3, 6) and sys.platform == "linux" and not sys.flags.ignore_environment,
    "py_spy": bool(sys.argv[2]), "conda": os.environ.get("CONDA_DEFAULT_ENV"),
}))
""".replace("@MARK", _MARK)


def for_job(
    folders: List[str], setup: Optional[str], names: List[str], seconds: float, conda: Optional[str] = None
) -> Dict[str, Any]:
    """`names` are the interpreters to try. `python` is None, and `problem` says why, where none could be run."""
    try:
        folder: Optional[str] = first_folder(folders)
    except Refusal:
        folder = None
    cwd = folder or os.path.expanduser("~")
    command, environment = behind_setup(_describing(names), cwd, {}, setup, conda, seconds / 2)
    status, said = _run(command, cwd, environment, seconds)
    python = _description(said)
    problem = None if python else conda_failure(conda, said) or _explain(status, said, names[0], bool(setup), seconds)
    return {"folder": folder, "python": python, "problem": problem, "may_trace": _may_trace()}


def for_person(names: List[str], seconds: float) -> Optional[Dict[str, Any]]:
    """What an interactive login finds."""
    seen = login_variables(("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "CONDA_DEFAULT_ENV"), seconds / 2)
    if "PATH" not in seen or not any(shutil.which(name, path=seen["PATH"]) for name in names):
        return None
    return _description(_run(_describing(names), os.path.expanduser("~"), dict(os.environ, **seen), seconds / 2)[1])


def login_variables(wanted: Tuple[str, ...], seconds: float, other_shell: Optional[List[str]] = None) -> Dict[str, str]:
    """Those of an interactive login, if its start-up files finish without a terminal."""
    shell = os.environ.get("SHELL") or pwd.getpwuid(os.getuid()).pw_shell
    command = [*(other_shell or [shell, "-l", "-i"]), "-c", "echo; exec /usr/bin/env"]
    if command[0].endswith("csh"):  # With -c it has no prompt, which is what its start-up files test for.
        command = ["/bin/sh", "-c", 'echo "unset savehist; echo; exec /usr/bin/env" | "$0" -i', shell]
    _, said = _run(command, os.path.expanduser("~"), dict(os.environ), seconds)
    return {name: value for name, _, value in (line.partition("=") for line in said.splitlines()) if name in wanted}


def _describing(names: List[str]) -> List[str]:
    return ["/bin/sh", "-c", _CHOOSE, "sh", _DESCRIBE, *map(os.path.expanduser, names)]


def _run(command: List[str], cwd: str, environment: Dict[str, str], seconds: float) -> Tuple[Optional[int], str]:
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


def _description(said: str) -> Optional[Dict[str, Any]]:
    with contextlib.suppress(ValueError):
        description: Dict[str, Any] = json.loads("{" + said.partition(_MARK + "{")[2].partition("\n")[0])
        return description
    return None


def _explain(status: Optional[int], said: str, name: str, has_setup: bool, seconds: float) -> str:
    before, ready, after = said.partition(_READY)
    what, words = ("--setup", before) if has_setup and not ready else (name, after or before)
    if status is None:
        return "{} did not finish in the {:.1f} s that were left".format(what, seconds)
    if ready and status == 127 and not after.strip():
        return "there is no " + name + ("" if os.sep in name else " on the PATH")
    last_line = words.strip().rpartition("\n")[2][-200:]
    return "{} failed with exit status {}: {}".format(what, status, last_line or "it printed nothing")


def _may_trace() -> bool:
    """Whether py-spy may read a process that it did not start."""
    try:
        with open("/proc/sys/kernel/yama/ptrace_scope") as file:
            scope = int(file.read())
    except (OSError, ValueError):
        scope = 0
    return scope == 0 or (scope < 3 and os.geteuid() == 0)
