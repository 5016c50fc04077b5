"""A checkpoint's deterministic policy, in NumPy."""

from pickle import UnpicklingError
from zipfile import BadZipFile

import numpy as np

from chebyshev_exp.episodes import Policy
from chebyshev_exp.schema import Baselines, Zoo
from chebyshev_exp.tasks import Task
from chebyshev_exp.zoo.files import read_checkpoint
from chebyshev_exp.zoo.statistics import mean_and_variance
from chebyshev_exp.zoo.weights import tensors
from replab.packaged import InputError, require

#: The layers between an observation and its action.
ACTING_LAYERS = {
    "ars": ("action_net.0", "action_net.2"),
    "ppo": ("mlp_extractor.policy_net.0", "mlp_extractor.policy_net.2", "action_net"),
    "sac": ("actor.latent_pi.0", "actor.latent_pi.2", "actor.mu"),
    "tqc": ("actor.latent_pi.0", "actor.latent_pi.2", "actor.mu"),
}


class Network:
    def __init__(self, kind: str, task: Task, weights: bytes, statistics: bytes | None) -> None:
        state, names = tensors(weights), ACTING_LAYERS[kind]
        # With gSDE, the actor's last layer is followed by a clip.
        self.mean_limit = 2 if "actor.mu" in names and "actor.mu.0.weight" in state else np.inf
        names = (*names[:-1], f"{names[-1]}.0") if self.mean_limit == 2 else names
        stacks = tuple({name.rstrip("0123456789") for name in names})
        found = {key.removesuffix(".weight") for key in state if key.startswith(stacks) and key.endswith(".weight")}
        require(found == set(names), f"algo.network={kind} does not fit algo.weights: its layers are {names}")
        self.layers = [(state[f"{name}.weight"], state[f"{name}.bias"]) for name in names]
        sizes = (self.layers[0][0].shape[1], len(self.layers[-1][0]))
        fits = sizes == (len(task.observation_low), len(task.action_low))
        require(fits, f"algo.weights maps {sizes[0]} observations to {sizes[1]} actions, which {task.gym_id} does not")
        self.kind, (self.low, self.high) = kind, np.array([task.action_low, task.action_high], np.float32)
        self.statistics = mean_and_variance(statistics) if statistics else None
        self.acting_parameters = sum(weight.size + bias.size for weight, bias in self.layers)
        self.stored_parameters = sum(tensor.size for tensor in state.values())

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
            return np.clip(x, self.low, self.high)
        squashed = np.tanh(np.clip(x, -self.mean_limit, self.mean_limit))
        return (self.high + self.low) / 2 + squashed * ((self.high - self.low) / 2)

    def with_raw_first_observation(self) -> Policy:
        """For one batch of episodes, as the authors evaluated it on Pendulum."""
        opening = [self.unnormalised]
        return lambda observations: (opening.pop() if opening else self)(observations)


def load_network(zoo: Zoo, source: Baselines, task: Task) -> Network:
    try:
        return Network(zoo.network, task, *read_checkpoint(zoo, source))
    except (AttributeError, BadZipFile, KeyError, UnpicklingError) as error:
        raise InputError(f"algo.weights and algo.statistics are not a checkpoint like the Zoo's ({error!r})") from error
