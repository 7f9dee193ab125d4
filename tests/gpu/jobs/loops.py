"""One process trains in the way that is named, and prints a digest of its weights."""

import hashlib
import sys

import torch
from device import DEVICE, ON_GPU, capture, keep_gpu_busy

way, steps = sys.argv[1], int(sys.argv[2])
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1)).to(DEVICE)
batch = torch.randn(32, 64, device=DEVICE)
optimizer = torch.optim.AdamW(model.parameters(), fused=True, capturable=way == "graph")
scaler = torch.amp.GradScaler(DEVICE.type, init_scale=256, enabled=way == "scaled")
forward = torch.compile(model, mode="reduce-overhead", fullgraph=True) if way == "compiled" else model


def step():
    optimizer.zero_grad()
    with torch.autocast(DEVICE.type, enabled=way == "scaled"):
        loss = forward(batch).square().mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    return loss.detach()


if way == "graph":
    graph = capture(step, warm_ups=3)
    for _ in range(steps - 3):
        graph.replay()
else:
    for _ in range(steps - 5):
        step()
    keep_gpu_busy(2)
    for _ in range(5):
        step()
    print("ran ahead of the GPU:", ON_GPU and not torch.cuda.current_stream().query())
torch.save(model.state_dict(), f"step-{steps}.pt")
print("weights", hashlib.sha256(b"".join(p.detach().cpu().numpy().tobytes() for p in model.parameters())).hexdigest())
