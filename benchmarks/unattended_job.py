"""The unattended drill's job: Hugging Face's Trainer on a tiny random GPT-2. It knows nothing of rankwatch.

It reads `plan.json` in its folder. Each fault there strikes once, and leaves its time in a file named `struck-STEP`.
"""

import glob
import json
import os
import signal
import time
from datetime import timedelta

os.environ["OMP_NUM_THREADS"] = "1"

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments, set_seed

with open("plan.json") as file:
    PLAN = json.load(file)
RANK = int(os.environ["RANK"])


class Trouble(TrainerCallback):
    due = 0.0

    def on_step_begin(self, args, state, control, **_):
        """A step takes as long as on a GPU that had real work."""
        time.sleep(max(0, self.due - time.monotonic()))
        self.due = time.monotonic() + PLAN["step_s"]
        step = state.global_step + 1
        kind, victim = PLAN["faults"].get(str(step), (None, None))
        if victim != RANK or os.path.exists(f"struck-{step}"):
            return
        with open(f"struck-{step}", "w") as file:
            file.write(str(time.time()))
        if kind == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        elif kind == "raised":
            raise OSError("cannot read the batch")
        elif kind == "deadlock":
            torch.distributed.barrier()
        elif kind == "lost host":
            time.sleep(3600)  # until the drill cuts the power


def newest_checkpoint():
    """What a script under torchrun has to do for itself."""
    whole = [os.path.dirname(path) for path in glob.glob("out/checkpoint-*/trainer_state.json")]
    return max(whole, key=lambda folder: int(folder.rpartition("-")[2]), default=None)


if PLAN["timeout_s"]:  # On CPUs, the Trainer does not pass on its ddp_timeout.
    torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=PLAN["timeout_s"]))
set_seed(0)
model = GPT2LMHeadModel(
    GPT2Config(vocab_size=64, bos_token_id=0, eos_token_id=0, n_positions=16, n_embd=16, n_layer=1, n_head=2)
)
tokens = torch.randint(64, (PLAN["steps"] * 8 + 8, 16))
arguments = TrainingArguments(
    "out",
    max_steps=PLAN["steps"],
    per_device_train_batch_size=4,
    learning_rate=1e-3,
    save_steps=PLAN["save_steps"],
    save_total_limit=3,
    logging_steps=10,
    use_cpu=True,
    ddp_backend="gloo",
    report_to=[],
)
rows = [{"input_ids": row, "labels": row} for row in tokens]
trainer = Trainer(model, arguments, train_dataset=rows, callbacks=[Trouble()])
trainer.train(resume_from_checkpoint=newest_checkpoint() if PLAN["resumes_itself"] else None)
trainer.save_model("final")
torch.distributed.barrier()
torch.distributed.destroy_process_group()
