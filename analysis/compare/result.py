"""What a comparison found."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import pandas as pd

from replab.analysis.compare import display
from replab.analysis.compare.samples import Samples


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """The result of `replab.compare`. Printing it gives what the command prints, and a notebook shows its tables."""

    samples: Samples
    baseline: str | None
    lower_is_better: bool
    #: One row for each group, as in groups.csv.
    groups: pd.DataFrame
    #: One row for each pair of groups that was compared, as in pairs.csv.
    pairs: pd.DataFrame
    #: What the results allow one to say.
    sentence: str
    #: What limits that.
    notes: list[str]
    #: One row for each group and task, as in tasks.csv. It is empty without `across`.
    tasks: pd.DataFrame = field(default_factory=pd.DataFrame)
    #: The performance profiles: `group`, `threshold`, the `share` of runs that are better, `ci_low` and `ci_high`.
    profiles: pd.DataFrame = field(default_factory=pd.DataFrame)

    def save(self, folder: str | PathLike[str], curves: pd.DataFrame | None = None) -> list[Path]:
        """Write the tables and figure.pdf, as --out does. `curves`, from `load_curves`, adds them to the figure.

        Raises `InputError`, and writes nothing, if that would replace a file that is not replab's own.
        """
        return display.write(self, Path(folder).expanduser(), curves)

    def leading(self, count: int = display.MAX_GROUPS_SHOWN) -> pd.DataFrame:
        """The best groups and the baseline, in the order of `groups`."""
        column, ascending = ("mean_rank", True) if self.samples.across else ("mean", self.lower_is_better)
        best = self.groups[column].rank(method="first", ascending=ascending, na_option="bottom")
        return self.groups[best.mask(self.groups["group"] == self.baseline, 0).rank() <= count]

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)
