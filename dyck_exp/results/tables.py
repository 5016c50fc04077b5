"""The tables of scores."""

from dyck_exp import outputs
from dyck_exp.schema import CHECKPOINTS
from replab.analysis.tables import UNIT_COLUMNS, Row, Table, provenance, successes
from replab.launchers.evidence.store import Evidence

LABELS = ("arm", "hardware", *UNIT_COLUMNS)
TYPES = {"predictor": str, "bucket": str, "step": int, "length": int, "examples": int}


def score_tables(evidence: Evidence) -> dict[str, Table]:
    scores, lengths = [], []
    rules: dict[tuple[object, object], Row] = {}
    for attempt in successes(evidence):
        source = provenance(attempt) | {"arm": attempt.unit.cell.labels["method"]}
        for raw in attempt.rows(outputs.SCORES):
            row = source | _typed(raw) | {"checkpoint": raw["predictor"], "rule": raw["predictor"]}
            if raw["predictor"] in CHECKPOINTS:
                scores.append(row)
            else:
                row["set_sha256"] = attempt.facts[f"{raw['bucket']}_set_sha256"]
                rules.setdefault((row["rule"], row["set_sha256"]), row)
        lengths += [source | _typed(raw) for raw in attempt.rows(outputs.LENGTHS) if raw["predictor"] == "selected"]
    rule_columns = ["rule", *outputs.SCORE_COLUMNS[2:], "set_sha256", "batch_id", "attempt_id"]
    return {
        "evaluations.csv": Table([*LABELS, "checkpoint", *outputs.SCORE_COLUMNS[1:]], scores),
        "accuracy_by_length.csv": Table([*LABELS, *outputs.LENGTH_COLUMNS[1:]], lengths),
        "simple_rules.csv": Table(rule_columns, list(rules.values())),
    }


def _typed(raw: dict[str, str]) -> dict[str, object]:
    return {column: TYPES.get(column, float)(text) if text else None for column, text in raw.items()}
