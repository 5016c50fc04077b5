import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize

from chebyshev_exp import engines
from chebyshev_exp.analytic import WALL
from chebyshev_exp.audit import control
from chebyshev_exp.audit.motion import end_gradient
from chebyshev_exp.audit.unit import Replay, fit
from chebyshev_exp.episodes import play
from chebyshev_exp.tasks import MOUNTAIN_CAR


def test_the_adjoint_gradient_matches_finite_differences():
    actions = np.random.default_rng(0).normal(0, 0.3, 150)
    expected = approx_fprime(actions, lambda a: control.positions_under(-0.45, a)[-1], 1e-6)
    np.testing.assert_allclose(end_gradient(control.positions_under(-0.45, actions)), expected, atol=1e-6)


@pytest.mark.parametrize(("start", "target", "horizon"), [(WALL, control.GOAL, 120), (-0.5, WALL, 300)])
def test_the_descent_finds_the_minimum_that_scipy_finds(start, target, horizon):
    guess, aim = next(control.guesses(start, target, horizon, 1)), target + np.sign(target) * control.MARGIN
    arrives = {
        "type": "eq",
        "fun": lambda a: control.positions_under(start, a)[-1] - aim,
        "jac": lambda a: end_gradient(control.positions_under(start, a)),
    }
    options = {"maxiter": 1000, "ftol": 1e-10}
    best = minimize(lambda a: (a @ a, 2 * a), guess, jac=True, constraints=arrives, method="SLSQP", options=options)
    found = control.optimise(start, target, guess, 100)
    assert best.success and found @ found == pytest.approx(best.fun, rel=1e-4)


def test_the_solution_beats_its_guesses_and_costs_the_same_in_gymnasium():
    to_goal, to_wall = control.cheapest(WALL, control.GOAL, 120, 2, 100), control.cheapest(-0.5, WALL, 900, 1, 100)
    assert to_wall @ to_wall < 0.95 * min(guess @ guess for guess in control.guesses(-0.5, WALL, 900, 1))
    episodes = play(engines.simulator("sb3", MOUNTAIN_CAR, np.array([[-0.5, 0.0]])), Replay([to_wall], to_goal))
    assert episodes.returns[0] == pytest.approx(100 - 0.1 * (to_wall @ to_wall + to_goal @ to_goal), abs=1e-3)


def test_the_fit_tells_a_proportional_law_from_one_that_needs_the_position():
    x, v = np.random.default_rng(0).normal(size=(2, 500))
    assert fit(np.column_stack([x, v, 4 * v])) == pytest.approx((500, 4, 1, 1))
    _, _, plain, with_position = fit(np.column_stack([x, v, v * (1 + x)]))
    assert plain < 0.7 and with_position == pytest.approx(1)
