"""A step with its all-reduce in a CUDA graph. The capture is so slow that rankwatch looks at the ranks meanwhile."""

import time

import torch
import torch.distributed as dist
from device import capture

dist.init_process_group("nccl")
model, batch = torch.nn.Linear(8, 8, bias=False).cuda(), torch.ones(4, 8, device="cuda")
optimizer = torch.optim.SGD(model.parameters(), 0.001)


def step():
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    dist.all_reduce(model.weight.grad)
    optimizer.step()


graph = capture(step, warm_ups=5, pause_s=5)
for _ in range(75):
    graph.replay()
    torch.cuda.synchronize()
    time.sleep(0.2)
del graph  # NCCL waits for it to go.
dist.destroy_process_group()
