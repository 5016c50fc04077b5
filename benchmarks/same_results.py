"""Whether two runs of one command gave the same numbers and verdicts."""

import json
import re

from lab import Lab

#: Columns that tell when, where or from which version of the code a result came.
BOOKKEEPING = re.compile(r".*_ids?|.*seconds|peak_memory_mb|amendments?|code.*|git_commit|protocol_hash|machine_kind")
#: Text that is part of a result. Other text, such as a verdict's reason, may be reworded.
RESULT_TEXT = {"claim", "verdict", "grade", "status", "counted", "method", "env", "panel", "cohort"}


def differences(old: Lab, new: Lab, study: str) -> list[str]:
    """The tables of `old`, and the curves, in which `new` has anything else. Numbers have to agree in every digit."""
    names = sorted(path.stem for path in old.outputs.glob(f"{study}/runs/tables/*.csv"))
    assert names, "there is no table to compare"
    found = [problem for name in names if (problem := _compare(name, old.table(name, study), new.table(name, study)))]
    return found + ["the curves"] * (_curves(old, study) != _curves(new, study))


def _compare(name: str, old: list[dict[str, str]], new: list[dict[str, str]]) -> str:
    if len(old) != len(new):
        return f"{name}.csv has {len(new)} rows for {len(old)}"
    columns = [column for column in (old[0] if old else []) if _is_result(column, [row[column] for row in old])]
    before, now = (sorted([row.get(column, "?") for column in columns] for row in rows) for rows in (old, new))
    changed = [
        column for i, column in enumerate(columns) if any(a[i] != b[i] for a, b in zip(before, now, strict=True))
    ]
    return f"{name}.csv in {', '.join(changed)}" if changed else ""


def _is_result(column: str, values: list[str]) -> bool:
    try:
        numbers = [float(value) for value in values if value]
    except ValueError:
        return column in RESULT_TEXT
    return bool(numbers) and not BOOKKEEPING.fullmatch(column)


def _curves(lab: Lab, study: str) -> list[tuple[int, str]]:
    attempts = lab.evidence(study).attempts
    return sorted((attempt.unit.seed, json.dumps(attempt.curve(), sort_keys=True)) for attempt in attempts)
