"""The rows of the theorem's audit."""

from chebyshev_exp import outputs
from replab.analysis.tables import UNIT_COLUMNS, Row, Table, joined_rows
from replab.launchers.evidence.batch import Attempt


def theorem_audit(attempts: list[Attempt]) -> Table:
    rows = joined_rows([attempt for attempt in attempts if outputs.AUDIT in attempt.files], outputs.AUDIT)
    return Table.of(rows.reindex(columns=[*outputs.AUDIT_COLUMNS, *UNIT_COLUMNS]))


def audit_rows(attempt: Attempt) -> list[Row]:
    return theorem_audit([attempt]).rows


def audit_means(attempt: Attempt) -> dict[str, float]:
    return joined_rows([attempt], outputs.AUDIT)[list(outputs.AUDIT_COLUMNS)].mean().to_dict()
