"""A loop that prints nothing, and gives its values to the logger that the argument names."""

import sys

import torch

weight = torch.zeros(1, requires_grad=True)
optimizer = torch.optim.SGD([weight], 0.1)


def with_summary_writer(writer_class):
    writer, validation = writer_class("runs/a"), writer_class("runs/a/val")
    for step in range(1, 4):
        writer.add_scalar("loss", torch.tensor(1 / 2**step), step)
        writer.add_scalars("Accuracy", {"train": 0.5, "val": 0.25}, step)
        writer.add_text("note", "words", step)
    validation.add_scalar("loss", 2.0, 3)
    writer.close()


def tensorboard():
    from torch.utils.tensorboard import SummaryWriter

    with_summary_writer(SummaryWriter)


def wandb():
    import wandb

    wandb.init(mode="offline")
    for step in range(1, 4):
        optimizer.step()
        wandb.log(
            {"loss": torch.tensor(1 / 2**step), "Accuracy/train": 0.5, "val": {"accuracy": 0.25}, "note": "words"}
        )
    wandb.log({"iter": 3, "val/loss": 2.0})
    wandb.finish()


globals()[sys.argv[1]]()
