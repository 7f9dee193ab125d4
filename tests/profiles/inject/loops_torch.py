"""One process with what real loops have: workers, accumulation, clipping, mixed precision, evaluation and a pickle."""

import pickle
import time

# Evaluation takes hours by the clock that the hooks read, and no time to run.
real_clock, skipped = time.perf_counter, []
time.perf_counter = lambda: real_clock() + sum(skipped)

import torch  # noqa: E402

torch.manual_seed(0)
data = torch.utils.data.TensorDataset(torch.randn(16, 5), torch.randn(16, 1))
network = torch.nn.Sequential(torch.nn.Linear(5, 4), torch.nn.Dropout(), torch.nn.Linear(4, 1))
optimizer = torch.optim.AdamW(network.parameters())
schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1)
loader = torch.utils.data.DataLoader(data, batch_size=2, shuffle=True, num_workers=1)
for _ in range(2):
    for index, (inputs, targets) in enumerate(loader):
        with torch.autocast("cpu"):
            loss = torch.nn.functional.mse_loss(network(inputs), targets)
        loss.backward()
        if index % 2:
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimizer.step()
            optimizer.zero_grad()
    schedule.step()
    with torch.no_grad():
        for inputs, _ in torch.utils.data.DataLoader(data, batch_size=8):
            skipped.append(3600)
            network(inputs)
    pickle.dumps((network, optimizer.state_dict(), loader))
print(network[0].weight.tolist())
