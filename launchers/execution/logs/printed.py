"""Reads metrics from what a command printed."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from replab.launchers.evidence.files import tail_of
from replab.launchers.execution.logs.readers import PART_COLUMNS, number_in, step_in
from replab.launchers.model.config import Json

LONGEST_LAST_LINE = 2**24
COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
#: A pattern such as `loss (?P<loss>\S+)` also takes what ends the number's phrase.
PUNCTUATION = ",;:.%)]}|"
#: What torch, NumPy or a list prints before a number, as `tensor(`.
WRAPPING = re.compile(r"^(?:[A-Za-z][\w.]*\()?[(\[]*")
#: `1,234` alone may have a decimal comma.
WITH_THOUSANDS = re.compile(r"-?\d{1,3},\d{3}((,\d{3})*\.\d+|(,\d{3})+)")


def last_object(output: Path) -> Json | None:
    """The JSON object on the last line that is not blank, if there is one."""
    if not output.exists():
        return None
    lines = tail_of(output, LONGEST_LAST_LINE).decode(errors="replace").rstrip()
    last = lines[max(lines.rfind("\n"), lines.rfind("\r")) + 1 :]
    try:
        found = json.loads(COLOURS.sub("", last))
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def printed_points(output: Path, patterns: Sequence[str], growing: bool = False) -> list[Json]:
    """A point for each match of a pattern in a line, with the numbers of its named groups.

    A match without a step is at the step before it. Where no pattern has a step, each counts its own matches.
    """
    if not patterns or not output.exists():
        return []
    compiled = [re.compile(pattern) for pattern in patterns]
    has_steps = any("step" in pattern.groupindex for pattern in compiled)
    points, counts = [], dict.fromkeys(compiled, 0)
    step: float = 0
    with output.open(encoding="utf-8", errors="replace") as lines:
        for line in lines:
            if growing and not line.endswith("\n"):
                break
            plain = COLOURS.sub("", line.rstrip("\n"))
            for pattern in compiled:
                for match in pattern.finditer(plain):
                    groups = {name: _bare(text) for name, text in match.groupdict().items() if text}
                    counts[pattern] += 1
                    step = step_in(groups.pop("step", "").replace(",", ""), step) if has_steps else counts[pattern]
                    points.append(_point(step, groups))
    return points


def _bare(text: str) -> str:
    text = WRAPPING.sub("", text).rstrip(PUNCTUATION)
    return text.replace(",", "") if WITH_THOUSANDS.fullmatch(text) else text


def _point(step: float, groups: dict[str, str]) -> Json:
    point: Json = {"step": step}
    for name, text in groups.items():
        if name in PART_COLUMNS:
            point["part"] = f"{name}_{text}"
        elif (value := number_in(text)) is not None:
            point[name] = value
    return point
