"""The two-phase Mountain Car policy."""

import math

import numpy as np

WALL = -1.2
VALLEY = -math.pi / 6


def at_wall(positions: np.ndarray) -> np.ndarray:
    return np.abs(positions - WALL) < 0.001


class AnalyticPolicy:
    """It remembers which cars have reached the wall, so one instance plays one batch of episodes."""

    def __init__(self, c1: float | np.ndarray, c2: float) -> None:
        self.c1, self.c2 = c1, c2
        self.touched: np.ndarray = np.array(False)

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        position, velocity = observations.T.astype(np.float64)
        self.touched = self.touched | at_wall(position)
        magnitude = np.where(self.touched, self.c2, self.c1) * np.abs(velocity)
        # At rest in the valley, a force in proportion to the speed would never start the car.
        magnitude = np.where(np.abs(position - VALLEY) < 0.01, np.maximum(magnitude, 0.1), magnitude)
        return np.where(velocity > 0, magnitude, -magnitude).astype(np.float32)[:, None]
