"""A stock Lightning job on a tiny random model. Arguments: a JSON object for Trainer, and a checkpoint."""

import importlib
import json
import os
import sys
import time

import torch
from torch.utils.data import DataLoader

lightning = importlib.import_module(os.environ.get("LIGHTNING", "lightning.pytorch"))


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch, index):
        time.sleep(float(os.environ.get("PAUSE_S", "0")))
        loss = self.layer(batch).square().mean()
        self.log("train_loss", loss, prog_bar=True)
        self.log("size", batch.abs().mean())
        return loss

    def validation_step(self, batch, index):
        self.log("val_loss", self.layer(batch).square().mean())

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


class TwoOptimizers(Model):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False

    def training_step(self, batch, index):
        self.manual_backward(super().training_step(batch, index))
        for optimizer in self.optimizers():
            optimizer.step()
            optimizer.zero_grad()

    def configure_optimizers(self):
        return [torch.optim.Adam([weight]) for weight in self.parameters()]


if __name__ == "__main__":
    lightning.seed_everything(0)
    model = TwoOptimizers() if os.environ.get("TWO_OPTIMIZERS") else Model()
    train, validate = (DataLoader(torch.randn(size, 4), batch_size=4) for size in (80, 16))
    trainer = lightning.Trainer(accelerator="cpu", **json.loads(sys.argv[1]))
    trainer.fit(model, train, validate, ckpt_path=sys.argv[2] if sys.argv[2:] else None)
    torch.save(model.state_dict(), "weights.pt")
