"""A batch of Gymnasium's own Mountain Cars or Pendulums, which share and hold nothing."""

from typing import Any

import numpy as np

from chebyshev_exp.tasks import Task


class Simulator:
    def __init__(self, task: Task, starts: np.ndarray) -> None:
        self.envs: list[Any] = [task.make() for _ in starts]
        for env, start in zip(self.envs, starts, strict=True):
            env.reset(seed=0)
            env.unwrapped.state = start.copy()  # Pendulum's reset options are bounds, and not a start.
        self.observations = task.observe(starts)
        self.terminated, self.running = np.zeros(len(starts), bool), np.ones(len(starts), bool)

    def step(self, actions: np.ndarray) -> np.ndarray:
        rewards, running = np.zeros(len(actions)), np.flatnonzero(self.running)
        outcomes = [self.envs[index].step(actions[index])[:4] for index in running.tolist()]
        self.observations[running], rewards[running], terminated, truncated = zip(*outcomes, strict=True)
        self.terminated[running], self.running[running] = terminated, ~np.logical_or(terminated, truncated)
        return rewards
