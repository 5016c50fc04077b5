"""`parameter_audit.csv`: counts from executable model state, apart from counts from a stated architecture."""

import itertools

from chebyshev_exp.methods import ZOO
from chebyshev_exp.results.findings import MOUNTAINCAR, Findings
from replab.results import Row, Table

#: That the paper means this network is our assumption.
STATED_LAYERS = (2, 64, 64, 1)
EXECUTABLE, STATED = "executable_state", "stated_architecture"
COLUMNS = ("method", "env", "count_source", "counted_part", "parameters", "times_ch_ars", "batch_id", "attempt_id")


def stated_counts() -> dict[str, int]:
    weights = sum(a * b for a, b in itertools.pairwise(STATED_LAYERS))
    return {"weights": weights, "weights_and_biases": weights + sum(STATED_LAYERS[1:])}


def parameter_audit(findings: Findings) -> Table:
    rows: list[Row] = []
    further = {key: panel for key, panel in findings.shown().items() if key[1] in ZOO and not panel.declared}
    for (env, method), panel in (findings.counted | further).items():
        for attempt, part in itertools.product(panel.attempts[:1], ("acting", "stored")):
            if count := attempt.metrics.get(f"{part}_parameters"):
                values = (method, env, EXECUTABLE, part, int(count), None, attempt.batch.id, attempt.id)
                rows.append(dict(zip(COLUMNS, values, strict=True)))
    name = f"mlp_{'_'.join(map(str, STATED_LAYERS))}"
    for part, count in stated_counts().items():
        rows.append(dict(zip(COLUMNS, (name, MOUNTAINCAR, STATED, part, count), strict=False)))
    reference = {row["env"]: row["parameters"] for row in rows if row["method"] == "ch_ars"}
    for row in rows:
        row["times_ch_ars"] = row["parameters"] / reference[row["env"]] if row["env"] in reference else None
    return Table(COLUMNS, rows)
