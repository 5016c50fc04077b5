"""A user's Gymnasium environment, however it is written, behind one plain and seeded form."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from chebyshev_exp.episodes import Episodes, Policy
from chebyshev_exp.tasks import Task, seed_globals


class Plain(gymnasium.Env):
    """Hands out flat copies and plain numbers, and passes on only actions that are in the action space."""

    def __init__(self, env: Any, task: Task) -> None:
        self.env, self.actions, self.clipped = env, env.action_space, not task.built_in
        self.observation_space = Box(-np.inf, np.inf, (len(task.observation_low),))
        kind = np.result_type(self.actions.dtype, np.float32).type
        low, high = np.array([task.action_low, task.action_high], kind)
        self.action_space = Discrete(len(low)) if task.discrete else Box(low, high, dtype=kind)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        return np.asarray(self.env.reset(seed=seed)[0], np.float32).flatten(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        observation, reward, terminated, truncated, _ = self.env.step(self._in_the_space(action))
        flat = np.asarray(observation, np.float32).flatten()
        return flat, float(np.asarray(reward).item()), bool(terminated), bool(truncated), {}

    def _in_the_space(self, action: np.ndarray) -> np.ndarray | int:
        if isinstance(space := self.actions, Discrete):
            return int(action)
        action = action.reshape(space.shape)
        action = np.clip(action, space.low, space.high) if self.clipped else action
        return np.array(action if space.dtype.kind == "f" else np.rint(action), space.dtype)


@contextmanager
def opened(task: Task, seed: int) -> Iterator[Plain]:
    """`reset(seed=...)` reaches only `np_random`, and only if it is passed on. Environments draw from elsewhere too."""
    seed_globals(seed)
    with closing(task.make()) as env:
        env.np_random = np.random.default_rng(seed)
        for layer in (env, env.unwrapped):
            layer.action_space.seed(seed + 1)
            layer.observation_space.seed(seed + 2)
        yield Plain(env, task)


def play_in_turn(task: Task, new_policy: Callable[[], Policy], seeds: np.ndarray) -> Episodes:
    """One instance at a time, since instances may share a simulator, a port or a generator."""
    outcomes = []
    for seed in seeds.tolist():
        with opened(task, seed) as env:
            policy, (observation, _) = new_policy(), env.reset(seed=seed)
            earned, length, terminated, truncated = 0.0, 0, False, False
            while not (terminated or truncated):
                observation, reward, terminated, truncated, _ = env.step(policy(observation[None])[0])
                earned, length = earned + reward, length + 1
        outcomes.append((earned, length, observation[-1], terminated))
    returns, lengths, last_numbers, ended = map(np.array, zip(*outcomes, strict=True))
    return Episodes(returns, lengths, last_numbers, ended)
