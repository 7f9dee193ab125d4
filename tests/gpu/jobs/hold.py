"""Holds 2 GiB of the GPU and keeps it busy, for at most two minutes."""

import torch
from device import DEVICE, keep_gpu_busy

held = torch.empty(2 << 30, dtype=torch.uint8, device=DEVICE)
for step in range(1, 1200):
    keep_gpu_busy(0.1)
    held[0].item()
    print(f"step {step} loss=0.5", flush=True)
