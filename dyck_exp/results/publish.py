"""Writes the tables, and prints the result."""

from dyck_exp.results.endpoints import PRIMARY, paired_tests, power
from dyck_exp.results.figures import sections
from dyck_exp.results.pairs import comparisons
from dyck_exp.results.tables import score_tables
from replab.analysis import judging
from replab.analysis.publish import grouped
from replab.analysis.report.page import write_report
from replab.analysis.tables import training_runs, write_tables
from replab.analysis.verdicts import claims_table, print_claims
from replab.launchers.evidence.store import Evidence
from replab.launchers.terminal import print_table, say

SHOWN = ("cohort", "treated", "bucket", "metric", "role", "n", "mean_difference", "t", "ci_low", "ci_high")


def publish(evidence: Evidence, report: bool) -> None:
    found = comparisons(evidence)
    claims, tests = judging.claims(evidence), paired_tests(found)
    for claim in claims:
        scored = {"checkpoint": "selected", "bucket": "far"}
        runs = [{"arm": p.cell.labels["method"], "hardware": p.cell.labels["hardware"]} for p in claim.panels]
        claim.rows += [("paired_tests.csv", {"role": "confirmatory"})]
        claim.rows += [("evaluations.csv", {"cohort": claim.rule["cohort"], **run, **scored}) for run in runs]
    tables = {
        "claims.csv": claims_table(claims),
        "paired_tests.csv": tests,
        "power.csv": power(tests),
        "training_runs.csv": training_runs(evidence, ("method", "hardware")),
        **score_tables(evidence),
    }
    write_tables(evidence, tables)
    shown = [
        [row.get(column) for column in SHOWN]
        for row in tests.rows
        if row["role"] == "secondary" or (row["checkpoint"], row["bucket"], row["metric"]) == PRIMARY
    ]
    if shown:
        print_table("Paired differences from p=0", SHOWN, shown)
    print_claims(claims)
    say("This is a reconstruction, and not the original code.")
    if report:
        title = "Dyck-1: LoopDeepNorm p=.5 against p=0, in a reconstruction"
        write_report(evidence, title, grouped(claims), sections(found, tables), tables)
