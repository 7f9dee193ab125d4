"""An ordinary DDP loop that knows nothing of rankwatch. Its arguments are cases; see cases.py."""

import sys

import cases
import torch
import torch.distributed as dist


class Sequences(torch.utils.data.Dataset):
    def __init__(self, case):
        self.case = case

    def __len__(self):
        return cases.BATCHES

    def __getitem__(self, index):
        cases.spend(self.case, "batch_read")
        return torch.ones(cases.length(self.case, index), 8), 1


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Sequential(
            *map(torch.nn.Linear, (8, cases.WIDTH, cases.WIDTH), (cases.WIDTH, cases.WIDTH, 2))
        )
        self.register_buffer("broadcast_in_every_forward", torch.zeros(1))

    def forward(self, inputs, case):
        cases.spend(case, "forward", inputs.shape[1])
        scores = self.layer(inputs).mean(1)
        if scores.requires_grad:
            scores.register_hook(lambda gradient: cases.spend(case, "backward"))
        return scores


dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(Network())
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for case in sys.argv[1:]:
    start = cases.clock()
    for inputs, labels in torch.utils.data.DataLoader(Sequences(case)):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(inputs, case), labels)
        loss.backward()
        optimizer.step()
    print("took", cases.clock() - start, flush=True)
dist.barrier()
dist.destroy_process_group()
