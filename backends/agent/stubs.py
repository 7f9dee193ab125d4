"""A program of its own, through which mpirun or torchrun starts ranks that are still the keeper's children.

The keeper starts each rank as `wait`. The launcher runs `rank` or `python` in place of the user's program. That
stub passes its arguments, variables, folder and CPUs through a FIFO, and the rank becomes the program. The stub then
ends as the rank does. So each rank has its own log, pid and exit code, whatever the launcher does with its output.

`remote` stands in for mpirun's ssh: it only writes down the daemon's command, which that host's keeper then runs.
"""

import contextlib
import json
import os
import resource
import select
import signal
import sys
import time
from typing import TYPE_CHECKING, Dict, List, NoReturn, Optional

if TYPE_CHECKING:
    from .shapes import Record

_POLL_S = 0.1
_PASSED_ON = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)


def _fail(why: str) -> NoReturn:
    sys.exit("rankwatch: " + why)


def _records(folder: str) -> Dict[str, "Record"]:
    """The keeper's; none while it rewrites them."""
    try:
        with open(os.path.join(folder, "state.json")) as file:
            return dict(json.load(file)["processes"])
    except ValueError:
        return {}


def _fifo(folder: str, rank: str) -> str:
    return os.path.join(folder, "stubs", "worker-{}.fifo".format(rank))


def wait(folder: str) -> None:
    path = _fifo(folder, os.environ["RANK"])
    fifo, received = os.open(path, os.O_RDWR), b""
    while not received.endswith(b"\n"):
        if select.select([fifo], [], [], 1)[0]:
            received += os.read(fifo, 1 << 16)
        elif any(key.startswith("scheduler") and seen.get("exit_code") == 0 for key, seen in _records(folder).items()):
            _fail("the launcher ended without starting this rank. Its output is in the scheduler's log.")
    os.unlink(path)
    given = json.loads(received.decode())
    os.chdir(given["cwd"])
    if given["cpus"]:
        os.sched_setaffinity(0, given["cpus"])
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and that would pass to the program.
        signal.signal(number, signal.SIG_DFL)
    program = os.path.expanduser(given["argv"][0])
    try:
        os.execvpe(program, [program, *given["argv"][1:]], _variables(folder, given["env"]))
    except OSError as error:
        _fail("cannot run {}: {}".format(program, error.strerror))


def _variables(folder: str, given: Dict[str, str]) -> Dict[str, str]:
    """The launcher's over the rank's own, but for those by which rankwatch knows the rank."""
    variables = dict(os.environ)
    variables.update((name, value) for name, value in given.items() if not name.startswith("RANKWATCH_"))
    variables["RANKWATCH_RANK_FROM"] = given["RANKWATCH_RANK_FROM"]  # It tells the probe that this rank is known.
    if os.path.dirname(variables.get("PYTHON_EXEC", "")) == os.path.join(folder, "stubs"):
        del variables["PYTHON_EXEC"]
    # mpirun brings the first host's MCA variables, and with -x its PYTHONPATH. They name that host's folder of ours.
    for name, value in given.items():
        if "_MCA_" in name and os.path.basename(value) == "stubs":
            variables[name] = os.path.join(folder, "stubs")
    ours, path = os.path.join(folder, "lib"), variables.get("PYTHONPATH", "")
    if os.environ.get("PYTHONPATH", "").startswith(ours) and not path.startswith(ours):
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [ours, path]))
    return variables


def rank(folder: str, *argv: str) -> None:
    number = os.environ[os.environ["RANKWATCH_RANK_FROM"]]
    cpus = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    caught: List[int] = []
    for passed in _PASSED_ON:
        signal.signal(passed, lambda which, _: caught.append(which))
    try:
        with os.fdopen(os.open(_fifo(folder, number), os.O_WRONLY), "w") as fifo:
            fifo.write(json.dumps({"argv": argv, "env": dict(os.environ), "cwd": os.getcwd(), "cpus": cpus}) + "\n")
    except FileNotFoundError:
        _fail(
            "the launcher starts rank {} on this host, where the run has no such rank waiting. "
            "Ranks go to hosts in order, once each: leave out the options that place them otherwise.".format(number)
        )
    _end_as(_wait_for_rank(folder, "worker-" + number, caught))


def _wait_for_rank(folder: str, key: str, caught: List[int]) -> int:
    """Pass the launcher's signals on until the rank has ended. Returns its exit code."""
    record: Optional[Record] = None
    gone_at = None
    while True:
        if not record or not os.path.exists("/proc/%d" % record["pid"]) or caught:
            record = _records(folder).get(key, record)
        if record and "exit_code" in record:
            return record["exit_code"]
        try:
            # When rankwatch ends the rank, it has had its TERM, and a second could cut its saving short.
            if record:
                os.kill(record["pid"], caught.pop(0) if caught and not _is_being_ended(folder) else 0)
        except ProcessLookupError:
            gone_at = gone_at or time.monotonic()
            if time.monotonic() - gone_at > 5:
                return 1  # Its keeper has gone too.
        time.sleep(_POLL_S)


def _is_being_ended(folder: str) -> bool:
    return any(name.startswith("ended-by-") and "." not in name for name in os.listdir(os.path.dirname(folder)))


def _end_as(code: int) -> None:
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):  # KILL has no handler to reset.
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    sys.exit(abs(code))


def python(folder: str, *arguments: str) -> None:
    """torchrun would have used its own interpreter."""
    try:
        with open("/proc/%d/cmdline" % os.getppid(), "rb") as file:
            interpreter = os.fsdecode(file.read().partition(b"\0")[0])
    except OSError:
        interpreter = ""
    is_python = os.path.basename(interpreter).lower().startswith(("python", "pypy"))
    rank(folder, interpreter if is_python else "python3", *arguments)


def remote(folder: str, *arguments: str) -> None:
    host = next(at for at, word in enumerate(arguments) if not word.startswith("-"))
    path = os.path.join(folder, "stubs", arguments[host])
    with open(path, "w") as file:
        json.dump(" ".join(arguments[host + 1 :]), file)
    os.rename(path, path + ".daemon")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
