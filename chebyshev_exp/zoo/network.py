"""A checkpoint's deterministic policy, in NumPy."""

import io
import zipfile

import numpy as np
import torch

from chebyshev_exp.episodes import Policy
from chebyshev_exp.tasks import Task
from chebyshev_exp.zoo.statistics import mean_and_variance

#: The layers between an observation and its action.
ACTING_LAYERS = {
    "ars": ("action_net.0", "action_net.2"),
    "ppo": ("mlp_extractor.policy_net.0", "mlp_extractor.policy_net.2", "action_net"),
    "sac": ("actor.latent_pi.0", "actor.latent_pi.2", "actor.mu.0"),
}


class Network:
    def __init__(self, kind: str, task: Task, weights: bytes, statistics: bytes | None) -> None:
        stored = zipfile.ZipFile(io.BytesIO(weights)).read("policy.pth")
        state = torch.load(io.BytesIO(stored), map_location="cpu", weights_only=True)
        self.kind, self.largest_action = kind, task.action_high[0]
        self.layers = [(state[f"{name}.weight"].numpy(), state[f"{name}.bias"].numpy()) for name in ACTING_LAYERS[kind]]
        self.statistics = mean_and_variance(statistics) if statistics else None
        self.acting_parameters = sum(weight.size + bias.size for weight, bias in self.layers)
        self.stored_parameters = sum(tensor.numel() for tensor in state.values())

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        if self.statistics:
            mean, variance = self.statistics
            observations = np.clip((observations - mean) / np.sqrt(variance + 1e-8), -10, 10)
        return self.unnormalised(observations)

    def unnormalised(self, observations: np.ndarray) -> np.ndarray:
        x = observations.astype(np.float32)
        for weight, bias in self.layers[:-1]:
            x = x @ weight.T + bias
            x = np.tanh(x) if self.kind == "ppo" else np.maximum(x, 0)
        x = x @ self.layers[-1][0].T + self.layers[-1][1]
        if self.kind == "ppo":
            return np.clip(x, -self.largest_action, self.largest_action)
        return np.tanh(np.clip(x, -2, 2) if self.kind == "sac" else x) * self.largest_action

    def with_raw_first_observation(self) -> Policy:
        """For one batch of episodes, as the authors evaluated it on Pendulum."""
        opening = [self.unnormalised]
        return lambda observations: (opening.pop() if opening else self)(observations)
