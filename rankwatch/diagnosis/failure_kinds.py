"""The ways in which jobs fail: how each is worded, and what to do about it."""

import re
from typing import NamedTuple

from rankwatch.store.diagnosis import Whose


class Kind(NamedTuple):
    name: str
    title: str
    advice: str
    wording: str = ""  # a pattern, in lower case
    whose: Whose | None = None
    secondary: bool = False
    is_warning: bool = False  # It counts even on a line that calls itself a warning.


_LOOK_ELSEWHERE = (
    "This rank was waiting for another. Look for the rank that ended first, or that printed no such error."
)
_SAME_CALLS = "Every rank must make the same collective calls in the same order. Look for a branch on data or rank."
EXCEPTION = Kind("exception", "", "The traceback shows where it was raised.", whose=Whose.CODE)
NAN_LOSS = Kind(
    "nan_loss",
    "the loss became NaN",
    "Resume from a snapshot before this, with a lower learning rate or gradient clipping, and check the input data.",
    r"loss is (?:nan|inf)\b|(?:nan|non-finite) (?:in (?:local forward )?)?loss\b|diverged with loss|returned nan values"
    r"|loss scale already at minimum|minimum loss scale reached",
    Whose.CODE,
)
HOST_OOM = Kind(
    "host_oom",
    "the host ran out of memory",
    "Ask for more memory, or use fewer data loader workers or fewer ranks on a host.",
    r"oom[-_ ]kill|out of memory: kill|task \d+: out of memory|(?<![a-z])(?:array)?memoryerror|std::bad_alloc"
    r"|can(?:no|')t allocate memory|exceeded (?:job |step )?memory limit|term_memlimit",
    Whose.SETUP,
)
NCCL_TIMEOUT = Kind(
    "nccl_timeout",
    "an NCCL collective timed out",
    _LOOK_ELSEWHERE,
    r"collective operation timeout|nccl.{0,80}(?:timed out|timeout at)|last enqueued nccl work",
    secondary=True,
)
CANCELLED = Kind(
    "cancelled", "the job was cancelled", "sacct shows who cancelled it.", r"\*\*\* (?:job|step) .{0,80} cancelled at"
)
TIME_LIMIT = Kind(
    "time_limit",
    "the job reached its time limit",
    "Ask the scheduler for more time, and resume from the newest snapshot.",
    r"due to time limit|job killed: walltime|term_runlimit",
    Whose.SETUP,
)
GPU_FAULT = Kind(
    "gpu_fault",
    "a GPU has a hardware fault",
    "Leave this host out, and tell its administrator. It needs a reboot or a repair.",
    # The other Xid numbers, such as 13, 31 and 43, usually report a fault of the program's.
    r"uncorrectable (?:ecc|nvlink) error|fallen off the bus|gpu is lost|gpu requires reset|cudaerroreccuncorrectable"
    r"|unable to determine the device handle for gpu|\bsxid .{0,40}(?<!non-)fatal"
    r"|\bxid \([^)]*\): (?:48|6[124]|74|79|9[45]|119|120|140|143|149)\b",
    Whose.MACHINE,
    is_warning=True,
)
FABRIC_ERROR = Kind(
    "fabric_error",
    "the RDMA fabric lost a transfer",
    "Test the link between the two hosts with ib_write_bw. If it fails from the start on RoCE, set NCCL_IB_GID_INDEX.",
    r"got completion .{0,80}(?:error|status)[ =](?:1[23]\b|ibv_wc_\w*retry)|transport retry (?:counter|count) exceeded"
    r"|net/ofi request .{0,80}completed with error|ibv_modify_qp failed.{0,40}(?:timed out|unreachable)",
    Whose.NETWORK,
    is_warning=True,
)
LINK_DOWN = Kind(
    "link_down",
    "a network link went down",
    "Leave this host out, and have its cable and its switch port checked.",
    r"async (?:error |fatal )?event.{0,40}(?:port error|port_err|catastrophic)"
    r"|(?:mlx\d_core|kernel:).{0,80}link (?:is )?down",
    Whose.NETWORK,
    is_warning=True,
)
MISMATCH = Kind(
    "collective_mismatch",
    "the ranks made different collective calls",
    _SAME_CALLS,
    r"mismatch between collectives|op\.preamble\.length <= op\.nbytes|ddp expects same model across all ranks"
    r"|appears not to match (?:sizes|strides) of the same param|mismatched (?:allreduce|allgather|broadcast) tensor"
    r"|message truncated : receiv|expected to have finished reduction",
    Whose.CODE,
    is_warning=True,
)
MISSING_RANK = Kind("missing_rank", "it never joined a collective that the others wait in", _SAME_CALLS)
BUILD_LOCK = Kind(
    "build_lock",
    "the log ends where PyTorch takes the lock on an extension's build",
    "If no compiler is running, a killed job left the lock behind. Delete the file named `lock` under that folder.",
    whose=Whose.SETUP,
)
AT_BUILD_LOCK = BUILD_LOCK._replace(
    title="it was waiting for the lock on an extension's build",
    advice="If no compiler was running, a killed job left the lock behind. "
    "Delete the file named `lock` under ~/.cache/torch_extensions, or TORCH_EXTENSIONS_DIR.",
)
CUDA_ERROR = Kind(
    "cuda_error",
    "a CUDA call failed",
    "CUDA reports errors late. Run with --env CUDA_LAUNCH_BLOCKING=1 to see the call at fault.",
    r"cuda (?:runtime )?error[: ]|cudnn error|cu(?:blas|dnn)_status_(?!success)",
)
NCCL_ERROR = Kind(
    "nccl_error",
    "NCCL failed",
    "Run with --env NCCL_DEBUG=INFO, and check NCCL_SOCKET_IFNAME.",
    r"nccl error|nccl(?:system|internal|unhandledcuda)error|ncclinvalidusage",
)

# The first that matches wins, so the particular comes before the general.
KINDS = (
    Kind(
        "cuda_oom",
        "a GPU ran out of memory",
        "Use a smaller batch or shorter sequences, and see with `rankwatch stale` whether leftovers hold the GPU.",
        r"(?:cuda|hip|xpu|mps backend).{0,60}out of memory|cuda_?error_?(?:out_of_memory|memoryallocation)"
        r"|cu(?:blas|dnn)_status_alloc_failed|oom when allocating|resource_exhausted: out of memory",
        Whose.SETUP,
    ),
    Kind(
        "locked_memory",
        "RDMA could not lock memory",
        "Raise the limit with --setup 'ulimit -l unlimited', or with --ulimit memlock=-1 in Docker.",
        r"ibv_(?:reg_mr|create_[cq][qp])\w* failed",
        Whose.SETUP,
        is_warning=True,
    ),
    HOST_OOM,
    Kind(
        "shared_memory",
        "shared memory ran out",
        "Make /dev/shm larger (--shm-size in Docker), or use fewer data loader workers.",
        r"(?:insufficient|out of) shared memory|unable to (?:write to file </torch_|allocate shared memory)"
        r"|while creating shared memory segment",
        Whose.SETUP,
    ),
    Kind(
        "disk_full",
        "a disk is full",
        "Free some space or quota. The newest snapshot may be cut off; `rankwatch snapshots` checks it.",
        r"no space left on device|disk quota exceeded|pytorchstreamwriter failed writing",
        Whose.SETUP,
    ),
    Kind(
        "port_in_use",
        "a port is in use",
        "Choose another port, or find what holds it with `rankwatch stale`.",
        r"address already in use|eaddrinuse|\bbind failed",
        Whose.SETUP,
    ),
    TIME_LIMIT,
    Kind(
        "preempted",
        "the scheduler lost one of the job's nodes",
        "Submit it again without that node, and resume from the newest snapshot.",
        r"due to node failure",
        Whose.MACHINE,
    ),
    Kind(
        "preempted",
        "the scheduler took the job's nodes away",
        "Submit it again, and resume from the newest snapshot.",
        r"due to (?:preemption|job requeue)",
    ),
    CANCELLED,
    Kind(
        "missing_module",
        "a module or library is missing",
        "Install it on every host, or choose the environment with --conda or --setup.",
        r"(?:error|python[\d.]*): no module named|(?:importerror|oserror|loading shared libraries): .{0,200}"
        r"(?:cannot open shared object|undefined symbol)",
        Whose.SETUP,
    ),
    Kind(
        "disk_race",
        "another rank probably changed the same path at the same time",
        "Let one rank create, rename or delete a shared path, with a barrier after it. Give each rank its own cache.",
        r"filenotfounderror: .{0,300}' -> '|fileexistserror: |error: \[errno \d+\] (?:directory not empty|stale file)"
        r"|filenotfounderror: .{0,300}(?:\.triton/|torchinductor_|\.incomplete')",
        Whose.CODE,
    ),
    Kind(
        "missing_file",
        "a file or program is missing",
        "Check the path on that host, and the working folder (--cwd).",
        r"filenotfounderror: |can't open file .{0,300}no such file",
        Whose.SETUP,
    ),
    Kind(
        "no_permission",
        "a path may not be used",
        "Check the path's owner and mode on that host.",
        r"permissionerror: |oserror: .{0,20}read-only file system",
        Whose.SETUP,
    ),
    Kind(
        "disk_error",
        "a disk did not answer",
        "See dmesg on that host, and whether its network disks are mounted.",
        r"oserror: \[errno \d+\] (?:input/output error|transport endpoint)",
    ),
    Kind(
        "open_files",
        "too many files are open",
        "Raise the limit with --setup 'ulimit -n 65536'.",
        r"too many open files|received 0 items of ancdata",
        Whose.SETUP,
    ),
    NAN_LOSS,
    GPU_FAULT,
    FABRIC_ERROR,
    LINK_DOWN,
    MISMATCH,
    Kind(
        "nccl_timeout",
        "a CUDA call of its own never returned",
        "NCCL's watchdog hung on this rank's GPU or on its GIL. See dmesg on its host.",
        r"watchdog got stuck",
        secondary=True,
    ),
    NCCL_TIMEOUT,
    Kind(
        "cuda_error",
        "a CUDA kernel read or wrote out of bounds",
        "Look for an index or a label that is too large. --env CUDA_LAUNCH_BLOCKING=1 shows the call at fault.",
        r"illegal memory access|device-side assert triggered|cuda error: misaligned address",
        Whose.CODE,
    ),
    Kind(
        "cuda_error",
        "CUDA cannot use this GPU",
        "Check the driver, the framework's CUDA build, and that each rank has a GPU of its own.",
        r"no cuda gpus are available|driver version is insufficient|nvidia driver on your system is too old"
        r"|no kernel image is available|invalid device ordinal|duplicate gpu detected|driver/library version mismatch",
        Whose.SETUP,
    ),
    CUDA_ERROR,
    Kind(
        "bad_address",
        "a rank gave an address that its peers cannot reach",
        "Name the hosts' common interface in NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME, and check MASTER_ADDR.",
        r"(?:connectfullmesh|gloo).{0,300}(?:refused|timed out).{0,200}\b127\.\d|gloo.{0,200}\[127\.[\d.]+\]:\d+: "
        r"connection refused|unable to find (?:address|interface) for|no socket interface found"
        r"|nccl warn.{0,80}connect.{0,80}(?:no route to host|unreachable|timed out|connection abort)"
        r"|(?:gloo|nccl|dist\w+error).{0,300}(?:no route to host|network is unreachable|name or service not known)"
        r"|socket(?:start|poll)connect.{0,80}(?:no route to host|unreachable|timed out|connection abort)"
        # A peer that has died refuses too, so only loopback and Docker's bridge count.
        r"|connect to (?:127\.[\d.]+|172\.17\.0\.1)<\d+> (?:failed : |returned )connection refused(?!, retrying)",
        Whose.SETUP,
        is_warning=True,
    ),
    Kind(
        "version_mismatch",
        "the hosts have different versions of NCCL",
        "Use the same environment on every host.",
        r"mismatched nccl version",
        Whose.SETUP,
        is_warning=True,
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
        "the ranks did not all meet at the start",
        "Check that every host was started, with the same world size, and can reach MASTER_ADDR and MASTER_PORT. "
        "With several interfaces, name the common one in GLOO_SOCKET_IFNAME and NCCL_SOCKET_IFNAME.",
        r"waiting for clients|rendezvoustimeouterror|timed out initializing process group"
        r"|socket has timed out.{0,80}(?:connect|validate)|client socket has failed to connect to any"
        r"|connectfullmesh failed",
        Whose.SETUP,
        secondary=True,
    ),
    Kind(
        "peer_timeout",
        "it gave up waiting for another rank",
        _LOOK_ELSEWHERE,
        r"timed out waiting \d+ms for|socket (?:has timed out|timeout)|diststoreerror|monitoredbarrier",
        secondary=True,
    ),
    NCCL_ERROR,
    Kind("interrupted", "it was interrupted", "Somebody pressed Ctrl-C, or sent SIGINT.", r"^keyboardinterrupt"),
    Kind(
        "fatal_error",
        "native code gave up",
        "The message names the check that failed.",
        r"check failed: |^\s*what\(\): |^f\d{4} \d\d:\d\d|fatal python error: (?!segm|abort|bus|illegal|floating)",
    ),
)


def kind_of(message: str, is_warning: bool = False) -> Kind | None:
    lowered = message.lower()
    possible = (kind for kind in KINDS if kind.is_warning or not is_warning)
    return next((kind for kind in possible if re.search(kind.wording, lowered)), None)
