"""Simulated annealing as a plain Hydra application, which does not import replab."""

import logging
import math
import random
from pathlib import Path

import hydra
from omegaconf import DictConfig


def height(x: float) -> float:
    return x * x / 20 + 1 - math.cos(2 * x)


@hydra.main(config_path=".", config_name="anneal", version_base="1.3")
def anneal(config: DictConfig) -> float:
    rng, x = random.Random(config.seed), 10.0
    for step in range(1, config.steps + 1):
        trial = rng.gauss(x, 0.5)
        if height(trial) - height(x) < config.heat / math.sqrt(step) * rng.expovariate(1):
            x = trial
    logging.getLogger(__name__).info("settled at %.3f", x)
    Path(config.answer_file).write_text(f"{x}\n")
    return height(x)


if __name__ == "__main__":
    anneal()
