from dataclasses import dataclass
from pathlib import Path

import numpy as np

import replab


@dataclass
class Config:
    stride: int = 1


@replab.study(Config, seeds=range(3))
def hike(config: Config, run: replab.Run) -> dict[str, float]:
    height = np.sum([int(path.read_text()) for path in Path(__file__).with_name("hills").iterdir()])
    for step in range(int(run.checkpoint or 0) + 1, 4):
        run.log(step, distance=step * config.stride)
        run.save_checkpoint(str(step).encode())
        if (run.seed, step, config.stride) == (11, 1, 2):
            return {"distance": float("nan"), "height": height}
    return {"distance": run.seed * 3 * config.stride, "height": height}


if __name__ == "__main__":
    hike()
