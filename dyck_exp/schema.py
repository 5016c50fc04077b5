"""The study's config keys. Their values are in `conf/dyck/`."""

from dataclasses import dataclass, field
from decimal import Decimal

from omegaconf import MISSING

from replab.packaged import LaunchConfig

#: Of every RMSNorm.
EPSILON = 1e-5
BUCKETS = ("id", "near", "mid", "far")
#: The protocol's checkpoint, then two exploratory alternatives.
CHECKPOINTS = ("selected", "tie_by_loss", "last")


def _power(base: float, exponent: float) -> float:
    """In software, because libm picks its `pow` by the CPU."""
    return float(Decimal(base) ** Decimal(exponent))


@dataclass
class Model:
    p: float = MISSING
    blocks: int = MISSING
    loops: int = MISSING
    bptt_window: int = MISSING
    width: int = MISSING
    heads: int = MISSING
    feed_forward: int = MISSING
    recall: str = MISSING
    schedule: str = MISSING
    n_ref: str = MISSING

    @property
    def depth(self) -> float:
        """N: blocks times the schedule's largest or mean number of loops."""
        varies = self.schedule == "uniform" and self.n_ref == "mean"
        return self.blocks * ((self.loops + 1) / 2 if varies else self.loops)

    @property
    def alpha(self) -> float:
        return _power(2 * self.depth, self.p)

    @property
    def beta(self) -> float:
        return _power(8 * self.depth, -self.p)


@dataclass
class Training:
    steps: int = MISSING
    batch_size: int = MISSING
    adamw_lr: float = MISSING
    muon_lr: float = MISSING
    weight_decay: float = MISSING
    gradient_clip: float = MISSING
    warmup_steps: int = MISSING
    curriculum_start: int = MISSING
    curriculum_steps: int = MISSING


@dataclass
class Validation:
    seed: int = MISSING
    examples: int = MISSING
    every: int = MISSING


@dataclass
class Buckets:
    id: list[int] = MISSING
    near: list[int] = MISSING
    mid: list[int] = MISSING
    far: list[int] = MISSING


@dataclass
class Evaluation:
    seed: int = MISSING
    examples: int = MISSING
    buckets: Buckets = field(default_factory=Buckets)


@dataclass
class DyckConfig(LaunchConfig):
    arithmetic: str = MISSING
    perturbation: int = 0
    model: Model = field(default_factory=Model)
    train: Training = field(default_factory=Training)
    validation: Validation = field(default_factory=Validation)
    evaluation: Evaluation = field(default_factory=Evaluation)
