"""What a log shows to be wrong with a job that still runs."""

import re

from rankwatch.hosts.ranges import fold

_NCCL_LINE = re.compile(r"([\w.-]{1,253}):\d+:\d+ \[\d+\] NCCL INFO (.*)")
_NO_RDMA = ("NET/IB : No device found", "Failed to open libibverbs")


def warnings_in(text: str) -> list[str]:
    """`text` is the start of a job's logs. NCCL says which network it uses only under NCCL_DEBUG=INFO."""
    said = {found.groups() for line in text.splitlines() if "NCCL INFO" in line and (found := _NCCL_LINE.search(line))}
    without_rdma = {host for host, words in said if words.startswith(_NO_RDMA)}
    on_sockets = sorted(without_rdma & {host for host, words in said if words.startswith("Using network Socket")})
    # Within one host, NCCL needs no network.
    spans_hosts = len({host for host, _ in said}) > 1 or any("via NET/Socket" in words for _, words in said)
    if not (on_sockets and spans_hosts):
        return []
    return [
        f"NCCL found no InfiniBand device on {fold(on_sockets)} and fell back to TCP sockets, which are much slower. "
        "If the hosts have RDMA, this is a fault of the setup: check ibv_devinfo there, NCCL_IB_HCA, and that a "
        "container has /dev/infiniband."
    ]
