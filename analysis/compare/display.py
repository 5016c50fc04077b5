"""A comparison as text for the terminal, as HTML for a notebook, and as tables for a paper."""

import html
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from replab.analysis.compare import latex
from replab.analysis.compare.interval import estimate_text, rounded
from replab.analysis.compare.names import group_names, short_name
from replab.analysis.compare.wording import LEFT_OUT, p_text
from replab.analysis.statistics import MIN_RUNS_FOR_BOOTSTRAP
from replab.analysis.tables.files import Table

if TYPE_CHECKING:
    from replab.analysis.compare.result import Comparison

#: A table as text. Its first row is the header, its first column holds names, and an empty row is a rule.
Rows = list[list[str]]

MAX_GROUPS_SHOWN, MAX_PAIRS_SHOWN, MAX_TASKS_SHOWN, MAX_COLUMNS_SHOWN, MAX_TERMS_SHOWN = 20, 10, 30, 6, 10
MEASURES = {"mean": "mean", "median": "median", "iqm": "IQM", "optimality_gap": "optimality gap"}
TASK_KEY = "each task's mean ± its 95% interval; {} is better than every other on that task (t-tests, Holm p < 0.05)"
TABLE_FILES = ("groups.csv", "pairs.csv", "tasks.csv", "effects.csv", "table.tex", "effects.tex")


def as_text(comparison: "Comparison") -> str:
    """The leading groups, the pairs if they are few, the notes and the sentence."""
    tables, remarks = shown(comparison, advice=True)
    return "\n\n".join([*map(_aligned, tables), "\n".join(remarks)])


def as_html(comparison: "Comparison") -> str:
    tables, remarks = shown(comparison, advice=True)
    blocks = [
        pd.DataFrame(filter(None, rows), columns=header).to_html(index=False, border=0) for header, *rows in tables
    ]
    # Jupyter would read the text between two dollar signs as a formula.
    blocks += [f"<p>{html.escape(remark)}</p>" for remark in remarks]
    return f"<div class='tex2jax_ignore mathjax_ignore'>{''.join(blocks)}</div>"


def shown(comparison: "Comparison", advice: bool = False) -> tuple[list[Rows], list[str]]:
    """The tables, cut to what fits a screen, and the lines that follow them."""
    across, remarks = comparison.samples.across, []
    groups = comparison.leading(MAX_COLUMNS_SHOWN if across else MAX_GROUPS_SHOWN)
    if across:
        tables = [task_table(comparison, groups, MAX_TASKS_SHOWN)]
        remarks.append(f"The table has {TASK_KEY.format('a mean with *')}.")
        if (tasks := comparison.tasks["task"].nunique()) > MAX_TASKS_SHOWN:
            remarks.append(f"It shows {MAX_TASKS_SHOWN} of the {tasks} tasks; tasks.csv (--out) has them all.")
    else:
        names = [comparison.samples.metric, *groups["group"]]
        tables = [[[name, *row] for name, row in zip(names, _numbers(groups, marked=False), strict=True)]]
    if more := len(comparison.groups) - len(groups):
        remarks.append(f"The table leaves out {more:,} more groups, which are no better; groups.csv (--out) has them.")
    if (0 if across else 1) < len(comparison.pairs) <= MAX_PAIRS_SHOWN:
        tables.append(_pair_table(comparison))
    if len(comparison.effects):
        tables.append(effect_table(comparison.effects[:MAX_TERMS_SHOWN]))
    remarks += [*comparison.notes, *(comparison.advice if advice else []), comparison.which_keys, comparison.sentence]
    return tables, list(filter(None, remarks))


def tables_of(comparison: "Comparison") -> dict[str, Table]:
    frames = (comparison.groups, comparison.pairs, comparison.tasks, comparison.effects)
    return {name: Table.of(frame) for name, frame in zip(TABLE_FILES, frames, strict=False) if len(frame.columns)}


def files_of(comparison: "Comparison") -> dict[str, bytes]:
    """The tables as CSV and as LaTeX."""
    files = {name: b"".join(table.chunks()) for name, table in tables_of(comparison).items()}
    groups, comments = comparison.leading(len(comparison.groups)), [*comparison.notes, comparison.sentence]
    if comparison.samples.across:
        key = f"It has {TASK_KEY.format('a mean in bold').replace('±', '+-')}."
        files["table.tex"] = latex.tabular(task_table(comparison, groups), 1, [key, *comments])
    else:
        keys, numbers = key_columns(comparison, groups), _numbers(groups, marked=True)
        numbers[0][1] = f"mean {comparison.samples.metric}"
        names = [list(keys), *keys.to_numpy().tolist()]
        key = "The rows are ranked. A mean is bold only if it is better than every other (t-tests, Holm p < 0.05)."
        rows = [[*name, *row] for name, row in zip(names, numbers, strict=True)]
        files["table.tex"] = latex.tabular(rows, len(keys.columns), [key, *comments])
    if len(comparison.effects):
        files["effects.tex"] = latex.tabular(effect_table(comparison.effects), 1, [comparison.which_keys])
    return files


def key_columns(comparison: "Comparison", groups: pd.DataFrame) -> pd.DataFrame:
    """These groups' values of each key, as text. Groups that keys do not name have one column, of their names."""
    settings = comparison.samples.settings
    by_keys = len(settings.columns) == 1 or list(settings.index) == group_names(settings)
    if not by_keys or list(settings) in ([], ["cell"]):
        return pd.DataFrame({"group": groups["group"]})
    own = settings.loc[groups["group"]]
    return own.where(own.notna(), "null").set_axis(groups.index)


def is_approximate(comparison: "Comparison", *groups: str) -> bool:
    return bool(comparison.tasks["n"][comparison.tasks["group"].isin(groups)].min() < MIN_RUNS_FOR_BOOTSTRAP)


def task_table(comparison: "Comparison", groups: pd.DataFrame, most_tasks: int | None = None) -> Rows:
    """A column for each of these groups, a row for each task, and then the measures over all tasks."""
    samples, counts = comparison.samples, _counted(groups)
    groups = groups[groups["n"] > 0]
    rows = [[samples.metric, *(short_name(samples.settings, name) for name in groups["group"])]]
    for task, cells in list(comparison.tasks.groupby("task", sort=False))[:most_tasks]:
        cells = cells.set_index("group").loc[groups["group"]]
        width, row = _usual_width(cells), [task]
        for best, mean, high in cells[["best", "mean", "ci_high"]].itertuples(index=False):
            margin = "" if math.isnan(high) else f" ± {rounded(high - mean, width)}"
            row.append("*" * best + rounded(mean, width) + margin)
        rows.append(row)
    rows += [[], ["runs", *map(str, groups["n"])], *([key.replace("_", " "), *map(str, groups[key])] for key in counts)]
    rows.append(["mean rank", *(f"{rank:.2f}" for rank in groups["mean_rank"])])
    for key in MEASURES if len(comparison.profiles) else ():
        ends = groups[["group", key, f"{key}_ci_low", f"{key}_ci_high"]].to_numpy()
        width = (groups["mean_ci_high"] - groups["mean_ci_low"]).max()
        width = (groups[f"{key}_ci_high"] - groups[f"{key}_ci_low"]).fillna(width).max()
        rows.append(
            [MEASURES[key], *(_with_interval(row, width, is_approximate(comparison, name)) for name, *row in ends)]
        )
    return rows


def effect_table(effects: pd.DataFrame) -> Rows:
    rows = [["effect of", "share of variance", "F", "Holm p"]]
    for row in effects.itertuples():
        share = "-" if math.isnan(row.share) else f"{row.share:.1%}"
        rows.append([row.term, share, rounded(row.F, row.F), p_text(row.p_holm)])
    return rows


def _counted(groups: pd.DataFrame) -> list[str]:
    """The columns of counts that are worth showing."""
    return [*groups.filter(["reached"]), *(column for column in LEFT_OUT if groups[column].any())]


def _numbers(groups: pd.DataFrame, marked: bool) -> Rows:
    """A header, and each group's numbers on one task. If `marked`, the mean of a group that is best has a *."""
    counts, width = _counted(groups), _usual_width(groups)
    rows = [["n", "mean", "95% interval", "median", "IQM", *(column.replace("_", " ") for column in counts)]]
    for row in groups.to_dict("records"):
        (mean, interval), (median, _), (iqm, _) = (
            estimate_text(row[key], row["ci_low"], row["ci_high"], width) for key in ("mean", "median", "iqm")
        )
        mark = "*" if marked and row["best"] else ""
        rows.append([str(row["n"]), mark + mean, interval, median, iqm, *(str(row[key]) for key in counts)])
    return rows


def _pair_table(comparison: "Comparison") -> Rows:
    pairs, width, settings = comparison.pairs, _usual_width(comparison.pairs), comparison.samples.settings
    if comparison.samples.across:
        rows = [["a against b", "P(a is better)", "tasks won", "tied", "lost", "Holm p"]]
        for a, b, *estimate, won, tied, lost, _, p in pairs.to_numpy():
            probability = _with_interval(estimate, 0.1, is_approximate(comparison, a, b))
            names = f"{short_name(settings, a)} against {short_name(settings, b)}"
            rows.append([names, probability, str(won), str(tied), str(lost), p_text(p)])
        return rows
    rows = [["pair", "difference", "95% interval", "test", "Holm p"]]
    for row in pairs.itertuples():
        test = "none" if pd.isna(row.p) else "paired" if row.paired else "Welch"
        difference = estimate_text(row.mean_difference, row.ci_low, row.ci_high, width)
        rows.append([f"{row.a} - {row.b}", *difference, test, p_text(row.p_holm)])
    return rows


def _with_interval(estimate: Sequence[float], width: float, approximate: bool) -> str:
    value, low, high = estimate
    interval = f" {'~' * approximate}[{rounded(low, width)}, {rounded(high, width)}]"
    return rounded(value, width if width > 0 else abs(value)) + ("" if math.isnan(low) else interval)


def _usual_width(frame: pd.DataFrame) -> float:
    return (frame["ci_high"] - frame["ci_low"]).dropna().median()


def _aligned(rows: Rows) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*filter(None, rows), strict=True))
    return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) if row else "" for row in rows)
