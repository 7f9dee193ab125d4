"""Train a small classifier with DistributedDataParallel. Nothing here knows of rankwatch."""

import argparse
import os
import time

import torch
from torch import distributed, nn

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=300)
parser.add_argument("--resume")
args = parser.parse_args()
torch.set_num_threads(1)
distributed.init_process_group("gloo")
torch.manual_seed(distributed.get_rank())


def loss_on(model, points):
    return nn.functional.cross_entropy(model(points), points[:, :4].argmax(dim=1))


net, done = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 4)), 0
if args.resume:
    saved = torch.load(args.resume)
    net.load_state_dict(saved["net"])
    done = saved["step"]
parallel = nn.parallel.DistributedDataParallel(net)
optimizer, test_points = torch.optim.SGD(net.parameters(), lr=0.2), torch.randn(1024, 8)
os.makedirs("snapshots", exist_ok=True)
since = time.monotonic()
for step in range(done + 1, args.steps + 1):
    optimizer.zero_grad()
    loss = loss_on(parallel, torch.randn(64, 8))
    loss.backward()
    optimizer.step()
    if step % 10 == 0:
        print(f"step {step} loss={loss.item():.4f} speed={640 / (time.monotonic() - since):.0f} samples/s")
        since = time.monotonic()
    if step % 50 == 0 and distributed.get_rank() == 0:
        print(f"step {step} test_loss={loss_on(net, test_points).item():.4f}")
        torch.save({"net": net.state_dict(), "step": step}, f"snapshots/step-{step}.pt")
        print(f"saved checkpoint to snapshots/step-{step}.pt")
distributed.destroy_process_group()
