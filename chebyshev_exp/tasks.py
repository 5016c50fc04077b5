"""An environment's spaces and evaluation starts."""

import math
import random
import sys
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from replab.packaged import Config, InputError, require

if TYPE_CHECKING:
    import gymnasium

FIELD_POINTS = 41
#: Gymnasium's environments write "no bound" as infinity or as the largest float32.
UNBOUNDED = 1e30


@dataclass(frozen=True)
class Task:
    gym_id: str
    observation_low: tuple[float, ...]
    observation_high: tuple[float, ...]
    action_low: tuple[float, ...]
    action_high: tuple[float, ...]
    horizon: int
    kwargs: Config = field(default_factory=dict)
    #: Then the action's bounds only count the choices: a policy has one output for each.
    discrete: bool = False

    @property
    def built_in(self) -> bool:
        """A built-in task starts from a position and a velocity. Any other starts from a seed for `reset`."""
        return self in (MOUNTAIN_CAR, PENDULUM)

    def make(self) -> "gymnasium.Env":
        import gymnasium

        return gymnasium.make(self.gym_id, **self.kwargs)

    def coefficient_count(self, degree: int) -> int:
        return len(self.action_low) * (degree + 1) ** len(self.observation_low)

    def grid_size(self, points: int) -> int:
        return points**2 if self == PENDULUM else points

    def grid(self, points: int) -> np.ndarray:
        if self == PENDULUM:
            return _product(np.linspace(-math.pi, math.pi, points), np.linspace(-1, 1, points))
        return _product(np.linspace(-0.6, -0.4, points), np.zeros(1)) if self.built_in else np.arange(points)

    def random_starts(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """For a built-in task, the states that `count` resets draw from this generator."""
        if self == PENDULUM:
            starts = rng.random((count, 2))  # The same numbers as `uniform`, which is slow with two pairs of bounds.
            for column, high in zip(starts.T, (math.pi, 1), strict=True):
                column[:] = 2 * high * column - high
            return starts
        return (
            _product(rng.uniform(-0.6, -0.4, count), np.zeros(1)) if self.built_in else rng.integers(2**31, size=count)
        )

    def field_states(self) -> np.ndarray:
        """The fixed position-velocity grid on which actions are recorded. The position varies slowest."""
        positions, speed = ((-math.pi, math.pi), 8.0) if self == PENDULUM else ((-1.2, 0.6), 0.07)
        return _product(np.linspace(*positions, FIELD_POINTS), np.linspace(-speed, speed, FIELD_POINTS))

    def observe(self, states: np.ndarray) -> np.ndarray:
        if self == PENDULUM:
            states = np.column_stack([np.cos(states[:, 0]), np.sin(states[:, 0]), states[:, 1]])
        return states.astype(np.float32)


MOUNTAIN_CAR = Task("MountainCarContinuous-v0", (-1.2, -0.07), (0.6, 0.07), (-1.0,), (1.0,), 999)
PENDULUM = Task("Pendulum-v1", (-1.0, -1.0, -8.0), (1.0, 1.0, 8.0), (-2.0,), (2.0,), 200)


def task_of(env: Config) -> Task:
    if not (env["kwargs"] or env["observation_low"] or env["observation_high"]):
        for task in (MOUNTAIN_CAR, PENDULUM):
            if task.gym_id == env["gym_id"]:
                return task
    return _inspect(env)


def _inspect(env: Config) -> Task:
    import gymnasium
    from gymnasium.spaces import Box, Discrete

    name = f"env.gym_id={env['gym_id']}"
    try:
        made = gymnasium.make(env["gym_id"], **env["kwargs"])
    except Exception as error:
        raise InputError(f"{name} cannot be made: {error}") from error
    with made:
        observations, actions, horizon = (
            made.observation_space,
            made.action_space,
            made.spec and made.spec.max_episode_steps,
        )
    if not isinstance(observations, Box) or not isinstance(actions, Box | Discrete):
        kinds = f"{type(observations).__name__} and {type(actions).__name__}"
        raise InputError(f"{name}: observations must be a Box and actions a Box or Discrete, and they are {kinds}")
    if not horizon:
        raise InputError(f"{name} has no time limit: set env.kwargs.max_episode_steps")
    low = env["observation_low"] or observations.low.ravel().tolist()
    high = env["observation_high"] or observations.high.ravel().tolist()
    count = observations.low.size
    advice = f"set env.observation_low and env.observation_high to {count} numbers each, with low below high"
    require(len(low) == len(high) == count, f"{name} has {count} observations: {advice}")
    require(has_bounds(low, high), f"{name} has observations without usable bounds: {advice}")
    discrete = isinstance(actions, Discrete)
    if isinstance(actions, Discrete):
        require(actions.start == 0, f"{name}: Stable-Baselines3 needs Discrete actions that start at 0")
        actions = Box(-1, 1, (int(actions.n),))
    action_low, action_high = actions.low.ravel().tolist(), actions.high.ravel().tolist()
    require(has_bounds(action_low, action_high), f"{name} has unbounded actions")
    bounds = (tuple(low), tuple(high), tuple(action_low), tuple(action_high))
    return Task(env["gym_id"], *bounds, horizon, env["kwargs"], discrete)


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


def has_bounds(low: list[float], high: list[float]) -> bool:
    return all(-UNBOUNDED < a < b < UNBOUNDED for a, b in zip(low, high, strict=True))


def _product(positions: np.ndarray, velocities: np.ndarray) -> np.ndarray:
    return np.column_stack([np.repeat(positions, len(velocities)), np.tile(velocities, len(positions))])
