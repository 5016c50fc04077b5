"""The tables of scores."""

from dyck_exp import outputs
from dyck_exp.schema import CHECKPOINTS
from replab.packaged import Evidence
from replab.results import UNIT_COLUMNS, Table, joined_rows, successes

LABELS = ("arm", "hardware", *UNIT_COLUMNS)


def score_tables(evidence: Evidence) -> dict[str, Table]:
    attempts = successes(evidence)
    scores, lengths = (
        joined_rows(attempts, file, dtype={"step": "Int64"})
        .rename(columns={"method": "arm"})
        .reindex(columns=[*LABELS, *columns])
        for file, columns in {outputs.SCORES: outputs.SCORE_COLUMNS, outputs.LENGTHS: outputs.LENGTH_COLUMNS}.items()
    )
    trained, facts = scores["predictor"].isin(CHECKPOINTS), {attempt.id: attempt.facts for attempt in attempts}
    rules = scores[~trained].rename(columns={"predictor": "rule"})
    rules["set_sha256"] = [facts[row.attempt_id][f"{row.bucket}_set_sha256"] for row in rules.itertuples()]
    rule_columns = ["rule", *outputs.SCORE_COLUMNS[2:], "set_sha256", "batch_id", "attempt_id"]
    return {
        "evaluations.csv": Table.of(scores[trained].rename(columns={"predictor": "checkpoint"})),
        "accuracy_by_length.csv": Table.of(lengths[lengths["predictor"] == "selected"].drop(columns="predictor")),
        "simple_rules.csv": Table.of(rules.drop_duplicates(["rule", "set_sha256"])[rule_columns]),
    }
