"""CH-ARS on `sb3_contrib.ARS`."""

from sb3_contrib import ARS

from chebyshev_exp.engines import Log, Trained
from chebyshev_exp.environment import opened
from chebyshev_exp.policies import ChebyshevARSPolicy
from chebyshev_exp.sb3.learning import learn
from chebyshev_exp.schema import Ars
from chebyshev_exp.tasks import Task


def train(task: Task, algo: Ars, degree: int, seed: int, log: Log) -> Trained:
    bounds = (task.observation_low, task.observation_high)
    with opened(task, seed) as env:
        model = ARS(
            ChebyshevARSPolicy,
            env,
            n_delta=algo.n_delta,
            n_top=algo.n_top,
            learning_rate=algo.learning_rate,
            delta_std=algo.delta_std,
            zero_policy=False,
            policy_kwargs={"degree": degree, "bounds": bounds, "initial_scale": algo.initial_scale},
            seed=seed,
            device="cpu",
        )
        return learn(model, algo.steps, log)
