"""The job in the picture of a stall. Its data is split unevenly, so rank 1 runs out of batches first."""

import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(rank)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(32, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.02)

for step, inputs in enumerate(torch.randn(40 if rank == 1 else 50, 64, 32), 1):
    began = time.perf_counter()
    time.sleep(0.5)  # as if reading the batch
    loss = (model(inputs) - inputs.sum(1, keepdim=True) / 4).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} loss={loss.item():.4f} {len(inputs) / (time.perf_counter() - began):.1f} samples/s")

dist.barrier()
