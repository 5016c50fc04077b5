"""Made-up results that depend on one input of each kind."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from random import Random

import replab


@dataclass
class Config:
    sails: int = 1


@replab.study(Config, seeds=range(3))
def sail(config: Config, run: replab.Run) -> None:
    wind = sum(int(subprocess.check_output(["cat", path])) for path in Path("winds").iterdir())
    drag = float(os.environ.get("SAIL_DRAG", "0")) + Path("anchor.txt").exists()
    rng = Random(f"{config.sails} {run.seed}")
    for step in range(1, 4):
        run.log(step, distance=step * (wind * config.sails - drag) + rng.random())
    legs = range(12)
    won = [rng.random() < 0.3 * config.sails for _ in legs]
    run.log_examples(example=legs, cluster=[leg // 2 for leg in legs], won=won)


if __name__ == "__main__":
    sail()
