"""The rows of the theorem's audit."""

import statistics

from chebyshev_exp import outputs
from replab.analysis.tables import UNIT_COLUMNS, Row, Table, provenance
from replab.launchers.evidence.batch import Attempt


def audit_rows(attempt: Attempt) -> list[Row]:
    rows = [{name: float(text) if text else None for name, text in row.items()} for row in attempt.rows(outputs.AUDIT)]
    whole = ("episode", "phase1_steps", "phase2_steps")
    return [row | {name: int(row[name] or 0) for name in whole} for row in rows]


def audit_means(attempt: Attempt) -> dict[str, float]:
    rows = audit_rows(attempt)
    return {
        name: statistics.fmean(row[name] for row in rows if row[name] is not None) for name in outputs.AUDIT_COLUMNS
    }


def theorem_audit(attempts: list[Attempt]) -> Table:
    rows = [provenance(a) | row for a in attempts if outputs.AUDIT in a.files for row in audit_rows(a)]
    return Table([*outputs.AUDIT_COLUMNS, *UNIT_COLUMNS], rows)
