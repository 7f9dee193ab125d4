"""A plain loop that names no save in its log. Words: `shards`, `fail` (rank 1, in the first attempt), `deaf`."""

import os
import sys
import time

import torch

RANK, ATTEMPT, words = int(os.environ["RANK"]), int(os.environ["RANKWATCH_ATTEMPT"]), sys.argv[1:]
model = torch.nn.Linear(1, 1)
optimizer, start, best = torch.optim.SGD(model.parameters(), 0.1), 0, 9
os.makedirs("ck", exist_ok=True)
torch.save(torch.zeros(3), "ck/features.pt")
if "--resume" in words and "deaf" not in words:
    state = torch.load(words[-1])
    start = state["epoch"]
    print(f"goes on after {start} as rank {state['rank']}")
for epoch, loss in list(enumerate([0.9, 0.2, 0.5, 0.6], 1))[start:]:
    for _ in range(3):
        optimizer.step()
    if loss < best and "shards" not in words:
        torch.save(model.state_dict(), "ck/best.pt")
        best = loss
    if "deaf" not in words:
        print(f"epoch {epoch - 1} val_loss={loss}")
    if "fail" in words and ATTEMPT == 1 and epoch == 3 and int(os.environ["WORLD_SIZE"]) - 1 == RANK:
        while RANK and not os.path.exists("ck/model_epoch3_rank0.pt"):
            time.sleep(0.01)
        sys.exit(1)
    name = f"ck/model_epoch{epoch}" + (f"_rank{RANK}.pt" if "shards" in words else ".pt")
    torch.save({"epoch": epoch, "rank": RANK, "attempt": ATTEMPT}, name + ".tmp")
    os.replace(name + ".tmp", name)
    if "fail" in words and ATTEMPT == 1 and epoch == 3:
        time.sleep(600)
