"""Solves every start, replays the solutions in Gymnasium, and compares them with the proportional law."""

import numpy as np
from numpy import ndarray

from chebyshev_exp import engines, outputs
from chebyshev_exp.analytic import WALL, AnalyticPolicy, at_wall
from chebyshev_exp.audit.control import GOAL, cheapest
from chebyshev_exp.episodes import Episodes, play
from chebyshev_exp.protocol import analytic_constants
from chebyshev_exp.schema import LeastEffort
from chebyshev_exp.tasks import MOUNTAIN_CAR
from replab.packaged import Run

#: Less than one swing from the wall to the goal and back.
LAST_PHASE_STEPS = 120
C1_SEARCH = np.geomspace(0.3, 10.0, 200)


class Replay:
    """Plays each car's first list of actions until it stands at the wall, and then the common second list."""

    def __init__(self, to_wall: list[ndarray], to_goal: ndarray) -> None:
        horizon = MOUNTAIN_CAR.horizon
        self.actions = np.array([np.pad(actions, (0, horizon - len(actions))) for actions in to_wall], np.float32)
        self.to_goal = np.pad(to_goal, (0, horizon))
        self.wall_steps = np.full(len(to_wall), horizon)
        self.step = 0

    def __call__(self, observations: ndarray) -> ndarray:
        stopped = at_wall(observations[:, 0]) & (observations[:, 1] == 0) & (self.wall_steps > self.step)
        self.wall_steps[stopped] = self.step
        self.actions[stopped, self.step :] = self.to_goal[: self.actions.shape[1] - self.step]
        self.step += 1
        return self.actions[:, self.step - 1, None]


def run_audit(run: Run, starts: ndarray) -> Episodes:
    algo = LeastEffort(**run.config["algo"])
    to_goal = cheapest(WALL, GOAL, LAST_PHASE_STEPS, 4 * algo.guesses, algo.iterations)
    to_wall = []
    for index, (start, _) in enumerate(starts, start=1):
        to_wall.append(cheapest(start, WALL, MOUNTAIN_CAR.horizon - len(to_goal), algo.guesses, algo.iterations))
        run.log(index, effort=0.1 * (to_wall[-1] @ to_wall[-1] + to_goal @ to_goal))
    replay = Replay(to_wall, to_goal)
    best = play(engines.simulator("sb3", MOUNTAIN_CAR, starts), replay, traced=True)

    c1, c2 = analytic_constants()
    searched = _best_c1(starts, c2)
    engine = run.config["engine"]
    fixed, tuned = (
        play(engines.simulator(engine, MOUNTAIN_CAR, starts), AnalyticPolicy(c, c2)) for c in (c1, searched)
    )
    rows = []
    assert best.trace is not None
    for index, (start, _) in enumerate(starts):
        phases = np.split(best.trace[: best.lengths[index], index].astype(float), [replay.wall_steps[index]])
        returns = (best.returns[index], fixed.returns[index], tuned.returns[index])
        rows.append([index, start, *returns, searched[index], *(value for phase in phases for value in fit(phase))])
    run.write_csv(outputs.AUDIT, outputs.AUDIT_COLUMNS, rows)
    return best


def fit(phase: ndarray) -> tuple[int, float | None, float | None, float | None]:
    """A phase's steps, the least-squares C of α = C·ẋ, its R², and the R² once the fit may also use the position."""
    if len(phase) < 2:
        return len(phase), None, None, None
    x, v, action = phase.T
    shares = []
    for terms in (np.column_stack([v]), np.column_stack([v, v * x, v * x * x, np.ones_like(x), x, x * x])):
        residual = action - terms @ np.linalg.lstsq(terms, action)[0]
        shares.append(float(1 - (residual**2).mean() / action.var()))
    return len(phase), float(action @ v / (v @ v)), shares[0], shares[1]


def _best_c1(starts: ndarray, c2: float) -> ndarray:
    simulator = engines.simulator("fast", MOUNTAIN_CAR, np.repeat(starts, len(C1_SEARCH), axis=0))
    returns = play(simulator, AnalyticPolicy(np.tile(C1_SEARCH, len(starts)), c2)).returns
    return C1_SEARCH[returns.reshape(len(starts), -1).argmax(axis=1)]
