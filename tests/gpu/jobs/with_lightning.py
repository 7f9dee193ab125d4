"""A stock Lightning job on two hosts, whose rank 1 has a slow data set."""

import os
import time

import lightning
import torch


class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 80

    def __getitem__(self, at):
        time.sleep(0.08 if os.environ["RANK"] == "1" else 0)
        return torch.ones(8)


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)

    def training_step(self, batch):
        loss = self.layer(batch).float().square().mean()
        self.log("train_loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


precision = "16-mixed" if torch.cuda.is_available() else None
trainer = lightning.Trainer(devices=1, num_nodes=2, strategy="ddp", precision=precision, log_every_n_steps=5)
trainer.fit(Model(), torch.utils.data.DataLoader(Rows(), batch_size=2))
