"""The keeper: the detached parent of a part's processes.

It sends their output straight to files, records how they end, and enforces the time-out with nobody attached.
"""

import _thread
import os
import sys
import time

from . import containers, procs, spawning, wire
from .light import Dict, List, Optional, shapes, signal, suppress, to_json
from .machine import RECORD_EVERY_S
from .part import FORMAT, TOKEN, Part, size_of
from .wire import Refusal

_SHOWN_PATH = 120
_PR_SET_CHILD_SUBREAPER = 36
_FIRST_EVIDENCE_S = 30
# A run that is launched from inside a rank must not pass for that rank.
_NOT_INHERITED = (
    "RANKWATCH_RANK",
    "RANKWATCH_GIVEN",
    "RANKWATCH_RENDEZVOUS",
    "RANKWATCH_LOCAL_RANKS",
    "RANKWATCH_LIGHTNING",
)


def main() -> None:
    if os.fork():
        os._exit(0)
    os.setsid()
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda *_: None)  # Unlike SIG_IGN, a handler does not pass to the job.
    spawning.keep_descriptors_from_children()
    channel = int(sys.argv[1])
    keeper = _launch(channel)
    os.close(channel)
    if keeper:
        os.chdir("/")
        keeper.keep()
    os._exit(0)


def _launch(channel: int) -> Optional["Keeper"]:
    """Serve the agent's two requests. None when it never said go."""
    keeper = None
    try:
        for request, _ in wire.read_frames(channel):
            if not keeper:
                keeper = Keeper(Part(**request["part"]), dict(os.environ, **request["env"]))
                _reply(channel, keeper.check(request["checks"]))
            else:
                keeper.start(request["processes"], request["settings"])
                _reply(channel, {})
                break
    except (Refusal, OSError) as error:
        _reply(channel, {"error": wire.describe(error) if isinstance(error, OSError) else str(error)})
    return keeper if keeper and keeper.state.get("processes") else None


def _reply(channel: int, message: wire.Message) -> None:
    with suppress(OSError):
        wire.write_all(channel, wire.encode(message))


class Keeper:
    def __init__(self, part: Part, environment: Dict[str, str]) -> None:
        self.part = part
        self.environment = environment
        self.state: shapes.State = {}
        self.lock = _thread.allocate_lock()
        self._found_logs = (0, 0.0)  # the size of the logs of ranks that workers started, and when it last grew

    def check(self, checks: shapes.Checks) -> Dict[str, object]:
        """Refuse what cannot start. A port of 0 asks for a free one."""
        for program in map(_from_home, checks["programs"]):
            if spawning.which(program, self.environment.get("PATH")):
                continue
            if os.path.isfile(program) and os.sep in program:
                raise Refusal("{} is not executable. Run chmod +x on it, or name its interpreter.".format(program))
            if os.path.isfile(program):
                raise Refusal("{0} is not on the PATH. Name its interpreter, or write ./{0}.".format(program))
            path = self.environment.get("PATH", "")
            shown = path if len(path) <= _SHOWN_PATH else path[:_SHOWN_PATH].rpartition(":")[0] + ":..."
            where = "in " + os.getcwd() if os.sep in program else "on the PATH ({})".format(shown)
            raise Refusal("no such program: {} is not {}. Give its full path, or use --setup.".format(program, where))
        port = checks["port"]
        if port is not None:
            from . import ports

            try:
                port = ports.reserve_port(port)
            except Refusal:
                if not checks.get("port_is_optional"):
                    raise
                port = None
        preset = [name for name in checks.get("defaults", []) if name in self.environment]
        visible = self.environment.get("CUDA_VISIBLE_DEVICES")
        return {"folder": self.part.folder, "cwd": os.getcwd(), "port": port, "visible": visible, "preset": preset}

    def start(self, processes: List[shapes.Command], settings: shapes.Settings) -> None:
        if self.part.marks():
            raise Refusal("the run was killed while it was starting.")
        try:
            self.record = os.open(self.part.path("state.json"), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except FileExistsError:
            return  # An earlier try, whose reply was lost, has started them.
        # Room for all that will be recorded is taken now, so that a disk that fills later loses no exit code.
        self.room = 4096 + len(to_json(settings)) + 320 * len(processes)
        self.state = {
            **settings,
            "format": FORMAT,
            "boot_id": procs.boot_id(),
            "keeper": _identity(os.getpid()),
            "processes": {},
            "began": time.monotonic(),
            "looked": time.monotonic(),
            "cwd": os.getcwd(),
            "launching": True,
        }
        self._save(must=True)
        _become_subreaper()
        try:
            for process in processes:
                self._spawn(process["key"], [_from_home(process["argv"][0]), *process["argv"][1:]], process["env"])
            del self.state["launching"]
        finally:
            self._save()

    def _spawn(self, key: str, argv: List[str], variables: Dict[str, str]) -> None:
        environment = {name: value for name, value in self.environment.items() if name not in _NOT_INHERITED}
        environment.update(variables)
        with suppress(OSError):
            environment["RANKWATCH_KEEPER"] = "{} {}".format(os.getpid(), os.readlink("/proc/self/ns/pid"))
        environment[TOKEN] = self.part.token_for(key)
        environment.setdefault("PYTHONUNBUFFERED", "1")
        if "RANKWATCH_PROBE" in variables or variables.get("RANKWATCH_TRACE_HOOKS") == "1":
            environment["PYTHONPATH"] = os.pathsep.join(
                filter(None, [self.part.path("lib"), environment.get("PYTHONPATH")])
            )
        for name in ("probe", "trace"):
            os.makedirs(self.part.path(name), exist_ok=True)
        pid = spawning.spawn(argv, environment, self.part.path(key + ".log"))
        containers.note_launch(self.part, key, argv, environment)
        self.state["processes"][key] = {**_identity(pid), "size": 0, "grew": time.monotonic()}

    def _save(self, must: bool = False) -> None:
        try:
            os.lseek(self.record, 0, os.SEEK_SET)
            wire.write_all(self.record, to_json(self.state).ljust(self.room).encode())
        except OSError:
            if must:
                raise

    def keep(self) -> None:
        """Reap until no descendant is left."""
        from . import ranks

        _thread.start_new_thread(self._watch, ())
        keys = {record["pid"]: key for key, record in self.state["processes"].items()}
        while True:
            try:
                pid, status = os.wait()
            except ChildProcessError:
                return
            key, code = keys.pop(pid, None), spawning.exit_code(status)
            if not key:
                ranks.note_exit(self.part, pid, code)
            else:
                ended_by = self.part.marks(key) + self.part.marks()
                with self.lock:
                    record = self.state["processes"][key]
                    record.update({"exit_code": code, "ended": time.monotonic(), "ended_by": ended_by[:1]})
                    self._save()

    def _watch(self) -> None:
        deadline = self.state["began"] + (self.state.get("timeout") or float("inf"))
        evidence_after, beats = _FIRST_EVIDENCE_S, None
        while time.monotonic() < deadline:
            time.sleep(max(0, min(RECORD_EVERY_S, deadline - time.monotonic())))
            silent_s = self._note_growth()
            earlier, beats = beats, size_of(self.part.path("attached"))
            if silent_s < _FIRST_EVIDENCE_S:
                evidence_after = _FIRST_EVIDENCE_S
            elif silent_s >= evidence_after and beats == earlier:
                evidence_after = silent_s * 4
                self._save_evidence()
        from . import ending, ranks

        records = ranks.records(self.part, self.state).values()
        if any(procs.find(one["pid"], one["started"]) if "is_found" in one else "ended" not in one for one in records):
            self._save_evidence()
            self.part.mark("timeout")
        containers.note(self.part, ending.members(self.part)[0])
        ending.end_processes(lambda: ending.members(self.part)[0], self.state["grace"])

    def _note_growth(self) -> float:
        """Record when each log last grew, for an agent that attaches later. Returns how long all have been silent."""
        from . import claims, ranks

        claims.renew(self.part.run, self.part.index)
        now, logged = time.monotonic(), ranks.logged(self.part)
        if logged != self._found_logs[0]:
            self._found_logs = (logged, now)
        with self.lock:
            for key, record in self.state["processes"].items():
                size = self.part.log_size(key)
                if size != record["size"]:
                    record.update({"size": size, "grew": now})
            self.state["looked"] = now
            self._save()
        return now - max(self._found_logs[1], *(record["grew"] for record in self.state["processes"].values()))

    def _save_evidence(self) -> None:
        from . import stacks

        stacks.save(self.part)


def _from_home(program: str) -> str:
    """Hosts may have their homes in different places, and `--python '~/venv/bin/python'` serves them all."""
    return os.path.expanduser(program) if program.startswith("~/") else program


def _identity(pid: int) -> shapes.Record:
    process = procs.look(pid)
    return {"pid": pid, "started": process.started if process else None}


def _become_subreaper() -> None:
    """Have orphans come to us, so that a process that double-forks is still our descendant."""
    with suppress(ImportError, AttributeError, OSError):
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
