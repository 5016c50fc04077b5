"""A comparison as text for the terminal, and as files for a paper."""

import re
from pathlib import Path

import pandas as pd

from replab.analysis.compare.comparison import Comparison
from replab.analysis.compare.interval import estimate_text
from replab.analysis.compare.wording import LEFT_OUT, p_text
from replab.analysis.tables import Table

MAX_PAIRS_SHOWN = 10
LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "-": "-{}", "`": r"\textasciigrave{}"}
)


def as_text(comparison: Comparison) -> str:
    """The leading groups, the pairs if they are few, the notes and the sentence."""
    shown = comparison.leading()
    blocks = [_aligned([[comparison.samples.metric, *_header(shown)], *_rows(shown)])]
    if len(shown) < len(comparison.groups):
        blocks[0] += f"\nand {len(comparison.groups) - len(shown)} more groups, with no better mean; --out writes all"
    if 1 < len(comparison.pairs) <= MAX_PAIRS_SHOWN:
        rows, width = [], _usual_width(comparison.pairs)
        for row in comparison.pairs.itertuples():
            test = "none" if pd.isna(row.p) else "paired" if row.paired else "Welch"
            difference = estimate_text(row.mean_difference, row.ci_low, row.ci_high, width)
            rows.append([f"{row.a} - {row.b}", *difference, test, p_text(row.p_holm)])
        blocks.append(_aligned([["pair", "difference", "95% interval", "test", "Holm p"], *rows]))
    return "\n\n".join([*blocks, "\n".join([*comparison.notes, comparison.sentence])])


def write(comparison: Comparison, folder: Path, curves: pd.DataFrame | None = None) -> list[Path]:
    """The same comparison gives the same bytes. Every file is made before any is replaced."""
    from replab.analysis.compare.figure import draw

    files = {
        folder / "groups.csv": _csv(comparison.groups),
        folder / "pairs.csv": _csv(comparison.pairs),
        folder / "table.tex": _latex(comparison).encode(errors="backslashreplace"),
        folder / "figure.pdf": draw(comparison, curves),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        path.write_bytes(content)
    return list(files)


def _csv(frame: pd.DataFrame) -> bytes:
    return b"".join(Table.of(frame).chunks())


def _latex(comparison: Comparison) -> str:
    def text(cell: str) -> str:
        # In braces, or the line break before it would take a leading [ or * as its own.
        return "{" + " ".join(cell.split()).translate(LATEX) + "}"

    def number(cell: str) -> str:
        return "--" if cell == "-" else "$" + re.sub(r"e\+?(-?)0?(\d+)", r"\\times10^{\1\2}", cell) + "$"

    header = [comparison.samples.metric, *_header(comparison.groups)]
    rows = [" & ".join([text(name), *map(number, cells)]) + r" \\" for name, *cells in _rows(comparison.groups)]
    lines = [
        *(f"% {' '.join(line.split())}" for line in ["Needs booktabs.", *comparison.notes, comparison.sentence]),
        rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
        *(r"\toprule", " & ".join(map(text, header)) + r" \\", r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"),
    ]
    return "\n".join(lines) + "\n"


def _left_out(groups: pd.DataFrame) -> list[str]:
    return [column for column in LEFT_OUT if groups[column].any()]


def _header(groups: pd.DataFrame) -> list[str]:
    return ["n", "mean", "95% interval", "median", "IQM", *(column.replace("_", " ") for column in _left_out(groups))]


def _rows(groups: pd.DataFrame) -> list[list[str]]:
    counts, width, rows = _left_out(groups), _usual_width(groups), []
    for row in groups.to_dict("records"):
        mean, median, iqm = (
            estimate_text(row[key], row["ci_low"], row["ci_high"], width) for key in ("mean", "median", "iqm")
        )
        rows.append([row["group"], str(row["n"]), *mean, median[0], iqm[0], *(str(row[key]) for key in counts)])
    return rows


def _usual_width(frame: pd.DataFrame) -> float:
    return (frame["ci_high"] - frame["ci_low"]).dropna().median()


def _aligned(rows: list[list[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows)
