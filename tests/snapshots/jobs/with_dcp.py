"""Saves with torch.distributed.checkpoint, and logs no save. Each rank has a state of its own."""

import sys

import sabotage
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp

sabotage.begin("ck/step_{}", r"/\.metadata")
dist.init_process_group("gloo")
own = f"rank{dist.get_rank()}"
state = {"step": torch.tensor(0), own: torch.zeros(1 << 20)}
if sys.argv[1:]:
    dcp.load(state, checkpoint_id=sys.argv[1])
    assert state[own].eq(state["step"] * (dist.get_rank() + 1)).all()
print("starts after:", int(state["step"]))
for step in range(int(state["step"]) + 1, 41):
    state["step"] += 1
    state[own] += dist.get_rank() + 1
    if step % 5 == 0:
        print(f"step {step} loss=1 val_loss={abs(step - 15) + 1}")
        dcp.save(state, checkpoint_id=f"ck/step_{step}")
print("best: ck/step_15")
