from dataclasses import dataclass

import numpy as np

import replab


@dataclass
class Config:
    momentum: float = 0.0
    steps: int = 200


@replab.study(Config, seeds=range(10), lower_is_better=["loss"])
def descent(config: Config, run: replab.Run) -> dict[str, float]:
    rng, curvature = np.random.default_rng(run.seed), np.geomspace(0.01, 1, 20)
    x, velocity = rng.normal(size=20), np.zeros(20)
    for step in range(1, config.steps + 1):
        velocity = config.momentum * velocity + curvature * x + rng.normal(0, 0.05, 20)
        x -= 0.05 * velocity
        run.log(step, loss=curvature @ x**2)
    return {"loss": curvature @ x**2}


if __name__ == "__main__":
    descent()
