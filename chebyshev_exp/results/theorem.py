"""The rows of the theorem's audit."""

from chebyshev_exp import outputs
from replab.packaged import Attempt
from replab.results import UNIT_COLUMNS, Table, joined_rows


def theorem_audit(attempts: list[Attempt]) -> Table:
    audited, columns = [a for a in attempts if outputs.AUDIT in a.files], [*outputs.AUDIT_COLUMNS, *UNIT_COLUMNS]
    # Most sweeps have none, and are spared the import of pandas.
    return Table.of(joined_rows(audited, outputs.AUDIT).reindex(columns=columns)) if audited else Table(columns, [])


def audit_means(attempt: Attempt) -> dict[str, float]:
    return joined_rows([attempt], outputs.AUDIT)[list(outputs.AUDIT_COLUMNS)].mean().to_dict()
