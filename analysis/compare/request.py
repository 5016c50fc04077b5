"""What a comparison is asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

#: New names by the old ones, or texts of the form OLD=NEW.
Labels = Mapping[str, str] | Sequence[str]


@dataclass(frozen=True)
class Request:
    """The fields are the arguments of `replab.compare`, which explains them."""

    metric: str | None = None
    by: Sequence[str] = ()
    across: str | None = None
    seed: str | None = None
    status: str | None = None
    example: str | None = None
    cluster: str | None = None
    step: str | None = None
    folds: int | None = None
    worst: float | None = None
    lower_is_better: bool | None = None
    label: Labels = ()

    @property
    def columns(self) -> list[str]:
        """The columns that it names, apart from the metric."""
        roles = (*self.by, self.across, self.seed, self.status, self.example, self.cluster, self.step)
        return [name for name in roles if name and name != "none"]
