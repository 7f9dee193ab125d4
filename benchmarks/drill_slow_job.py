"""An ordinary DDP job that the drill slows down while it runs, by writing `KIND RANK` to the file `fault`.

A step computes a little for real, and sleeps in place of the GPU's part, so that four ranks fit on two cores.
With an argument, it forks that many ranks itself. Rank 0 prints the time of each step.
"""

import gc
import os
import sys
import time
from pathlib import Path

import torch
from torch import distributed, nn

CPUS = sorted(os.sched_getaffinity(0))
DEVICE_S = float(os.environ.get("DEVICE_S", "0.05"))
LENGTH = int(os.environ.get("LENGTH", "48"))
EVALUATE_EVERY = int(os.environ.get("EVALUATE_EVERY", "0"))
fault = ""


def decode(index):
    if fault == "loader":
        time.sleep(0.012)
    return torch.randn(LENGTH * (2 if fault == "inputs" else 1), 256)


class Texts(torch.utils.data.Dataset):
    def __len__(self):
        return 4000

    def __getitem__(self, index):
        return decode(index)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 1))

    def forward(self, batch):
        time.sleep(DEVICE_S * batch.shape[1] / LENGTH)
        return self.layers(batch).square().mean()


def log_histograms():
    until = time.thread_time() + 0.04
    while time.thread_time() < until:
        sorted(range(1000), key=str)


def evaluate(network):
    with torch.no_grad():
        for _ in range(20):
            network(torch.randn(4, LENGTH, 256))


def read_fault(rank):
    """With `pin`, the chosen rank has the last CPU, where the drill starts its rivals."""
    kind, _, victim = Path("fault").read_text().partition(" ") if os.path.exists("fault") else ("", "", "")
    is_victim = victim == str(rank)
    os.sched_setaffinity(0, CPUS if kind != "pin" else CPUS[-1:] if is_victim else CPUS[:-1])
    return kind if is_victim else ""


def train(rank=None, world_size=None):
    global fault
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", **({} if rank is None else {"rank": rank, "world_size": world_size}))
    rank, network, step = distributed.get_rank(), Network(), 0
    parallel = nn.parallel.DistributedDataParallel(network)
    optimizer = torch.optim.SGD(network.parameters(), 0.01)
    while True:
        for batch in torch.utils.data.DataLoader(Texts(), 4):
            optimizer.zero_grad()
            parallel(batch).backward()
            optimizer.step()
            step += 1
            if fault == "code":
                log_histograms()
            if fault == "gc":
                gc.collect()
            if EVALUATE_EVERY and step % EVALUATE_EVERY == 0 and rank == 0:
                evaluate(network)
                torch.save(network.state_dict(), f"{os.getpid()}.pt")
            if rank == 0:
                print(f"step {step} ended {time.time():.4f}")
            fault = read_fault(rank)


if __name__ == "__main__":
    if sys.argv[1:]:
        torch.optim.SGD([torch.zeros(1)])  # Its imports are slow, and the forks need not repeat them.
        count = int(sys.argv[1])
        torch.multiprocessing.start_processes(train, (count,), count, start_method="fork")
    else:
        train()
