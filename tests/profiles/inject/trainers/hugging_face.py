"""A stock Trainer job on a tiny random model. Arguments: a JSON object of TrainingArguments, and a checkpoint."""

import json
import os
import sys
import time

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments, set_seed

set_seed(0)
model = GPT2LMHeadModel(GPT2Config(vocab_size=32, n_positions=8, n_embd=8, n_layer=1, n_head=1))
model.register_forward_hook(lambda *_: time.sleep(float(os.environ.get("PAUSE_S", "0"))))
data = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(32, (64, 8))]
given = {"output_dir": "out", "use_cpu": True, "per_device_train_batch_size": 4, **json.loads(sys.argv[1])}
trainer = Trainer(model, TrainingArguments(**given), train_dataset=data, eval_dataset=data[:8])
trainer.train(resume_from_checkpoint=sys.argv[2] if sys.argv[2:] else None)
torch.save(model.state_dict(), "weights.pt")
