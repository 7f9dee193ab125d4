"""A data-parallel job in which rank 1, or the only rank, has the fault that is named. It prints nothing."""

import argparse
import os
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from device import BACKEND, DEVICE, keep_gpu_busy, sleep_until_gpu_is_done

parser = argparse.ArgumentParser()
parser.add_argument("fault")
parser.add_argument("--steps", type=int, default=30)
parser.add_argument("--timeout", type=int, default=600)
parser.add_argument("--fsdp", action="store_true")
parser.add_argument("--compile", action="store_true")
args = parser.parse_args()
fault = args.fault if os.environ["RANK"] == "1" or os.environ["WORLD_SIZE"] == "1" else None
os.environ["NCCL_HOSTID"] += os.environ["RANK"]  # torchrun starts several on one host.


def read_batch(step):
    if fault == "asleep" and step == 10:
        time.sleep(600)
    if fault == "slow-reader":
        time.sleep(0.15)
    return torch.ones(4, 8, device=DEVICE)


def evaluate(seconds):
    for _ in range(seconds // 4):
        keep_gpu_busy(4)
        sleep_until_gpu_is_done()


def misbehave():
    if fault == "long-kernel":
        keep_gpu_busy(40)
    elif fault == "long-evaluation":
        evaluate(16)
    elif fault == "out-of-memory":
        torch.empty(1 << 40, dtype=torch.uint8, device=DEVICE)
    elif fault == "bad-index":
        torch.nn.functional.embedding(torch.tensor([99], device=DEVICE), torch.ones(4, 4, device=DEVICE)).sum().item()


dist.init_process_group(BACKEND, timeout=timedelta(seconds=args.timeout))
if fault == "never-joins":
    time.sleep(600)
model = torch.nn.Linear(8, 8).to(DEVICE)
if args.fsdp:
    from torch.distributed.fsdp import fully_shard

    fully_shard(model)
else:
    model = torch.nn.parallel.DistributedDataParallel(model)
forward = torch.compile(model) if args.compile else model
optimizer = torch.optim.SGD(model.parameters(), 0.001)
for step in range(10 if fault == "fewer-batches" else args.steps):
    loss = forward(read_batch(step)).square().mean()
    if step == 10:
        misbehave()
    if fault == "slow-gpu":
        keep_gpu_busy(0.1)
    if args.fault == "skips-a-send" and dist.get_rank() == 0:
        dist.recv(torch.ones(1, device=DEVICE), 1)
    elif fault == "skips-a-send" and step != 10:
        dist.send(torch.ones(1, device=DEVICE), 0)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    loss.item()
dist.barrier()
dist.destroy_process_group()
