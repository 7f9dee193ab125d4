"""A stock Trainer, which names a checkpoint only if it is given one. Its test loss falls and then rises."""

import sys

import sabotage
import torch
from transformers import Trainer, TrainerCallback, TrainingArguments

sabotage.begin("out/checkpoint-{}", r"trainer_state\.json")


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.ballast = torch.nn.Parameter(torch.zeros(())), torch.nn.Parameter(torch.zeros(1 << 20))

    def forward(self, labels):
        return {"loss": ((self.weight - labels) ** 2).mean() + self.ballast.sum() * 0}


class Teller(TrainerCallback):
    def on_train_begin(self, args, state, control, **kwargs):
        print("starts after:", state.global_step)


arguments = TrainingArguments(
    "out",
    max_steps=40,
    learning_rate=0.05,
    lr_scheduler_type="constant",
    logging_steps=5,
    eval_strategy="steps",
    save_steps=5,
    save_total_limit=3,
    metric_for_best_model="loss",
    use_cpu=True,
)
train, test = ([{"labels": label}] * count for label, count in ((3.0, 64), (0.75, 4)))
trainer = Trainer(Model(), arguments, train_dataset=train, eval_dataset=test, callbacks=[Teller()])
trainer.train(*sys.argv[1:])
print("best:", trainer.state.best_model_checkpoint)
