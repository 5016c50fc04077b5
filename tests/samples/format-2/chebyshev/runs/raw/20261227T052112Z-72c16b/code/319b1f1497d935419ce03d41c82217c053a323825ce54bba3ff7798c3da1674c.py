"""The compiled dynamics, one step at a time, for policies written in NumPy."""

import numpy as np
from numpy import ndarray

from chebyshev_exp.fast.dynamics import World, advance, observe
from chebyshev_exp.tasks import Task
from replab.simd.jit import kernel
from replab.simd.lanes import LANES, load, store, where


def in_lanes(rows: ndarray, dtype: type = np.float64) -> ndarray:
    """The columns of a table as rows, padded to whole lanes with its last entry."""
    return np.ascontiguousarray(np.pad(rows, ((0, -len(rows) % LANES), (0, 0)), mode="edge").T, dtype)


@kernel
def _step(world: World, states: ndarray, actions: ndarray, step: int) -> ndarray:
    outcome = np.empty(states.shape)
    for at in range(0, len(actions), LANES):
        position, velocity = load(states, (0, at)), load(states, (1, at))
        _, sine = observe(world, position, velocity)
        position, velocity, reward, terminated = advance(world, position, velocity, sine, load(actions, at), step)
        store(states, (0, at), position)
        store(states, (1, at), velocity)
        store(outcome, (0, at), reward)
        store(outcome, (1, at), where(terminated, 1.0, 0.0))
    return outcome


class Simulator:
    def __init__(self, task: Task, starts: ndarray) -> None:
        self.task, self.world, self.steps = task, World.of(task), 0
        self.states = in_lanes(starts)
        self.observations = task.observe(starts)
        self.terminated, self.running = np.zeros(len(starts), bool), np.ones(len(starts), bool)

    def step(self, actions: ndarray) -> ndarray:
        count, running = len(actions), self.running
        padded = np.resize(actions.astype(np.float32), self.states.shape[1])
        rewards, terminated = _step(self.world, self.states, padded, self.steps)[:, :count]
        self.steps += 1
        self.observations = np.where(running[:, None], self.task.observe(self.states.T[:count]), self.observations)
        self.terminated |= running & (terminated > 0)
        self.running = ~self.terminated & (self.steps < self.task.horizon)
        return np.where(running, rewards, 0.0)
