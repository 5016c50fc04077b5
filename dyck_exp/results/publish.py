"""Writes the tables, and prints the result."""

from dyck_exp.results.endpoints import PRIMARY, paired_tests, power
from dyck_exp.results.figures import sections
from dyck_exp.results.pairs import comparisons
from dyck_exp.results.tables import score_tables
from replab.packaged import Evidence, print_table, say
from replab.results import protocol_claims, training_runs, write_results

TITLE = "Dyck-1: LoopDeepNorm p=.5 against p=0, in a reconstruction"
SHOWN = ("cohort", "treated", "bucket", "metric", "role", "n", "mean_difference", "t", "ci_low", "ci_high")


def publish(evidence: Evidence, report: bool) -> None:
    found = comparisons(evidence)
    claims, tests = protocol_claims(evidence), paired_tests(found)
    for claim in claims:
        scored = {"checkpoint": "selected", "bucket": "far"}
        runs = [{"arm": p.cell.labels["method"], "hardware": p.cell.labels["hardware"]} for p in claim.panels]
        claim.rows += [("paired_tests.csv", {"role": "confirmatory"})]
        claim.rows += [("evaluations.csv", {"cohort": claim.rule["cohort"], **run, **scored}) for run in runs]
    tables = {
        "paired_tests.csv": tests,
        "power.csv": power(tests),
        "training_runs.csv": training_runs(evidence, ("method", "hardware")),
        **score_tables(evidence),
    }
    names = {comparison.name for comparison in found if not comparison.perturbed}
    rows = [row for row in tests.rows if row["treated"] in names]
    rows = [r for r in rows if r["role"] == "secondary" or (r["checkpoint"], r["bucket"], r["metric"]) == PRIMARY]
    if rows:
        print_table("Paired differences from p=0", SHOWN, [[row.get(column) for column in SHOWN] for row in rows])
    say("This is a reconstruction, and not the original code.")
    write_results(evidence, report, tables=tables, sections=lambda: sections(found, tables), title=TITLE, claims=claims)
