"""The drill's DDP job: `python drill_hangs_job.py loop|trainer CASE VICTIM STEP [SECONDS]`.

It knows nothing of rankwatch. Rank VICTIM goes wrong at step STEP, and writes the time into a file named `struck`.
The healthy cases do something slow and silent for SECONDS instead.
"""

import ctypes
import os
import subprocess
import sys
import threading
import time

os.environ["OMP_NUM_THREADS"] = "1"

import torch
import torch.distributed as dist

STYLE, CASE = sys.argv[1:3]
VICTIM, STEP = map(int, sys.argv[3:5])
SECONDS = float(sys.argv[5]) if sys.argv[5:] else 0
RANK = int(os.environ["RANK"])
STEPS, STEP_S = STEP + 8, 0.3
PAIRS, LOCK = [], threading.Lock()


def strikes(case, step):
    if (case, RANK, step) != (CASE, VICTIM, STEP):
        return False
    with open("struck", "w") as file:
        file.write(str(time.time()))
    return True


def read_image():
    time.sleep(3600)


class Rows(torch.utils.data.IterableDataset):
    def __iter__(self):
        for step in range(1, STEPS + 1):
            if strikes("runs-out", step):
                return
            if strikes("loader-worker", step):
                read_image()
            yield {"inputs": torch.randn(8)}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)

    def forward(self, inputs):
        return {"loss": (self.layer(inputs) - inputs[:, :1]).square().mean()}


def loader():
    return torch.utils.data.DataLoader(Rows(), num_workers=int(CASE == "loader-worker"), prefetch_factor=None)


def heartbeat():
    for beat in range(10**9):
        print(f"heartbeat {beat}: up {time.monotonic():.1f} s")
        time.sleep(0.5)


def track():
    """As wandb does."""
    with open(f"run-{RANK}.wandb", "wb", 0) as file:
        while True:
            file.write(os.urandom(60_000))
            time.sleep(15)


def evaluate():
    """It computes a tenth of the time, so that many of these jobs can share a machine."""
    model, end = Model(), time.monotonic() + SECONDS
    while time.monotonic() < end:
        burst_end = time.process_time() + 0.02
        while time.process_time() < burst_end:
            model(torch.randn(64, 8))
        time.sleep(0.18)


def compile_kernels():
    subprocess.run(
        ["timeout", str(SECONDS), "sh", "-c", "while :; do head -c 9M /dev/zero | md5sum >/dev/null; sleep .2; done"]
    )


def start():
    if strikes("never-joins", STEP):
        read_image()
    dist.init_process_group("gloo")
    if CASE == "skips-subgroup":
        PAIRS.extend(dist.new_group(pair) for pair in ([0, 1], [2, 3]))
    if CASE in ("heartbeat", "tracker"):
        threading.Thread(target=heartbeat if CASE == "heartbeat" else track, daemon=True).start()
    if CASE == "slow-start":
        for line in range(25):
            print("loading", chr(ord("a") + line) * 3)
            time.sleep(1)
        time.sleep(SECONDS)


def pass_around(step):
    """As the stages of a pipeline do."""
    for turn in range(2):
        if turn != RANK % 2:
            dist.recv(torch.ones(4), (RANK - 1) % 4)
        elif not strikes(CASE, step):
            dist.send(torch.ones(4), (RANK + 1) % 4)


def before_step(step):
    time.sleep(SECONDS if CASE == "rare-logs" and step > STEPS - 2 else STEP_S)
    if strikes("heartbeat", step) or strikes("tracker", step):
        read_image()
    if strikes("lone-barrier", step):
        dist.barrier()
    if CASE == "skips-subgroup" and not strikes(CASE, step):
        dist.all_reduce(torch.ones(4), group=PAIRS[RANK // 2])
    if CASE == "skips-send":
        pass_around(step)
    if strikes("holds-gil", step):
        ctypes.PyDLL(None).sleep(3600)
    if strikes("own-lock", step):
        with LOCK, LOCK:
            pass
    if strikes("stuck-child", step):
        subprocess.run(["sleep", "3600"])
    if (CASE == "evaluation" and step == STEP) or strikes("lone-evaluation", step):
        evaluate()
    if strikes("compiler", step):
        compile_kernels()


def agree_on_progress():
    """Like most trainers, it has a collective of its own in each step."""
    dist.broadcast(torch.zeros(1), 0)


def train_in_a_loop():
    model = torch.nn.parallel.DistributedDataParallel(Model())
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for step, batch in enumerate(loader(), 1):
        before_step(step)
        loss = model(**batch)["loss"]
        if not strikes("skips-backward", step):
            loss.backward()
            optimizer.step()
        optimizer.zero_grad()
        if CASE == "skips-backward":
            agree_on_progress()
        if RANK == 0:
            print(f"step {step} loss={loss.item():.4f}")
    dist.barrier()


def train_with_trainer():
    import transformers

    class Trainer(transformers.Trainer):
        def get_train_dataloader(self):
            return loader()

        def training_step(self, model, inputs, *more, **options):
            step = self.state.global_step + 1
            before_step(step)
            if strikes("skips-backward", step):
                loss = torch.tensor(0.0)
            else:
                loss = super().training_step(model, inputs, *more, **options)
            if CASE == "skips-backward":
                agree_on_progress()
            return loss

    # A rank that runs out of rows ends its epoch early, and logs or saves while the others train.
    arguments = transformers.TrainingArguments(
        "out", max_steps=STEPS, use_cpu=True, ddp_backend="gloo", report_to=[], logging_strategy="epoch"
    )
    Trainer(Model(), arguments, train_dataset=Rows()).train()


start()
{"loop": train_in_a_loop, "trainer": train_with_trainer}[STYLE]()
if CASE == "upload" and RANK == 0:
    time.sleep(SECONDS)
dist.destroy_process_group()
