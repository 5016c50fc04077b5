"""Runs a Stable-Baselines3 model, and logs its curve."""

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from chebyshev_exp.engines import Log, Trained
from chebyshev_exp.polynomial import Coefficients


class Curve(BaseCallback):
    """After each rollout, the mean return of the episodes that ended in it."""

    def __init__(self, log: Log) -> None:
        super().__init__()
        self.log = log

    def _on_rollout_start(self) -> None:
        self.model.ep_info_buffer = []  # type: ignore[assignment]

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        if returns := [episode["r"] for episode in self.model.ep_info_buffer or []]:
            self.log([{"step": self.model.num_timesteps, "train_return": float(np.mean(returns))}])


def coefficients_of(module: torch.nn.Module) -> Coefficients:
    return {name: values.detach().numpy() for name, values in module.named_parameters()}


def learn(model: BaseAlgorithm, steps: int, log: Log) -> Trained:
    model.learn(steps, Curve(log))
    return Trained(coefficients_of(model.policy), model.num_timesteps)
