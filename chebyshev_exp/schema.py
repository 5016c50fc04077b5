"""The study's config keys. Their values are in `conf/chebyshev/`."""

from dataclasses import dataclass, field
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING

from replab.packaged import LaunchConfig

AUTHORS_REPOSITORY = "JRC-ISIA/paper-2026-chebyshev-policies-low-dimensional-control-tasks"
AUTHORS_COMMIT = "91e4214e1bb556170ac14fa23d050a2af4c9920d"


@dataclass
class Env:
    name: str = MISSING
    #: As `gymnasium.make` takes it, so `my_module:MyEnv-v0` works.
    gym_id: str = MISSING
    kwargs: dict[str, Any] = field(default_factory=dict)
    #: The range that is scaled to [-1, 1], where the observation space gives none.
    observation_low: list[float] | None = None
    observation_high: list[float] | None = None
    #: Points on each axis of the evaluation grid. A user's environment is reset with the seeds 0 to starts - 1.
    starts: int = 20
    # Defaults for the top-level keys `degree`, `planned_seeds` and `cohorts`.
    degree: int = 3
    seeds: list[int] = field(default_factory=lambda: [0, 123, 246, 369, 492])
    cohorts: int = 10


@dataclass
class Ars:
    name: str = MISSING
    steps: int = MISSING
    learning_rate: float = MISSING
    delta_std: float = MISSING
    n_delta: int = MISSING
    n_top: int = MISSING
    initial_scale: float = MISSING
    #: The paper's `bounds` is the absence of this key from a cell of `ch_ars`, as in the units stored before it.
    normalise: str = "bounds"

    @property
    def as_in_the_paper(self) -> bool:
        return (self.name, self.normalise) == ("ch_ars", "bounds")


@dataclass
class MlpArs(Ars):
    hidden: list[int] = MISSING


@dataclass
class Ppo:
    name: str = MISSING
    steps: int = MISSING
    learning_rate: float = MISSING
    n_steps: int = MISSING
    batch_size: int = MISSING
    n_epochs: int = MISSING
    clip_range: float = MISSING
    clip_range_vf: float = MISSING
    initial_log_sigma: float = MISSING
    gamma: float = MISSING
    gae_lambda: float = MISSING
    ent_coef: float = MISSING
    vf_coef: float = MISSING
    max_grad_norm: float = MISSING


@dataclass
class Reinforce:
    name: str = MISSING
    episodes: int = MISSING
    gamma: float = MISSING
    learning_rate: float = MISSING
    sigma_learning_rate: float = MISSING
    initial_log_sigma: float = MISSING
    selection_episodes: int = MISSING
    selection_seed: int = MISSING


@dataclass
class Analytic:
    name: str = MISSING
    c1: float = MISSING
    c2: float = MISSING


@dataclass
class LeastEffort:
    name: str = MISSING
    guesses: int = MISSING
    iterations: int = MISSING


@dataclass
class Zoo:
    name: str = MISSING
    network: str = MISSING
    #: Paths below `baselines.dir` or `baselines.url`.
    weights: str = ""
    weights_sha256: str = ""
    statistics: str = ""
    statistics_sha256: str = ""
    normalise_first_observation: bool = True


@dataclass
class Baselines:
    dir: str | None = None
    url: str = f"https://raw.githubusercontent.com/{AUTHORS_REPOSITORY}/{AUTHORS_COMMIT}/rl-trained-agents"


@dataclass
class ChebyshevConfig(LaunchConfig):
    env: Env = field(default_factory=Env)
    algo: Any = MISSING
    degree: int = MISSING
    engine: str = MISSING
    cohorts: int = MISSING
    baselines: Baselines = field(default_factory=Baselines)


#: Each method's keys. Any other is a `Zoo`.
ALGOS: dict[str, Any] = {
    "ch_ars": Ars,
    "mlp_ars": MlpArs,
    "ch_ppo": Ppo,
    "ch_reinforce": Reinforce,
    "analytic": Analytic,
    "least_effort": LeastEffort,
}


def register() -> None:
    store = ConfigStore.instance()
    store.store(name="chebyshev_schema", node=ChebyshevConfig)
    for name, node in (ALGOS | {"zoo": Zoo}).items():
        store.store(name=f"{name.removeprefix('ch_')}_schema", node=node)
