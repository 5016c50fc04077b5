"""A Lightning application that trains with two ranks."""

SCRIPT = """
import pathlib, hydra, lightning, torch
from hydra.core.hydra_config import HydraConfig

class Line(lightning.LightningModule):
    def __init__(self, rate):
        super().__init__()
        self.rate, self.line = rate, torch.nn.Linear(1, 1)

    def training_step(self, batch):
        loss = (self.line(batch) - 3 * batch).square().mean()
        self.log("loss", loss, on_step=False, on_epoch=True, sync_dist=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.rate)

@hydra.main(version_base=None)
def main(config):
    lightning.seed_everything(0)
    folder, model = HydraConfig.get().runtime.output_dir, Line(config.rate)
    logger = lightning.pytorch.loggers.CSVLogger(folder)
    trainer = lightning.Trainer(accelerator="cpu", devices=2, max_epochs=3, logger=logger, enable_checkpointing=False)
    trainer.fit(model, torch.utils.data.DataLoader(torch.randn(64, 1), batch_size=8))
    pathlib.Path(folder, f"slope-{trainer.global_rank}.txt").write_text(repr(model.line.weight.item()))
    trainer.strategy.barrier()

if __name__ == "__main__":
    main()
"""
