import lightning
import torch


class Classifier(lightning.LightningModule):
    def __init__(self, hidden: list[int], rate: float) -> None:
        super().__init__()
        self.rate, sizes, layers = rate, [2, *hidden], []
        for inputs, outputs in zip(sizes, hidden, strict=False):
            layers += [torch.nn.Linear(inputs, outputs), torch.nn.Tanh()]
        self.network = torch.nn.Sequential(*layers, torch.nn.Linear(sizes[-1], 2))

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        points, labels = batch
        loss = torch.nn.functional.cross_entropy(self.network(points), labels)
        self.log("train/loss", loss, on_step=False, on_epoch=True)
        return loss

    def validation_step(self, batch: list[torch.Tensor]) -> None:
        points, labels = batch
        self.log("val/accuracy", (self.network(points).argmax(1) == labels).float().mean())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.rate)
