"""CH-PPO on `stable_baselines3.PPO`."""

from dataclasses import asdict

from stable_baselines3 import PPO

from chebyshev_exp.engines import Log, Trained
from chebyshev_exp.environment import opened
from chebyshev_exp.policies import ChebyshevPPOPolicy
from chebyshev_exp.sb3.learning import learn
from chebyshev_exp.schema import Ppo
from chebyshev_exp.tasks import Task


def train(task: Task, algo: Ppo, degree: int, seed: int, log: Log) -> Trained:
    settings = {key: value for key, value in asdict(algo).items() if key not in ("name", "steps", "initial_log_sigma")}
    bounds = (task.observation_low, task.observation_high)
    policy = {"degree": degree, "bounds": bounds, "initial_log_sigma": algo.initial_log_sigma}
    with opened(task, seed) as env:
        model = PPO(ChebyshevPPOPolicy, env, **settings, policy_kwargs=policy, seed=seed, device="cpu")
        return learn(model, algo.steps, log)
