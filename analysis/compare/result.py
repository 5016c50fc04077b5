"""What a comparison found."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import pandas as pd

from replab.analysis.compare import display
from replab.analysis.compare.samples import Samples
from replab.analysis.tables.saving import save_files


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
    #: The options that would lift a limit.
    advice: list[str]
    #: One row for each group and task, as in tasks.csv. It is empty without `across`.
    tasks: pd.DataFrame = field(default_factory=pd.DataFrame)
    #: The performance profiles: `group`, `threshold`, the `share` of runs that are better, `ci_low` and `ci_high`.
    profiles: pd.DataFrame = field(default_factory=pd.DataFrame)
    #: One row for each key and each pair of keys, as in effects.csv, and a sentence on them. Both need a full grid.
    effects: pd.DataFrame = field(default_factory=pd.DataFrame)
    which_keys: str = ""

    def save(self, folder: str | PathLike[str], curves: pd.DataFrame | None = None) -> list[Path]:
        """Write the tables and the figures, as --out does. `curves`, from `load_curves`, adds their figures.

        The same comparison gives the same bytes. Raises `InputError`, and writes nothing, if that would replace a file
        that is not replab's own.
        """
        from replab.analysis.compare.figure import PAPER_FILES, pdfs_of

        outdated: dict[str, bytes | None] = dict.fromkeys([*display.TABLE_FILES, *PAPER_FILES])
        return save_files(Path(folder).expanduser(), outdated | display.files_of(self) | pdfs_of(self, curves))

    def leading(self, count: int = display.MAX_GROUPS_SHOWN) -> pd.DataFrame:
        """That many of the best groups, the best first. The baseline is always among them."""
        ranked = self.groups.sort_values("rank", kind="stable")
        places = pd.Series(range(1, len(ranked) + 1), ranked.index).mask(ranked["group"] == self.baseline, 0)
        return ranked[places.rank() <= count]

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)
