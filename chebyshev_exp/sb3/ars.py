"""A polynomial or a network on `sb3_contrib.ARS`."""

from dataclasses import replace
from typing import Any, cast

import gymnasium
import numpy as np
from sb3_contrib import ARS
from stable_baselines3.common.running_mean_std import RunningMeanStd

from chebyshev_exp.engines import Log, Trained
from chebyshev_exp.environment import opened
from chebyshev_exp.policies import ChebyshevARSPolicy
from chebyshev_exp.sb3.learning import learn
from chebyshev_exp.scaling import PRIOR_COUNT, VARIANCE_FLOOR, Scaling
from chebyshev_exp.schema import Ars, MlpArs
from chebyshev_exp.tasks import Task


class Scaled(gymnasium.ObservationWrapper):
    """VecNormalize would move its statistics at every step, so that no two candidates saw the same inputs."""

    def __init__(self, env: gymnasium.Env, scaling: Scaling, candidates: int) -> None:
        super().__init__(env)
        self.scaling, self.candidates, self.episodes = scaling, candidates, 0
        self.statistics, self.acted_on = RunningMeanStd(PRIOR_COUNT, scaling.centre.shape), list[np.ndarray]()

    def observation(self, observation: np.ndarray) -> np.ndarray:
        self.latest, (centre, radius, limit, _) = observation, self.scaling
        return np.clip((observation - centre) / radius, -limit, limit).astype(np.float32)

    def step(self, action: Any) -> Any:
        self.acted_on.append(self.latest)
        _, _, terminated, truncated, _ = outcome = super().step(action)
        self.episodes += terminated or truncated
        if self.episodes == self.candidates:
            self.statistics.update(np.array(self.acted_on, float))
            self.episodes, self.acted_on = 0, []
            if self.scaling.reach:
                self.scaling.centre[:] = self.statistics.mean
                self.scaling.radius[:] = self.scaling.reach * np.sqrt(self.statistics.var + VARIANCE_FLOOR)
        return outcome


def train(task: Task, algo: Ars, degree: int, seed: int, log: Log) -> Trained:
    scaling = None if algo.as_in_the_paper else Scaling.of(task, algo)
    bounds = (-1, 1) if scaling else (task.observation_low, task.observation_high)
    policy = {"net_arch": algo.hidden} if isinstance(algo, MlpArs) else {"degree": degree, "bounds": bounds}
    with opened(task, seed) as env:
        model = ARS(
            "MlpPolicy" if isinstance(algo, MlpArs) else ChebyshevARSPolicy,
            Scaled(env, scaling, 2 * algo.n_delta) if scaling else env,
            n_delta=algo.n_delta,
            n_top=algo.n_top,
            learning_rate=algo.learning_rate,
            delta_std=algo.delta_std,
            zero_policy=False,
            policy_kwargs=policy if isinstance(algo, MlpArs) else policy | {"initial_scale": algo.initial_scale},
            seed=seed,
            device="cpu",
        )
        if not isinstance(algo, MlpArs):
            return replace(learn(model, algo.steps, log), scaling=scaling)
        cast(Any, model).weights *= algo.initial_scale
        steps = learn(model, algo.steps, log).steps
        return Trained({"mean": model.policy.parameters_to_vector()[None]}, steps, scaling)
