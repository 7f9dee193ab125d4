"""Containers that a job has asked a daemon to run, as with `docker run`.

They are the daemon's children, so ending the client proves nothing. Only the daemon can say that they have gone.
rankwatch asks it, and never stops a container itself: it cannot be sure which one is the job's.
"""

import os

from . import procs, spawning
from .light import Dict, Iterable, List, Optional, from_json, shapes, suppress, to_json
from .part import TOKEN, Part
from .procs import Process

Client = shapes.ContainerClient

_PROGRAMS = ("docker", "nerdctl", "podman-remote")
_COMMANDS = ("run", "exec", "start", "attach", "wait", "logs", "compose")
_VARIABLES = ("DOCKER_", "CONTAINER", "XDG_RUNTIME_DIR", "PATH", "HOME")
_NOTE = "container-client-"
_ASK_S = 5


def _client(argv: List[str]) -> Optional[Client]:
    """What a command asks of a daemon, if anything. Its program may follow an interpreter or sudo."""
    for at, word in enumerate(argv[:2]):
        program = os.path.basename(word)
        command = next((index for index in range(at + 1, len(argv)) if argv[index] in _COMMANDS), None)
        if command and (program in _PROGRAMS or (program == "podman" and "--remote" in argv[:command])):
            words = [piece for given in argv[command:] for piece in given.split("=", 1)]
            return {
                "program": [given for given in argv[at:command] if given != "container"],
                "name": words[words.index("--name") + 1] if "--name" in words[:-1] else None,
                "detached": argv[command] != "run" or not {"-d", "-dit", "-itd", "--detach"}.isdisjoint(words),
            }
    return None


def _with_variables(client: Client, environment: Dict[str, str], key: str) -> Client:
    env = {name: environment[name] for name in environment if name.startswith(_VARIABLES)}
    return {**client, "key": key, "env": env}


def among(processes: Iterable[Process]) -> List[Client]:
    """The clients among live processes, each with the containers that may be its own."""
    clients = []
    for process in processes:
        client = _client(procs.arguments(process.pid))
        if client:
            environment = procs.environment(process.pid)
            clients.append(_with_variables(client, environment, environment.get(TOKEN, "").rpartition(":")[2]))
    running = _running(clients)
    return [{**client, "containers": _candidates(client, names)} for client, names in zip(clients, running)]


def _candidates(client: Client, running: Optional[List[str]]) -> Optional[List[str]]:
    """None stands for any. A --name may be an argument of the job's, so it counts only if the daemon knows it."""
    return [name for name in running or [] if name == client["name"]] or running or None


def note_launch(part: Part, key: str, argv: List[str], environment: Dict[str, str]) -> None:
    """Remember a rank that is itself a client, since it may be dead by the time of a kill."""
    client = _client(argv)
    if client:
        _store(part, key, _with_variables(client, environment, key))


def note(part: Part, processes: List[Process]) -> List[Client]:
    """Remember the clients among processes that are about to be ended. A later kill would no longer find them."""
    clients = among(processes)
    for client in clients:
        _store(part, os.urandom(4).hex(), client)
    return clients


def _store(part: Part, name: str, client: Client) -> None:
    with suppress(OSError), open(part.path(_NOTE + name), "w") as file:
        file.write(to_json(client))


def noted(part: Part, key: Optional[str]) -> List[Client]:
    """The clients of the part, or of one rank, that may have left a container."""
    clients = []
    with suppress(FileNotFoundError):
        for name in os.listdir(part.folder):
            if name.startswith(_NOTE):
                with suppress(ValueError), open(part.path(name)) as file:
                    clients.append(from_json(file.read()))
    records = (part.state() or {}).get("processes", {})
    seen_alive = {client["key"] for client in clients if "containers" in client}

    def may_have_left_one(client: Client) -> bool:
        if "containers" in client:
            return True
        # A `docker run` in the foreground exits by itself only after its container.
        has_waited = not client["detached"] and records.get(client["key"], {}).get("exit_code", -1) >= 0
        return client["key"] not in seen_alive and not has_waited

    return [client for client in clients if key in (None, client["key"]) and may_have_left_one(client)]


def doubt(clients: List[Client]) -> Optional[str]:
    """Why the clients' containers are not known to be gone, and the remedy. None when the daemon says that they are."""
    for client, running in zip(clients, _running(clients)):
        program = os.path.basename(client["program"][0])
        if running is None:
            return "the job ran a container, and `{0} ps` fails. See to it with `{0} stop`.".format(program)
        candidates = client.get("containers") or _candidates(client, running) or []
        left = ", ".join(name for name in running if name in candidates)
        if left:
            return (
                "{0}'s daemon still runs what may be the job's container: {1}. Stop the job's with `{0} stop`.".format(
                    program, left[:200]
                )
            )
    return None


def _running(clients: List[Client]) -> List[Optional[List[str]]]:
    """For each client, the names of its daemon's containers. Each daemon is asked once."""
    daemons = [to_json([client["program"], client["env"]]) for client in clients]
    answers = {daemon: _ask(client) for daemon, client in dict(zip(daemons, clients)).items()}
    return [answers[daemon] for daemon in daemons]


def _ask(client: Client) -> Optional[List[str]]:
    import subprocess

    program, *options = client["program"]
    environment = dict(os.environ, **client["env"])
    command = [spawning.which(program, environment.get("PATH")) or program, *options, "ps", "--format", "{{.Names}}"]
    try:
        names = subprocess.check_output(
            command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment, timeout=_ASK_S
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return os.fsdecode(names).split()
