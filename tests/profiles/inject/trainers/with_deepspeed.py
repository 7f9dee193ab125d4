"""Six updates under ZeRO, with two groups of parameters, after as many as the argument says."""

import sys

import deepspeed
import torch

deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # It would be compiled first, for minutes.
torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
model = torch.nn.Linear(4, 2)
optimizer = torch.optim.SGD([{"params": [model.weight], "weight_decay": 0.1}, {"params": [model.bias]}], 0.1)
config = {
    "train_micro_batch_size_per_gpu": 1,
    "gradient_accumulation_steps": 2,
    "zero_optimization": {"stage": 1},
    "zero_allow_untested_optimizer": True,
}
engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)
engine.global_steps = int(sys.argv[1])  # as load_checkpoint sets it
for batch in torch.randn(12, 1, 4):
    engine.backward(engine(batch).square().mean())
    engine.step()
