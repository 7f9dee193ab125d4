"""Times an all-reduce between two hosts, for `hosts test`. Arguments: RANK OWN_ADDRESS FIRST_ADDRESS PORT.

It prints `all-reduce BACKEND BYTES_A_SECOND`.
"""

import contextlib
import datetime
import fcntl
import os
import signal
import socket
import struct
import sys
import time

_SIOCGIFADDR = 0x8915
_MEGABYTES = {"gloo": 16, "nccl": 256}
_TIMEOUT = datetime.timedelta(seconds=60)
_LONGEST_S = 150


def choose_interface(address: str) -> None:
    """Gloo would go by the host's name, which often resolves to loopback or to another network."""
    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):
                reply = fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("256s", name.encode()))
                if socket.inet_ntoa(reply[20:24]) == address:
                    os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
                    os.environ.setdefault("NCCL_SOCKET_IFNAME", name)


def main() -> None:
    signal.alarm(_LONGEST_S)  # It ends by itself, even if rankwatch has gone.
    rank, own_address, first_address, port = int(sys.argv[1]), sys.argv[2], sys.argv[3], int(sys.argv[4])
    choose_interface(own_address)
    import torch
    import torch.distributed as dist

    store = dist.TCPStore(first_address, port, 2, rank == 0, _TIMEOUT)
    store.set("gpu {}".format(rank), str(torch.cuda.is_available() and dist.is_nccl_available()))
    on_gpus = store.get("gpu 0") == store.get("gpu 1") == b"True"
    backend = "nccl" if on_gpus else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=2, timeout=_TIMEOUT)
    size = _MEGABYTES[backend] << 20
    tensor = torch.zeros(size // 4, device="cuda" if on_gpus else "cpu")
    times = []
    for _ in range(4):
        began = time.perf_counter()
        dist.all_reduce(tensor)
        tensor[0].item()  # This waits for the GPU.
        times.append(time.perf_counter() - began)
    dist.destroy_process_group()
    print("\nall-reduce", backend, size / min(times[1:]))


if __name__ == "__main__":
    main()
