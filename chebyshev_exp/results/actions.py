"""`action_values.csv`: what each fixed or selected policy does on the fixed position-velocity grid."""

import io

import numpy as np

from chebyshev_exp import outputs
from chebyshev_exp.results.findings import Findings
from chebyshev_exp.tasks import task_of
from replab.packaged import Attempt
from replab.results import Table

COLUMNS = ("method", "env", "seed", "attempt_id", "position", "velocity", "action")


def array_of(attempt: Attempt, name: str) -> np.ndarray:
    return np.load(io.BytesIO(attempt.read(name)), allow_pickle=False)


def action_values(findings: Findings) -> Table:
    rows = []
    for env, method in findings.counted:
        attempt = findings.selected((env, method))
        if attempt and outputs.ACTION_FIELD in attempt.files:
            states = task_of(attempt.unit.cell.config["env"]).field_states()
            for values in np.column_stack([states, array_of(attempt, outputs.ACTION_FIELD)]).round(6).tolist():
                rows.append(dict(zip(COLUMNS, (method, env, attempt.unit.seed, attempt.id, *values), strict=True)))
    return Table(COLUMNS, rows)
