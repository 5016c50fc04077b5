"""A batch of real Gymnasium environments."""

from typing import Any

import numpy as np

from chebyshev_exp.tasks import Task


class Simulator:
    def __init__(self, task: Task, starts: np.ndarray) -> None:
        self.envs: list[Any] = [task.make() for _ in starts]
        if task.built_in:
            for env, start in zip(self.envs, starts, strict=True):
                env.reset(seed=0)
                env.unwrapped.state = start.copy()  # Pendulum's reset options are bounds, and not a start.
            self.observations = task.observe(starts)
        else:
            observations = [env.reset(seed=int(seed))[0] for env, seed in zip(self.envs, starts, strict=True)]
            self.observations = np.array(observations, np.float32).reshape(len(starts), -1)
        self.terminated, self.running = np.zeros(len(starts), bool), np.ones(len(starts), bool)

    def step(self, actions: np.ndarray) -> np.ndarray:
        rewards = np.zeros(len(actions))
        shaped = actions.reshape(-1, *self.envs[0].action_space.shape)
        for index in np.flatnonzero(self.running):
            observation, rewards[index], terminated, truncated, _ = self.envs[index].step(shaped[index])
            self.observations[index] = observation.ravel()
            self.terminated[index], self.running[index] = terminated, not (terminated or truncated)
        return rewards
