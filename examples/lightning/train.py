"""An ordinary Lightning project, which knows nothing of replab. It logs its metrics and returns nothing."""

from pathlib import Path

import hydra
import lightning
from hydra.utils import instantiate
from omegaconf import DictConfig


@hydra.main(version_base="1.3", config_path="configs", config_name="train")
def train(config: DictConfig) -> None:
    lightning.seed_everything(config.seed)
    model, data, trainer = instantiate(config.model), instantiate(config.data), instantiate(config.trainer)
    last = Path(config.paths.checkpoints, "last.ckpt")
    trainer.fit(model, data, ckpt_path=last if last.exists() else None)


if __name__ == "__main__":
    train()
