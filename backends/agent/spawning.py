"""Starting a process. Importing subprocess and shutil would add a quarter to the cost of every launch."""

import os

from .light import Dict, List, Optional, signal, suppress


def which(program: str, path: Optional[str] = None) -> Optional[str]:
    """The file that would be run; by default on our own PATH."""
    folders = [""] if os.sep in program else (os.environ.get("PATH", os.defpath) if path is None else path).split(":")
    files = (os.path.join(folder, program) for folder in folders)
    return next((file for file in files if os.access(file, os.X_OK) and not os.path.isdir(file)), None)


def spawn(argv: List[str], env: Dict[str, str], log: str, cwd: Optional[str] = None, keep: Optional[int] = None) -> int:
    """Start `argv` in a session of its own, with no input and its output added to `log`. Returns its pid.

    `keep` is a descriptor that it inherits. Raises OSError if it cannot be started.
    """
    with open(os.devnull, "rb") as nothing, open(log, "ab") as output:
        read_end, write_end = os.pipe()  # An exec that succeeds closes this with nothing said.
        pid = os.fork()
        if not pid:
            try:
                _exec(argv, env, [nothing.fileno(), output.fileno(), output.fileno()], cwd, keep)
            except OSError as error:
                os.write(write_end, b"%d" % (error.errno or 0))
            finally:
                os._exit(127)
    os.close(write_end)
    with open(read_end, "rb") as said:
        failure = said.read()
    if failure:
        os.waitpid(pid, 0)
        raise OSError(int(failure), os.strerror(int(failure)), argv[0])
    return pid


def _exec(argv: List[str], env: Dict[str, str], streams: List[int], cwd: Optional[str], keep: Optional[int]) -> None:
    """Between fork and exec, other threads' locks may be held for ever: nothing here imports or takes one."""
    os.setsid()
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
    # Python ignores the first two, and a login may have ignored the others. That would pass through the exec.
    for name in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT):
        signal.signal(name, signal.SIG_DFL)
    if keep is not None:
        os.set_inheritable(keep, True)
    if cwd:
        os.chdir(cwd)
    os.execve(which(argv[0], env.get("PATH")) or argv[0], argv, env)


def exit_code(status: int) -> int:
    """Negative for a signal."""
    return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def keep_descriptors_from_children() -> None:
    """A set-up script or a login may have left some open, and a job must not hold them."""
    with suppress(OSError):
        for descriptor in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):
                os.set_inheritable(descriptor, descriptor <= 2)
