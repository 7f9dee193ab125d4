"""Starting a part in two steps, so that no rank starts anywhere until every host is known to be ready.

`prepare` starts a keeper, which checks the folder and the program and then waits. `start` tells it to go.
A keeper whose agent goes away between the two just leaves.
"""

import _socket  # The module around it takes longer to import than all else here.
import marshal
import os
import sys
import zlib

from . import claims, gpu_use, loader, logind, machine, spawning, wire
from .light import Dict, List, Optional, Tuple, shapes
from .part import FOLDER, KEEPER_NAME, TOKEN, Part
from .wire import Refusal

# A login shell, since that is where `module` is defined. It may reset PATH and change the folder.
_SETUP = """
rankwatch_lost=; rankwatch_ifs=$IFS; IFS=:
for rankwatch_entry in $RANKWATCH_PATH; do
    case ":$PATH:" in *":$rankwatch_entry:"*) ;; *) rankwatch_lost=$rankwatch_lost$rankwatch_entry: ;; esac
done
IFS=$rankwatch_ifs; PATH=$rankwatch_lost$PATH
cd "$RANKWATCH_CWD" || exit
rankwatch_setup() { eval "$RANKWATCH_SETUP"; }
rankwatch_setup || exit
unset RANKWATCH_SETUP RANKWATCH_CWD RANKWATCH_PATH
"""
_GPUS_S = 2  # Past this, a launch goes on without its warnings about GPUs.
_waiting: Dict[str, _socket.socket] = {}


def prepare(
    part: shapes.Part,
    folders: Optional[List[str]],
    env: Dict[str, str],
    setup: Optional[str],
    checks: shapes.Checks,
    data: bytes,
    conda: Optional[str] = None,
    stub_ranks: Optional[List[int]] = None,
) -> Dict[str, object]:
    """`folders` are the places to work in, the first that exists; None for the run's own.

    `data` is our files for the part's folder, as backends/packing.py packs them.
    `stub_ranks` are those that mpirun or torchrun will start here.
    """
    target = Part(**part)
    if target.state() or target.marks():
        raise Refusal("this attempt has been started or killed already.")
    cwd = first_folder(folders) if folders else target.work_folder
    target.create()
    os.makedirs(cwd, exist_ok=True)
    files = marshal.loads(zlib.decompress(data))
    for folder in {os.path.dirname(name) for name in files}:
        os.makedirs(target.path(folder), exist_ok=True)
    for name, content in files.items():
        with open(target.path(name), "wb") as file:
            file.write(content)
    if stub_ranks:
        from . import launchers

        launchers.install(target, stub_ranks)
    logout_warning = logind.outlive_login()
    channel = _start_keeper(target, cwd, env, setup, conda)
    _waiting[target.folder] = channel
    place = _ask(target, channel, {"part": part, "env": env, "checks": checks})
    gpus = dict(gpu_use.survey(_GPUS_S), visible=place.pop("visible"))
    return dict(place, gpus=gpus, logout_warning=logout_warning, hostname=os.uname()[1], machine=machine.identity())


def start(
    part: shapes.Part,
    processes: List[shapes.Command],
    settings: shapes.Settings,
    claim: Optional[shapes.Claim] = None,
    linger_s: float = 0,
) -> Dict[str, int]:
    """Returns the pids. A repeat starts nothing."""
    target = Part(**part)
    channel = _waiting.pop(target.folder, None)
    if channel:
        try:
            _ask(target, channel, {"processes": processes, "settings": settings})
        finally:
            channel.close()
    state = target.state()
    if not state:
        raise Refusal("the connection was lost during the launch. Try again.")
    if claim:
        claims.hand_over(claim, target.index, state["keeper"]["pid"], linger_s)
    return {key: record["pid"] for key, record in state["processes"].items()}


def abandon(part: shapes.Part) -> None:
    """Let a waiting keeper go."""
    channel = _waiting.pop(Part(**part).folder, None)
    if channel:
        channel.close()


def first_folder(folders: List[str]) -> str:
    for folder in folders:
        path = os.path.join(os.path.expanduser("~"), os.path.expanduser(folder))
        if os.path.isdir(path):
            return path
    raise Refusal("no such folder: {}. Name one that the host has with --cwd, or use --sync.".format(folders[0]))


def behind_setup(
    command: List[str],
    cwd: str,
    env: Dict[str, str],
    setup: Optional[str],
    conda: Optional[str] = None,
    seconds: float = 30,
) -> Tuple[List[str], Dict[str, str]]:
    """The command and the variables that run `command` once the set-up and then conda have succeeded.

    `seconds` bounds the search for conda.
    """
    environment = dict(os.environ, PWD=cwd)
    script = _SETUP
    if conda:
        from .conda import ACTIVATE, variables

        script += ACTIVATE
        environment.update(variables(conda, seconds))
    if setup or conda:
        command = [spawning.which("bash") or "sh", "-l", "-c", script + 'exec "$@"', "setup", *command]
        environment.update(env, RANKWATCH_CWD=cwd, RANKWATCH_PATH=os.environ.get("PATH", ""))
        environment["RANKWATCH_SETUP"] = setup or ":"
    return command, environment


def conda_failure(conda: Optional[str], output: str) -> Optional[str]:
    """The reason, if it was conda that ended the set-up."""
    from .conda import FAILED, explain

    return explain(conda, output.rpartition(FAILED)[2]) if conda and FAILED in output else None


def _start_keeper(
    part: Part, cwd: str, env: Dict[str, str], setup: Optional[str], conda: Optional[str]
) -> _socket.socket:
    """The keeper starts behind the set-up's shell, so that it inherits its variables, folder and limits."""
    ours, theirs = _socket.socketpair()
    command = [sys.executable, "-I", "-S", "-c", loader.FIRST_STAGE, str(theirs.fileno()), KEEPER_NAME]
    command, environment = behind_setup(command, cwd, env, setup, conda)
    environment.update({TOKEN: part.token_for("keeper"), FOLDER: part.folder})
    try:
        first = spawning.spawn(command, environment, part.path("keeper.log"), cwd, keep=theirs.fileno())
    finally:
        theirs.close()
    try:
        ours.sendall(loader.payload(loader.importer().packed, "keeper"))
    except OSError:
        ours.shutdown(_socket.SHUT_WR)  # The exit status below says why it did not read.
    # The keeper forks, and its first process exits.
    status = spawning.exit_code(os.waitpid(first, 0)[1])
    if status:
        ours.close()
        what, said = "--setup" if setup else "--conda" if conda else "the keeper", _log_tail(part)
        raise Refusal(conda_failure(conda, said) or "{} failed with exit status {}: {}".format(what, status, said))
    return ours


def _ask(part: Part, channel: _socket.socket, message: wire.Message) -> wire.Message:
    try:
        channel.sendall(wire.encode(message))
    except OSError:
        channel.shutdown(_socket.SHUT_WR)
    for reply, _ in wire.read_frames(channel.fileno()):
        if "error" in reply:
            raise Refusal(reply["error"])
        return reply
    raise Refusal("the keeper ended before the job started: " + _log_tail(part))


def _log_tail(part: Part) -> str:
    with open(part.path("keeper.log"), "rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - 600))
        return os.fsdecode(log.read()).strip() or "it printed nothing"
