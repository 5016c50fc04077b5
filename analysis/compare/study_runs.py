"""What the frame of a replab study tells a comparison, beyond what any table of results does."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from replab.analysis.compare.columns import listed
from replab.analysis.compare.grids import row_numbers

COLUMNS = {"seed", "status", "cell", "cell_id", "cohort", "exploratory", "mixed_code", "code_version", "machine_kind"}


def is_from_study(frame: pd.DataFrame) -> bool:
    return COLUMNS.issubset(frame) and pd.api.types.is_bool_dtype(frame["exploratory"])


def study_rows(frame: pd.DataFrame, about: Mapping[str, Any], notes: list[str]) -> pd.DataFrame:
    """The rows to compare: with the failed units that `load_runs` leaves out, and without the trials of tuning."""
    filtered = about.get("results", 0) > (frame["status"] == "succeeded").sum()
    notes += [f"Before the runs were filtered: {note}" if filtered else note for note in about.get("caveats", [])]
    for column in ("carried_over", "mixed_inputs") if "caveats" not in about else ():
        if column in frame and (found := [text for text in frame[column].dropna().unique() if text]):
            notes.append(f"The column {column} says: {listed(found)}.")
    if absent := about.get("without_result"):
        lost = pd.DataFrame(absent, columns=["cell_id", "cohort", "seed", "status"])
        # Cells and seeds that the caller has filtered out stay out.
        lost = lost[lost["seed"].isin(frame["seed"]) | ~lost["seed"].isin(about["seeds"])]
        cells = frame.drop_duplicates(["cell_id", "cohort"]).drop(columns=["seed", "status"])
        lost = lost.merge(cells).assign(**{name: math.nan for name in about["metrics"] if name in frame})
        frame = pd.concat([frame, lost], ignore_index=True) if len(lost) else frame
    trials = frame["cohort"] == "tuning"
    if about.get("tuned") and trials.any() and not trials.all():
        notes.append(f"The {trials.sum()} units of tuning are left out, because they flatter the settings they chose.")
        frame = frame[~trials]
    return frame


def study_notes(
    frame: pd.DataFrame,
    units: pd.DataFrame,
    keys: Sequence[str],
    differing: Sequence[str],
    within: Sequence[str | None],
) -> list[str]:
    """What may account for a difference, apart from these keys. Those `within` are meant to differ within a group."""
    # The options of one choice, such as `algo.name` or a config group, differ in their own keys as a matter of course.
    choices = tuple(f"{_package(key)}." for key in keys)
    unnamed = [key for key in differing if key not in keys and not key.startswith(choices)]
    notes = [f"The units also differ in {listed(unnamed)}."] if unnamed else []
    used, units = frame[units["value"].notna()], units[units["value"].notna()]
    by_group = used.groupby(units["group"], sort=False)
    settings = used[list(filter(None, within))].assign(**{" task": units["task"]})
    meant = pd.Series(row_numbers(settings, list(settings)), units.index)
    for text, found in {
        "Several cells are pooled in {}.": by_group["cell_id"].nunique()
        > meant.groupby(units["group"], sort=False).nunique(),
        "Exploratory: the runs of {} lie outside any protocol.": by_group["exploratory"].any(),
        "Versions of the code are mixed within {}.": by_group["mixed_code"].any(),
    }.items():
        if found.any():
            notes.append(text.format("every group" if found.all() and len(found) > 1 else listed(found.index[found])))
    for column, kinds in {"code_version": "versions of the code", "machine_kind": "kinds of CPU"}.items():
        if (count := len(set(used[column]) - {""})) > 1:
            notes.append(f"The units ran on {count} {kinds}, which may account for a difference.")
    return notes


def _package(choice: str) -> str:
    """Where a choice has its keys. Hydra writes a config group as `model/encoder` or `model@teacher`."""
    return choice.removesuffix(".name").removeprefix("choice.").rpartition("@")[2].replace("/", ".")
