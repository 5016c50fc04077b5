"""Plays a batch of episodes in step, on either engine's simulator."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

Policy = Callable[[np.ndarray], np.ndarray]


class Simulator(Protocol):
    #: One row for each episode. An episode that has ended keeps its last observation.
    observations: np.ndarray
    terminated: np.ndarray
    running: np.ndarray

    def step(self, actions: np.ndarray) -> np.ndarray:
        """Advance the running episodes, and return every episode's reward."""


@dataclass
class Episodes:
    returns: np.ndarray
    lengths: np.ndarray
    #: The last number of the last observation, which in both built-in tasks is the velocity.
    terminal_velocities: np.ndarray
    terminated: np.ndarray
    #: If traced, (step, episode, observation and action). Only an episode's first `length` steps mean anything.
    trace: np.ndarray | None = None


def play(simulator: Simulator, policy: Policy, traced: bool = False) -> Episodes:
    count = len(simulator.observations)
    returns, lengths, trace = np.zeros(count), np.zeros(count, np.int64), []
    while simulator.running.any():
        actions = policy(simulator.observations)
        if traced:
            trace.append(np.hstack([simulator.observations, actions]))
        lengths += simulator.running
        returns += simulator.step(actions)
    steps = np.array(trace) if traced else None
    return Episodes(returns, lengths, simulator.observations[:, -1], simulator.terminated, steps)
