"""Tables of text as LaTeX. Users' names stay text."""

import re
import unicodedata
from collections.abc import Sequence

SPECIAL = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "-": "-{}", "`": r"\textasciigrave{}"}
    | {"×": r"$\times$", "±": r"$\pm$", "−": "$-$", "≤": r"$\leq$", "≥": r"$\geq$"}
)
#: The Greek letters that have a command. pdfLaTeX stops at the letters themselves.
GREEK = re.compile("[αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ]")


def tabular(rows: Sequence[Sequence[str]], names: int, comments: Sequence[str]) -> bytes:
    """For booktabs. The first row is the header, an empty one is a rule, and the first `names` columns are text.

    A number with * before it is bold.
    """
    header, *body = rows
    lines = [f"% {' '.join(comment.split())}" for comment in ["Needs booktabs.", *comments]]
    lines += [rf"\begin{{tabular}}{{{'l' * names}{'r' * (len(header) - names)}}}", r"\toprule"]
    lines += [" & ".join(map(_text, header)) + r" \\", r"\midrule"]
    for row in body:
        cells = [*map(_text, row[:names]), *map(_number, row[names:])]
        lines.append(" & ".join(cells) + r" \\" if cells else r"\midrule")
    lines += [r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join(lines).encode(errors="backslashreplace")


def _text(cell: str) -> str:
    text = GREEK.sub(_greek, " ".join(cell.split()).translate(SPECIAL))
    # In braces, or the line break before it would take a leading [ or * as its own.
    return f"{{{text}}}"


def _greek(letter: re.Match[str]) -> str:
    name = unicodedata.name(letter[0]).split()[-1].lower().replace("lamda", "lambda")
    return f"$\\{name.title() if letter[0].isupper() else name}$"


def _number(cell: str) -> str:
    if cell == "-":
        return "--"
    formula = re.sub(r"e\+?(-?)0?(\d+)", r"\\times10^{\1\2}", cell)
    for plain, command in {"±": r"\pm", " ~": r"\;{\sim}", " [": r"\;[", "%": r"\%"}.items():
        formula = formula.replace(plain, command)
    return rf"$\mathbf{{{formula[1:]}}}$" if cell.startswith("*") else f"${formula}$"
