"""Which Python a job would get on this host, and which one a person gets who logs in."""

import contextlib
import json
import os
import shutil
from typing import Dict, List, Optional

from .shells import login_variables, run
from .starting import behind_setup, conda_failure, first_folder
from .wire import Refusal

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
) -> Dict[str, object]:
    """`names` are the interpreters to try. `python` is None, and `problem` says why, where none could be run."""
    try:
        folder: Optional[str] = first_folder(folders)
    except Refusal:
        folder = None
    cwd = folder or os.path.expanduser("~")
    command, environment = behind_setup(_describing(names), cwd, {}, setup, conda, seconds / 2)
    status, said = run(command, cwd, environment, seconds)
    python = _description(said)
    setup_failed = bool(setup or conda) and _READY not in said
    what = ("--setup" if setup else "--conda") if setup_failed else names[0]
    return {
        "folder": folder,
        "python": python,
        "problem": None if python else conda_failure(conda, said) or _explain(what, status, said, seconds),
        "setup_failed": setup_failed,
        "timed_out": status is None and not python,
        "may_trace": _may_trace(),
    }


def for_person(names: List[str], seconds: float) -> Optional[Dict[str, object]]:
    """What an interactive login finds."""
    seen = login_variables(("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "CONDA_DEFAULT_ENV"), seconds / 2)
    if "PATH" not in seen or not any(shutil.which(name, path=seen["PATH"]) for name in names):
        return None
    return _description(run(_describing(names), os.path.expanduser("~"), dict(os.environ, **seen), seconds / 2)[1])


def _describing(names: List[str]) -> List[str]:
    return ["/bin/sh", "-c", _CHOOSE, "sh", _DESCRIBE, *map(os.path.expanduser, names)]


def _description(said: str) -> Optional[Dict[str, object]]:
    with contextlib.suppress(ValueError):
        description: Dict[str, object] = json.loads("{" + said.partition(_MARK + "{")[2].partition("\n")[0])
        return description
    return None


def _explain(what: str, status: Optional[int], said: str, seconds: float) -> str:
    before, ready, after = said.partition(_READY)
    if status is None:
        return "{} did not finish in the {:.1f} s that were left".format(what, seconds)
    if ready and status == 127 and not after.strip():
        return "there is no " + what + ("" if os.sep in what else " on the PATH")
    last_line = (after or before).strip().rpartition("\n")[2][-200:]
    return "{} failed with exit status {}: {}".format(what, status, last_line or "it printed nothing")


def _may_trace() -> bool:
    """Whether py-spy may read a process that it did not start."""
    try:
        with open("/proc/sys/kernel/yama/ptrace_scope") as file:
            scope = int(file.read())
    except (OSError, ValueError):
        scope = 0
    return scope == 0 or (scope < 3 and os.geteuid() == 0)
