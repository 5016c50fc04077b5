"""Gymnasium's two environments on 16 lanes, rounding where Gymnasium rounds.

The state is a position and a velocity in float64. Observations have three numbers; Mountain Car uses the last two.
"""

import math
from typing import NamedTuple

from chebyshev_exp.polynomial import scaling_ends
from chebyshev_exp.tasks import PENDULUM, Task
from replab.simd.functions import clip, sine_and_cosine
from replab.simd.jit import inlined
from replab.simd.lanes import Lanes, double, fma, nearest, single, where


class World(NamedTuple):
    """A task and a polynomial's shape, as kernels take them."""

    pendulum: bool
    horizon: int
    largest_action: float
    #: The degree plus one.
    size: int
    #: Observations are scaled to [-1, 1] by `gain * observation + offset`.
    gain: tuple[float, ...]
    offset: tuple[float, ...]

    @classmethod
    def of(cls, task: Task, degree: int = 0, mirrored: bool = False) -> "World":
        ends = [(-1.0, 1.0), *zip(*scaling_ends(task, mirrored), strict=True)][-3:]
        gain, offset = zip(*((2 / (b - a), (a + b) / (a - b)) for a, b in ends), strict=True)
        return cls(task == PENDULUM, task.horizon, task.action_high[0], degree + 1, gain, offset)


@inlined
def observe(world: World, position: Lanes, velocity: Lanes) -> tuple[tuple[Lanes, Lanes, Lanes], Lanes]:
    """The observation, and the sine of a pendulum's angle, which `advance` needs again."""
    if world.pendulum:
        sine, cosine = sine_and_cosine(position)
        return (single(cosine), single(sine), single(velocity)), sine
    return (single(0), single(position), single(velocity)), position


@inlined
def advance(world: World, position: Lanes, velocity: Lanes, sine: Lanes, action: Lanes, step: int) -> tuple[Lanes, ...]:
    """The next position and velocity, the reward, and whether the episode has terminated."""
    if world.pendulum:
        return swing(position, velocity, sine, action)
    return _drive(position, velocity, action, step == 0)


@inlined
def swing(angle: Lanes, velocity: Lanes, sine: Lanes, action: Lanes) -> tuple[Lanes, ...]:
    torque = clip(action, -2.0, 2.0)
    from_top = fma(nearest(angle * (0.5 / math.pi)), -2 * math.pi, angle)
    cost = from_top * from_top + 0.1 * (velocity * velocity) + 0.001 * (torque * torque)
    velocity = clip(velocity + (15.0 * sine + 3.0 * torque) * 0.05, -8.0, 8.0)
    return angle + velocity * 0.05, velocity, -cost, single(0) > 0


@inlined
def _drive(position: Lanes, velocity: Lanes, action: Lanes, first_step: bool) -> tuple[Lanes, ...]:
    # Gymnasium's state is float64 after a reset and float32 after a step, and a clipped force is a Python float.
    _, slope = sine_and_cosine(3.0 * position if first_step else double(3.0 * single(position)))
    gravity, force = 0.0025 * slope, clip(action, -1.0, 1.0)
    push = where(abs(action) > 1.0, double(force) * 0.0015 - gravity, force * 0.0015 - single(gravity))
    if first_step:
        position, velocity, arrived = _roll(position, velocity, push)
    else:
        position, velocity, arrived = _roll(single(position), single(velocity), single(push))
    return position, velocity, where(arrived, double(100), 0.0) - double(action) * double(action) * 0.1, arrived


@inlined
def _roll(position: Lanes, velocity: Lanes, push: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    velocity = clip(velocity + push, -0.07, 0.07)
    position = clip(position + velocity, -1.2, 0.6)
    velocity = where((position <= -1.2) & (velocity < 0.0), 0.0, velocity)
    return double(single(position)), double(single(velocity)), (position >= 0.45) & (velocity >= 0.0)
