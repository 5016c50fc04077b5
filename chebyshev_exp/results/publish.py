"""Writes the tables and the report, and prints the result."""

from chebyshev_exp import outputs
from chebyshev_exp.episode_files import episode_lines
from chebyshev_exp.methods import select
from chebyshev_exp.report.odds import note_spread, readable_odds
from chebyshev_exp.report.tuning import tuning_sentences
from chebyshev_exp.results.actions import action_values
from chebyshev_exp.results.claims import all_claims, sentences
from chebyshev_exp.results.findings import Findings, key_of
from chebyshev_exp.results.odds import odds_tables
from chebyshev_exp.results.parameters import parameter_audit
from chebyshev_exp.results.summary import summary
from chebyshev_exp.results.theorem import theorem_audit
from chebyshev_exp.results.tuning import tuning
from replab.packaged import Evidence, print_table, say
from replab.results import RawRows, Section, Table, Verdict, short_names, successes, training_runs, write_results

LABELS = ("method", "env", "engine", "hardware")
MOST_PANELS_SHOWN = 30


def publish(evidence: Evidence, report: bool) -> None:
    findings, succeeded = Findings(evidence), successes(evidence)
    claims = all_claims(findings)
    tables = {
        "summary.csv": summary(findings),
        "training_runs.csv": training_runs(evidence, LABELS, ["grid_mean_return", "regret"]),
        "parameter_audit.csv": parameter_audit(findings),
        "theorem_audit.csv": theorem_audit(succeeded),
        "action_values.csv": action_values(findings),
        **odds_tables(findings),
        "tuning.csv": tuning(findings),
    }
    _print_results(findings, readable_odds(tables["odds.csv"]))
    for sentence in tuning_sentences(tables["tuning.csv"]):
        say(sentence)

    def own_sections() -> list[Section]:
        from chebyshev_exp.report.sections import sections

        note_spread(claims, tables["odds.csv"])  # After claims.csv is written, which exploratory runs never change.
        return sections(findings, tables)

    write_results(
        evidence,
        report,
        tables=tables | {"episodes.csv": RawRows(LABELS, outputs.EPISODE_COLUMNS, episode_lines, succeeded)},
        sections=own_sections,
        title="Chebyshev policies: a replication",
        claims=claims,
        sentences=sentences(findings, claims),
        print_verdicts=report,
    )
    if not report:
        unsettled = sum(claim.verdict is Verdict.INCOMPLETE for claim in claims)
        say(f"claims.csv: {unsettled} of {len(claims)} verdicts are incomplete. experiment=paper runs them all.")


def _print_results(findings: Findings, odds: Table) -> None:
    rows, names = [], short_names(panel.cell for panel in findings.panels)
    for panel in findings.panels[:MOST_PANELS_SHOWN]:
        best = select(panel.attempts) if panel.attempts else None
        standing = "exploratory" if not panel.declared else "protocol" if panel.complete else "incomplete"
        numbers = (best.unit.seed, best.metrics["grid_mean_return"]) if best else (None, None)
        reported = findings.claimed_return(key_of(panel)) if panel.declared else None
        coverage = f"{len(panel.attempts)}/{len(panel.seeds)}"
        rows.append((names[panel.cell.id], coverage, *numbers, reported, standing, findings.grade(panel)))
    print_table("Results", ["settings", "seeds", "best seed", "return", "paper", "standing", "grade"], rows)
    if len(findings.panels) > MOST_PANELS_SHOWN:
        say(f"summary.csv has {len(findings.panels) - MOST_PANELS_SHOWN} more cells.")
    if any(a.facts.get("env_repeatable") == "false" for panel in findings.panels for a in panel.attempts):
        say("An environment draws random numbers that no seed reaches, so its results will not repeat.", style="yellow")
    if odds.rows:
        print_table(
            "Replication odds (exploratory)", odds.columns, [[*map(row.get, odds.columns)] for row in odds.rows]
        )
