"""The ways in which jobs fail: how each is worded, and what to do about it."""

import re
from typing import NamedTuple


class Kind(NamedTuple):
    name: str
    title: str
    advice: str
    wording: str = ""  # a pattern, in lower case
    secondary: bool = False


_LOOK_ELSEWHERE = (
    "This rank was waiting for another. Look for the rank that ended first, or that printed no such error."
)

EXCEPTION = Kind("exception", "", "The traceback shows where it was raised.")
NAN_LOSS = Kind(
    "nan_loss",
    "the loss became NaN",
    "Resume from a snapshot before this, with a lower learning rate or gradient clipping, and check the input data.",
    r"loss is (?:nan|inf)\b|(?:nan|non-finite) (?:in (?:local forward )?)?loss\b|diverged with loss|returned nan values"
    r"|loss scale already at minimum|minimum loss scale reached",
)
HOST_OOM = Kind(
    "host_oom",
    "the host ran out of memory",
    "Ask for more memory, or use fewer data loader workers or fewer ranks on a host.",
    r"oom[-_ ]kill|out of memory: kill|task \d+: out of memory|(?<![a-z])(?:array)?memoryerror|std::bad_alloc"
    r"|can(?:no|')t allocate memory|exceeded (?:job |step )?memory limit|term_memlimit",
)
NCCL_TIMEOUT = Kind(
    "nccl_timeout",
    "an NCCL collective timed out",
    _LOOK_ELSEWHERE,
    r"collective operation timeout|nccl.{0,80}(?:timed out|timeout at|watchdog got stuck)",
    secondary=True,
)
CANCELLED = Kind(
    "cancelled", "the job was cancelled", "sacct shows who cancelled it.", r"\*\*\* (?:job|step) .{0,80} cancelled at"
)

# The first that matches wins, so the particular comes before the general.
KINDS = (
    Kind(
        "cuda_oom",
        "a GPU ran out of memory",
        "Use a smaller batch or shorter sequences, and see with `rankwatch stale` whether leftovers hold the GPU.",
        r"(?:cuda|hip|xpu|mps backend).{0,60}out of memory|cuda_?error_?(?:out_of_memory|memoryallocation)"
        r"|cu(?:blas|dnn)_status_alloc_failed|oom when allocating|resource_exhausted: out of memory",
    ),
    HOST_OOM,
    Kind(
        "shared_memory",
        "shared memory ran out",
        "Make /dev/shm larger (--shm-size in Docker), or use fewer data loader workers.",
        r"(?:insufficient|out of) shared memory|unable to (?:write to file </torch_|allocate shared memory)",
    ),
    Kind(
        "disk_full",
        "a disk is full",
        "Free some space or quota. The newest snapshot may be cut off; `rankwatch snapshots` checks it.",
        r"no space left on device|disk quota exceeded|pytorchstreamwriter failed writing",
    ),
    Kind(
        "port_in_use",
        "a port is in use",
        "Choose another port, or find what holds it with `rankwatch stale`.",
        r"address already in use|eaddrinuse|\bbind failed",
    ),
    Kind(
        "time_limit",
        "the job reached its time limit",
        "Ask the scheduler for more time, and resume from the newest snapshot.",
        r"due to time limit|job killed: walltime|term_runlimit",
    ),
    Kind(
        "preempted",
        "the scheduler took the job's nodes away",
        "Submit it again, and resume from the newest snapshot.",
        r"due to (?:preemption|node failure|job requeue)",
    ),
    CANCELLED,
    Kind(
        "missing_module",
        "a module or library is missing",
        "Install it on every host, or choose the environment with --conda or --setup.",
        r"(?:error|python[\d.]*): no module named|(?:importerror|oserror|loading shared libraries): .{0,200}"
        r"(?:cannot open shared object|undefined symbol)",
    ),
    Kind(
        "missing_file",
        "a file or program is missing",
        "Check the path on that host, and the working folder (--cwd).",
        r"filenotfounderror: |can't open file .{0,300}no such file",
    ),
    Kind(
        "open_files",
        "too many files are open",
        "Raise the limit with --setup 'ulimit -n 65536'.",
        r"too many open files|received 0 items of ancdata",
    ),
    NAN_LOSS,
    NCCL_TIMEOUT,
    Kind(
        "gpu_fault",
        "a GPU has a hardware fault",
        "Leave this host out, and tell its administrator.",
        r"uncorrectable (?:ecc|nvlink) error|fallen off the bus|gpu is lost",
    ),
    Kind(
        "cuda_error",
        "a CUDA call failed",
        "CUDA reports errors late. Run with --env CUDA_LAUNCH_BLOCKING=1 to see the call at fault.",
        r"cuda (?:runtime )?error[: ]|cudnn error|cu(?:blas|dnn)_status_(?!success)|no cuda gpus are available",
    ),
    Kind(
        "peer_lost",
        "it lost its connection to another rank",
        _LOOK_ELSEWHERE,
        r"connection closed by (?:remote )?peer|(?:gloo|nccl|c10d|tcpstore|dist\w+error|runtimeerror).{0,300}"
        r"(?:connection reset|broken pipe|connection was likely closed|socket closed)|ncclremoteerror"
        r"|remote process exit|nccl communicator was aborted|horovod has been shut down"
        r"|rendezvous(?:connection|closed)",
        secondary=True,
    ),
    Kind(
        "peer_timeout",
        "it gave up waiting for another rank",
        _LOOK_ELSEWHERE,
        r"timed out waiting \d+ms for|socket (?:has timed out|timeout)|waiting for clients|rendezvoustimeouterror"
        r"|timed out initializing process group|diststoreerror|monitoredbarrier",
        secondary=True,
    ),
    Kind(
        "nccl_error",
        "NCCL failed",
        "Run with --env NCCL_DEBUG=INFO, and check NCCL_SOCKET_IFNAME.",
        r"nccl error|nccl(?:system|internal|unhandledcuda)error|ncclinvalidusage",
    ),
    Kind("interrupted", "it was interrupted", "Somebody pressed Ctrl-C, or sent SIGINT.", r"^keyboardinterrupt"),
    Kind(
        "fatal_error",
        "native code gave up",
        "The message names the check that failed.",
        r"check failed: |^\s*what\(\): |^f\d{4} \d\d:\d\d|fatal python error: (?!segm|abort|bus|illegal|floating)",
    ),
)
_PATTERNS = [(re.compile(kind.wording), kind) for kind in KINDS]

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


def kind_of(message: str) -> Kind | None:
    lowered = message.lower()
    return next((kind for pattern, kind in _PATTERNS if pattern.search(lowered)), None)


def kind_of_exit(code: int) -> Kind:
    """What an exit code alone tells. It is negative for a signal; a shell reports one as 128 and its number."""
    number = -code if code < 0 else code - 128
    if code < 0 or number in SIGNALS:
        name, _, advice = SIGNALS.get(number, (f"signal {number}", "", _FROM_OUTSIDE))
        return Kind("signal", f"killed by {name}" + (f" (exit code {code})" if code > 0 else ""), advice)
    advice = "A program was not found. Check PATH, or use --setup." if code == 127 else "Its last lines may say why."
    return Kind("exit", f"exited with code {code}", advice)
