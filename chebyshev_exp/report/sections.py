"""The report's sections, in order."""

from collections.abc import Mapping, Sequence

from chebyshev_exp.report import returns
from chebyshev_exp.report.microscope import microscope
from chebyshev_exp.report.odds import odds_section
from chebyshev_exp.report.pendulum import heat_maps
from chebyshev_exp.report.theorem import audit_figures
from chebyshev_exp.results.findings import MOUNTAINCAR, Findings
from replab.analysis.report.parts import Section
from replab.analysis.tables import Table
from replab.analysis.verdicts import Claim

MICROSCOPE = (
    "The colour is a Mountain Car policy's action in each state, and the line its trajectory from the dot to the goal "
    "(dotted). The selected seed is listed first."
)


def sections(findings: Findings, claims: Sequence[Claim], tables: Mapping[str, Table]) -> list[Section]:
    shown, audit = findings.shown(), tables["parameter_audit.csv"]
    counts = Table(audit.columns[:6], audit.rows)
    return [
        Section("Policy microscope", MICROSCOPE, markup=microscope(shown)),
        Section("Returns by start", figures=[returns.per_start(shown)]),
        Section("Seeds", figures=returns.seed_strips(findings)),
        Section("Learning curves", figures=returns.learning_curves(shown)),
        Section("Parameters", figures=[returns.pareto(findings, audit)], table=counts),
        Section("Stale and current wording", "Older figures are still quoted beside v4's.", table=_wordings(claims)),
        Section("Theorem 2.4", figures=audit_figures(shown.get((MOUNTAINCAR, "least_effort")))),
        Section("Pendulum", figures=heat_maps(shown)),
        odds_section(tables["odds.csv"], tables["odds_cohorts.csv"]),
    ]


def _wordings(claims: Sequence[Claim]) -> Table:
    by_name = {claim.claim: claim for claim in claims}
    columns = ("claim", "measured", "current", "its verdict", "stale", "stale source", "stale verdict")
    rows = []
    for name, current in by_name.items():
        if stale := by_name.get(f"{name}_stale"):
            now = (name, current.measured, current.reported, current.verdict)
            rows.append(dict(zip(columns, (*now, stale.reported, stale.claim_source, stale.verdict), strict=True)))
    return Table(columns, rows)
