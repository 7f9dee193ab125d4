"""What an exit code or a signal says of a failure."""

from rankwatch.diagnosis.failure_kinds import Kind
from rankwatch.store.diagnosis import Whose

_CRASH = "Native code crashed. Run with --env PYTHONFAULTHANDLER=1 to see from where it was called."
_FROM_OUTSIDE = "A person, a scheduler or a launcher sent it."
# By Linux's numbers, whatever system reads the log: the name, the shell's words for it, and the advice.
SIGNALS = {
    1: ("SIGHUP", "Hangup", "Its terminal closed. Start it with rankwatch run, or under nohup."),
    2: ("SIGINT", "Interrupt", _FROM_OUTSIDE),
    3: ("SIGQUIT", "Quit", _FROM_OUTSIDE),
    4: ("SIGILL", "Illegal instruction", "A library was built for a newer processor than this host has."),
    6: ("SIGABRT", "Aborted", "Native code gave up. Its last lines usually say why."),
    7: ("SIGBUS", "Bus error", "/dev/shm may be full, or a mapped file was cut short."),
    8: ("SIGFPE", "Floating point exception", _CRASH),
    9: ("SIGKILL", "Killed", "If nobody killed it, the host probably ran out of memory: see dmesg there."),
    10: ("SIGUSR1", "User defined signal 1", _FROM_OUTSIDE),
    11: ("SIGSEGV", "Segmentation fault", _CRASH),
    12: ("SIGUSR2", "User defined signal 2", _FROM_OUTSIDE),
    13: ("SIGPIPE", "Broken pipe", "Whatever read its output has ended."),
    15: ("SIGTERM", "Terminated", _FROM_OUTSIDE),
    24: ("SIGXCPU", "CPU time limit exceeded", "Raise `ulimit -t`, or use a compute node."),
    25: ("SIGXFSZ", "File size limit exceeded", "Raise `ulimit -f`."),
}


def kind_of_exit(code: int) -> Kind:
    """What an exit code alone tells. It is negative for a signal; a shell reports one as 128 and its number."""
    number = -code if code < 0 else code - 128
    if code < 0 or number in SIGNALS:
        name, _, advice = SIGNALS.get(number, (f"signal {number}", "", _FROM_OUTSIDE))
        return Kind("signal", f"killed by {name}" + (f" (exit code {code})" if code > 0 else ""), advice)
    if code == 127:
        advice = "A program was not found. Check PATH, or use --setup."
        return Kind("exit", "exited with code 127", advice, whose=Whose.SETUP)
    return Kind("exit", f"exited with code {code}", "Its last lines may say why.")
