import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset


class Rings(lightning.LightningDataModule):
    """Points in a square. Those near its centre are one class, which no line separates from the other."""

    def __init__(self, size: int, batch_size: int) -> None:
        super().__init__()
        points = torch.rand(2 * size, 2) * 2 - 1
        labels = (points.norm(dim=1) < 0.8).long()
        self.halves = [TensorDataset(*half) for half in zip(points.chunk(2), labels.chunk(2), strict=True)]
        self.batch_size = batch_size

    def train_dataloader(self) -> DataLoader:
        return DataLoader(self.halves[0], self.batch_size)

    def val_dataloader(self) -> DataLoader:
        return DataLoader(self.halves[1], len(self.halves[1]))
