"""Called once before the workers fork, so that none of them compiles or loads a kernel. None needs another."""

import numpy as np

from chebyshev_exp import engines
from chebyshev_exp.analytic import WALL
from chebyshev_exp.polynomial import Polynomial
from chebyshev_exp.protocol import cell_name, frozen
from chebyshev_exp.tasks import MOUNTAIN_CAR
from chebyshev_exp.unit import analytic_mean


def simulator() -> None:
    analytic_mean("fast", frozen().cells[cell_name("mountaincar", "analytic")]["settings"]["env"]["starts"])


def rollouts() -> None:
    policy = Polynomial.of(MOUNTAIN_CAR, "ch_ars", 0, {"mean": np.zeros((1, 1), np.float32)})
    engines.evaluate("fast", MOUNTAIN_CAR, policy, MOUNTAIN_CAR.grid(1))


def ch_ars() -> None:
    _train("ch_ars", steps=1)


def scaled_ars() -> None:
    algo = frozen().cells[cell_name("mountaincar", "ch_ars")]["settings"]["algo"] | {"steps": 1, "normalise": "running"}
    policy = engines.train("fast", MOUNTAIN_CAR, algo, 1, 0, lambda _: None).policy(MOUNTAIN_CAR, algo, 1)
    engines.evaluate("fast", MOUNTAIN_CAR, policy, MOUNTAIN_CAR.grid(1))


def ch_ppo() -> None:
    _train("ch_ppo", steps=1)


def ch_reinforce() -> None:
    _train("ch_reinforce", episodes=1)


def least_effort() -> None:
    from chebyshev_exp.audit import control

    control.cheapest(WALL, control.GOAL, 120, 1, 1)
    MOUNTAIN_CAR.make().close()


def _train(method: str, **budget: int) -> None:
    algo = frozen().cells[cell_name("mountaincar", method)]["settings"]["algo"] | budget
    engines.train("fast", MOUNTAIN_CAR, algo, 1, 0, lambda _: None)
