"""Whether systemd-logind ends a job when the login that started it closes.

Under KillUserProcesses=yes it ends everything in the login's scope, detached or not. Lingering does not change that.
It keeps the user's own service manager running, and a scope of that manager outlives the login.
"""

import os
import time

from .light import Dict, List, Optional, suppress

_CGROUP = "/proc/self/cgroup"
_LINGERING = "/var/lib/systemd/linger"
_FOLDERS = ["/etc/systemd", "/run/systemd", "/usr/local/lib/systemd", "/usr/lib/systemd"]  # The first wins.
_KILL, _ONLY, _EXCLUDE = "KillUserProcesses", "KillOnlyUsers", "KillExcludeUsers"
_LOGIND = "org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager"
_MANAGER = "org.freedesktop.systemd1 /org/freedesktop/systemd1 org.freedesktop.systemd1.Manager"
_WAIT_S = 2


def outlive_login() -> Optional[str]:
    """Leave the login's scope if logind would end it. Returns a warning if what we start from now on is not safe."""
    if not _is_in_login_scope() or not _is_killed(_user()):
        return None
    danger = "systemd ends a job when the login that started it closes (KillUserProcesses). "
    remedy = "the administrator to add you to KillExcludeUsers in logind.conf."
    if not os.path.exists(os.path.join(_LINGERING, _user())):
        return danger + "Run `loginctl enable-linger` there, or ask " + remedy
    return None if _leave_login_scope() else danger + "You linger, but `systemd --user` did not take it. Ask " + remedy


def _user() -> str:
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return os.environ.get("USER") or str(os.getuid())


def _lines(path: str) -> List[str]:
    try:
        with open(path, "rb") as file:
            return [line.strip() for line in os.fsdecode(file.read()).splitlines()]
    except OSError:
        return []


def _is_in_login_scope() -> bool:
    """Not so in a Slurm step, or where sshd does not use pam_systemd."""
    groups = (line.split(":", 2) for line in _lines(_CGROUP))
    return any(controller in ("", "name=systemd") and "/session-" in path for _, controller, path in groups)


def _is_killed(user: str) -> bool:
    settings = _settings()
    if user in settings.get(_EXCLUDE, ["root"]):
        return False
    if settings.get(_ONLY):
        return user in settings[_ONLY]
    # Where no file gives the compiled default, only logind knows it.
    said = settings.get(_KILL) or _busctl("get-property {} {}".format(_LOGIND, _KILL)) or ["no"]
    return said[-1].lower() in ("1", "yes", "y", "true", "t", "on")


def _settings() -> Dict[str, List[str]]:
    """The words given to each setting, in order. The files are read since that is quicker than asking logind."""
    mains = [path for path in (folder + "/logind.conf" for folder in _FOLDERS) if os.path.exists(path)]
    drop_ins = {}
    for folder in reversed(_FOLDERS):
        with suppress(OSError):
            drop_ins.update({entry.name: entry.path for entry in os.scandir(folder + "/logind.conf.d")})
    # The file that comes with systemd shows the compiled default in a comment.
    lines = [line[1:] for path in mains for line in _lines(path) if line.startswith("#" + _KILL + "=")][-1:]
    for path in mains[:1] + [drop_ins[name] for name in sorted(drop_ins) if name.endswith(".conf")]:
        lines += _lines(path)
    settings: Dict[str, List[str]] = {}
    for line in lines:
        name, _, value = (part.strip() for part in line.partition("="))
        settings[name] = settings.get(name, []) + value.split() if value else []
    return settings


def _leave_login_scope() -> bool:
    request = "--user call {} StartTransientUnit ssa(sv)a(sa(sv)) rankwatch-{}.scope fail 1 PIDs au 1 {} 0"
    if _busctl(request.format(_MANAGER, os.urandom(6).hex(), os.getpid())):
        deadline = time.monotonic() + _WAIT_S
        while _is_in_login_scope() and time.monotonic() < deadline:  # The answer comes before the move.
            time.sleep(0.01)
    return not _is_in_login_scope()


def _busctl(arguments: str) -> List[str]:
    """The words of its answer; none if it fails."""
    import subprocess

    command, nothing = ["busctl", *arguments.split()], subprocess.DEVNULL
    try:
        return os.fsdecode(subprocess.check_output(command, stdin=nothing, stderr=nothing, timeout=_WAIT_S)).split()
    except (OSError, subprocess.SubprocessError):
        return []
