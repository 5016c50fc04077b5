"""A comparison as text for the terminal, as HTML for a notebook, and as files for a paper."""

import html
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from replab.analysis.compare.interval import estimate_text, rounded
from replab.analysis.compare.wording import LEFT_OUT, p_text
from replab.analysis.statistics import MIN_RUNS_FOR_BOOTSTRAP
from replab.analysis.tables.files import Table
from replab.analysis.tables.saving import save_files

if TYPE_CHECKING:
    from replab.analysis.compare.result import Comparison

#: A table as text. Its first row is the header, and its first column holds names.
Rows = list[list[str]]

MAX_GROUPS_SHOWN, MAX_PAIRS_SHOWN, MAX_TASKS_SHOWN, MAX_COLUMNS_SHOWN = 20, 10, 30, 6
MEASURES = {"mean": "mean", "median": "median", "iqm": "IQM", "optimality_gap": "optimality gap"}
TASK_KEY = "each task's mean ± its 95% interval; {} is better than every other on that task (t-tests, Holm p < 0.05)"
LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "-": "-{}", "`": r"\textasciigrave{}"}
)


def as_text(comparison: "Comparison") -> str:
    """The leading groups, the pairs if they are few, the notes and the sentence."""
    tables, remarks = shown(comparison)
    return "\n\n".join([*map(_aligned, tables), "\n".join(remarks)])


def as_html(comparison: "Comparison") -> str:
    tables, remarks = shown(comparison)
    blocks = [
        pd.DataFrame(filter(None, rows), columns=header).to_html(index=False, border=0) for header, *rows in tables
    ]
    # Jupyter would read the text between two dollar signs as a formula.
    blocks += [f"<p>{html.escape(remark)}</p>" for remark in remarks]
    return f"<div class='tex2jax_ignore mathjax_ignore'>{''.join(blocks)}</div>"


def shown(comparison: "Comparison") -> tuple[list[Rows], list[str]]:
    """The tables, cut to what fits a screen, and the lines that follow them."""
    groups = comparison.leading(MAX_COLUMNS_SHOWN if comparison.samples.across else MAX_GROUPS_SHOWN)
    tables, remarks = [_main_table(comparison, groups, MAX_TASKS_SHOWN)], []
    if comparison.samples.across:
        remarks.append(f"The table has {TASK_KEY.format('a mean with *')}.")
        if (tasks := comparison.tasks["task"].nunique()) > MAX_TASKS_SHOWN:
            remarks.append(f"It shows {MAX_TASKS_SHOWN} of the {tasks} tasks; tasks.csv (--out) has them all.")
    if more := len(comparison.groups) - len(groups):
        remarks.append(
            f"The table leaves out {more} more groups, which are no better; groups.csv (--out) has them all."
        )
    if (0 if comparison.samples.across else 1) < len(comparison.pairs) <= MAX_PAIRS_SHOWN:
        tables.append(_pair_table(comparison))
    return tables, [*remarks, *comparison.notes, comparison.sentence]


def tables_of(comparison: "Comparison") -> dict[str, Table]:
    frames = {"groups.csv": comparison.groups, "pairs.csv": comparison.pairs, "tasks.csv": comparison.tasks}
    return {name: Table.of(frame) for name, frame in frames.items() if len(frame.columns)}


def write(comparison: "Comparison", folder: Path, curves: pd.DataFrame | None = None) -> list[Path]:
    """The same comparison gives the same bytes. Every file is made before any is replaced."""
    from replab.analysis.compare.figure import figures_of, for_paper
    from replab.analysis.figures.pdf import as_pdf

    files: dict[str, bytes | None] = {name: b"".join(table.chunks()) for name, table in tables_of(comparison).items()}
    files.setdefault("tasks.csv", None)
    files["table.tex"] = _latex(comparison).encode(errors="backslashreplace")
    files["figure.pdf"] = as_pdf(for_paper(figures_of(comparison, curves)))
    return save_files(folder, files)


def short_name(comparison: "Comparison", group: str) -> str:
    """`PPO` for `method=PPO`. A number or a truth value would say too little without its key."""
    keys, value = comparison.samples.settings.columns, group.partition("=")[2]
    return (
        value
        if len(keys) == 1 and keys[0] != "cell" and re.match(r"(?i)(?!(true|false|null)$)[^\W\d]", value)
        else group
    )


def is_approximate(comparison: "Comparison", *groups: str) -> bool:
    return bool(comparison.tasks["n"][comparison.tasks["group"].isin(groups)].min() < MIN_RUNS_FOR_BOOTSTRAP)


def _main_table(comparison: "Comparison", groups: pd.DataFrame, most_tasks: int | None = None) -> Rows:
    counts = [column for column in LEFT_OUT if groups[column].any()]
    if not comparison.samples.across:
        header = ["n", "mean", "95% interval", "median", "IQM", *(column.replace("_", " ") for column in counts)]
        rows, width = [[comparison.samples.metric, *header]], _usual_width(groups)
        for row in groups.to_dict("records"):
            mean, median, iqm = (
                estimate_text(row[key], row["ci_low"], row["ci_high"], width) for key in ("mean", "median", "iqm")
            )
            rows.append([row["group"], str(row["n"]), *mean, median[0], iqm[0], *(str(row[key]) for key in counts)])
        return rows
    groups = groups[groups["n"] > 0]
    rows = [[comparison.samples.metric, *(short_name(comparison, name) for name in groups["group"])]]
    tasks = comparison.tasks[comparison.tasks["group"].isin(groups["group"])]
    for task, cells in list(tasks.groupby("task", sort=False))[:most_tasks]:
        width = _usual_width(cells)
        margins = [
            "" if math.isnan(half) else f" ± {rounded(half, width)}" for half in cells["ci_high"] - cells["mean"]
        ]
        texts = zip(cells["best"], cells["mean"], margins, strict=True)
        rows.append([task, *("*" * best + rounded(mean, width) + margin for best, mean, margin in texts)])
    rows += [[], ["runs", *map(str, groups["n"])], *([key.replace("_", " "), *map(str, groups[key])] for key in counts)]
    rows.append(["mean rank", *(f"{rank:.2f}" for rank in groups["mean_rank"])])
    for key in filter(groups.__contains__, MEASURES):
        ends = groups[["group", key, f"{key}_ci_low", f"{key}_ci_high"]].to_numpy()
        width = (groups[f"{key}_ci_high"] - groups[f"{key}_ci_low"]).max()
        rows.append(
            [MEASURES[key], *(_with_interval(row, width, is_approximate(comparison, name)) for name, *row in ends)]
        )
    return rows


def _pair_table(comparison: "Comparison") -> Rows:
    pairs, width = comparison.pairs, _usual_width(comparison.pairs)
    if comparison.samples.across:
        rows = [["a against b", "P(a is better)", "tasks won", "tied", "lost", "Holm p"]]
        for a, b, *estimate, won, tied, lost, _, p in pairs.to_numpy():
            probability = _with_interval(estimate, 0.1, is_approximate(comparison, a, b))
            names = f"{short_name(comparison, a)} against {short_name(comparison, b)}"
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


def _latex(comparison: "Comparison") -> str:
    def text(cell: str) -> str:
        # In braces, or the line break before it would take a leading [ or * as its own.
        return "{" + " ".join(cell.split()).translate(LATEX) + "}"

    def number(cell: str) -> str:
        formula = re.sub(r"e\+?(-?)0?(\d+)", r"\\times10^{\1\2}", cell).replace("±", r"\pm").replace(" ~", r"\;{\sim}")
        formula = formula.replace(" [", r"\;[")
        return "--" if cell == "-" else rf"$\mathbf{{{formula[1:]}}}$" if cell.startswith("*") else f"${formula}$"

    header, *rows = _main_table(comparison, comparison.groups)
    key = [f"It has {TASK_KEY.format('a mean in bold').replace('±', '+-')}."] if comparison.samples.across else []
    lines = [
        *(f"% {' '.join(line.split())}" for line in ["Needs booktabs.", *key, *comparison.notes, comparison.sentence]),
        rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
        *(r"\toprule", " & ".join(map(text, header)) + r" \\", r"\midrule"),
        *(" & ".join([text(row[0]), *map(number, row[1:])]) + r" \\" if row else r"\midrule" for row in rows),
        *(r"\bottomrule", r"\end{tabular}"),
    ]
    return "\n".join(lines) + "\n"


def _usual_width(frame: pd.DataFrame) -> float:
    return (frame["ci_high"] - frame["ci_low"]).dropna().median()


def _aligned(rows: Rows) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*filter(None, rows), strict=True))
    return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) if row else "" for row in rows)
