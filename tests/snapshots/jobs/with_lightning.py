"""A stock Lightning job, which knows nothing of resuming. Its test loss is lowest before any kill."""

import os

import lightning
import sabotage
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

sabotage.begin("lightning_logs/*/checkpoints/*step={}.ckpt", "ckpt")


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.ballast = torch.nn.Parameter(torch.zeros(())), torch.nn.Parameter(torch.zeros(1 << 20))

    def on_train_start(self):
        print("starts after:", self.global_step)

    def training_step(self, batch):
        return ((self.weight - 3) ** 2).mean() + self.ballast.sum() * 0

    def validation_step(self, batch):
        self.log("val_loss", (self.weight - 0.3) ** 2, sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.05)


hosts, saver = int(os.environ["WORLD_SIZE"]), ModelCheckpoint(monitor="val_loss", save_top_k=-1)
trainer = lightning.Trainer(max_epochs=8, accelerator="cpu", num_nodes=hosts, strategy="ddp", callbacks=[saver])
trainer.fit(Model(), *(torch.utils.data.DataLoader(range(count * hosts)) for count in (5, 1)))
print("best:", saver.best_model_path)
