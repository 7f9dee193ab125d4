"""Stock Hugging Face and Lightning jobs on two hosts, under the default profile."""

import importlib.util
import os
import subprocess
import sys

import pytest

from tests.execution.launch.helpers import has_printed, logs
from tests.lab import until

pytestmark = pytest.mark.slow

_TRAINER = """
import sys, torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments, set_seed
set_seed(0)
config = GPT2Config(vocab_size=64, n_positions=16, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)
model = GPT2LMHeadModel(config)
data = [{"input_ids": row, "labels": row} for row in torch.randint(64, (256, 16))]
arguments = TrainingArguments(sys.argv[1], max_steps=200, use_cpu=True)
trainer = Trainer(model, arguments, train_dataset=data)
trainer.train()
trainer.save_model()
print("workers:", arguments.world_size)
"""
_LIGHTNING = """
import os, time, torch, lightning

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)
    def validation_step(self, batch):
        pass
    def training_step(self, batch, index):
        if index == 3:
            weights = self.layer.weight.tolist()
            print("workers:", self.trainer.world_size, "weights:", weights, "end")
            if self.global_rank == 1:
                read_the_next_batch()
        return self.layer(batch).square().mean()

def read_the_next_batch():
    time.sleep(600)

model, batches = Model(), torch.utils.data.DataLoader(torch.randn(64, 4))
trainer = lightning.Trainer(accelerator="cpu", strategy="ddp", devices=1, num_nodes=2, max_epochs=1)
trainer.validate(model, batches)
trainer.fit(model, batches)
"""
# What a process inherits from a step of one task, as under --transport srun.
_SLURM_STEP = "SLURM_JOB_ID=7 SLURM_JOB_NAME=train SLURM_NTASKS=1 SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NODEID=0"


def needs(*packages):
    missing = [name for name in packages if not importlib.util.find_spec(name)]
    return pytest.mark.skipif(bool(missing), reason=f"no {' or '.join(missing)}")


@needs("torch", "transformers", "accelerate")
def test_a_trainer_that_is_asked_why_throughout_ends_with_torchruns_weights(rankwatch, tmp_path):
    (tmp_path / "train.py").write_text(_TRAINER)
    # Sums depend on the number of threads, which torchrun limits because its two ranks share a host.
    variables = {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    command = [*torchrun, "--local-addr=127.0.0.1", "--nproc-per-node=2", "train.py", "theirs"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | variables, check=True, timeout=300)

    options = [f"--env={name}={value}" for name, value in variables.items()]
    rankwatch("run", "-H", "n1,n2", "-d", *options, "--", "python3", "train.py", "ours")
    answers = []

    def ask():
        answers.append(rankwatch.json("why", "last", check=False))
        return answers[-1]["state"] not in ("starting", "running", "stalled")

    until(ask, 300)
    assert answers[-1]["state"] == "succeeded", logs()
    assert "transformers/trainer.py" in str([answer["groups"] for answer in answers])
    assert ["workers: 2" in log for log in logs()] == [True, True]
    ours, theirs = ((tmp_path / name / "model.safetensors").read_bytes() for name in ("ours", "theirs"))
    assert ours == theirs


@needs("torch", "lightning")
@pytest.mark.parametrize("profile", ["plain", "torch"])
def test_lightning_in_a_slurm_step_trains_as_one_and_its_hang_after_validate_is_placed(rankwatch, tmp_path, profile):
    (tmp_path / "train.py").write_text(_LIGHTNING)
    options = ["--profile", profile, "--setup", f"export {_SLURM_STEP}", "--stall-after", "2"]
    rankwatch("run", "-H", "n1,n2", "-d", *options, "--", "python3", "train.py")
    has_printed(" end")
    [said] = {log.partition("workers: ")[2].partition(" end")[0] for log in logs()}
    assert said.startswith("2 weights: [[")

    def named():
        why = rankwatch.json("why", "last", check=False)
        return "waits in" in str(why["suspects"]) and why

    why = until(named)
    [suspect] = why["suspects"]
    assert (suspect["rank"], suspect["reason"].startswith("in read_the_next_batch")) == (1, True)
    assert "Python's exit" not in str(why)
