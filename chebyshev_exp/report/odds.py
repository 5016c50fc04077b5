"""The selected result of each repeated cohort."""

from collections.abc import Sequence

from chebyshev_exp.report.style import COLOURS, GOOD_RETURNS
from chebyshev_exp.results.findings import return_claim
from chebyshev_exp.results.odds import PERTURBED_VARIANT, SHARES
from replab.analysis.report.parts import Figure, Json, Section, label, rule_line, thinned
from replab.analysis.tables import Row, Table
from replab.analysis.verdicts import Claim

MOST_VARIANTS, MOST_COHORTS = 12, 500
TEXT = (
    "experiment=odds and experiment=sensitivity fill this section. "
    "Each dot repeats a whole protocol, selection included. None of this changes a verdict. "
    "Brackets hold 95% intervals: exact ones for shares, and a bootstrap for the interquartile mean (iqm) of all seeds."
)


def odds_section(odds: Table, cohorts: Table) -> Section:
    figures = []
    for env, method in dict.fromkeys((row["env"], row["method"]) for row in odds.rows if row["cohorts"]):
        variants = [row for row in odds.rows if (row["env"], row["method"]) == (env, method)][:MOST_VARIANTS]
        traces = [_dots(variant, cohorts) for variant in variants]
        reported, baseline, tolerance = (variants[0][key] for key in ("reported", "baseline", "tolerance"))
        band = rule_line(reported - tolerance, "x") | {"type": "rect", "x1": reported + tolerance, "opacity": 0.35}
        shapes = [band | {"fillcolor": "black", "line": {"width": 1}}]
        # A baseline far below every cohort would only squeeze the dots together.
        values = [value for trace in traces for value in trace["x"]]
        shapes += [rule_line(baseline, "x")] if baseline is not None and baseline > min(values) else []
        caption = "The dark band is the paper's value ±0.05. A dotted line is zoo_ars, if any cohort falls below it."
        layout = {"shapes": shapes, "showlegend": False, "yaxis": {"autorange": "reversed"}}
        if 0 < (poor := sum(value < GOOD_RETURNS[0] for value in values)) < len(values):
            layout["xaxis"] = {"range": GOOD_RETURNS}
            caption += f" {poor} of {len(values)} cohorts lie left of the axis: double-click to zoom out."
        x = "mean return of the selected seed"
        figures.append(Figure(f"{method} on {env}", caption, traces, x, "setting", layout, "exploratory"))
    columns = ("method", "env", "setting", "cohorts", "median", "reported", "below it", *SHARES, "iqm")
    return Section("Replication odds", TEXT, figures, Table(columns, [row | _readable(row) for row in odds.rows]))


def note_spread(claims: Sequence[Claim], odds: Table) -> None:
    """Show beside a verdict how far rounding alone moves its result."""
    by_name = {claim.claim: claim for claim in claims}
    for row in odds.rows:
        claim = by_name.get(return_claim((row["env"], row["method"])))
        if claim and row["variant"] == PERTURBED_VARIANT and "selected_min" in row:
            spread = f"{row['selected_min']:.2f} to {row['selected_max']:.2f}"
            claim.reason += f" Exploratory: {row['cohorts']} rescalings of the initial coefficients gave {spread}."


def _setting(row: Row) -> str:
    return row["variant"].replace("algo.", "").replace("initial_", "")


def _dots(variant: Row, cohorts: Table) -> Json:
    same = {key: variant[key] for key in ("cell", "variant")} | {"status": "complete"}
    rows = thinned([row for row in cohorts.rows if same.items() <= row.items()], MOST_COHORTS)
    return {
        "type": "box",
        "name": label(_setting(variant)),
        "x": [round(row["selected_return"], 4) for row in rows],
        "text": [label(row["cohort"]) for row in rows],
        "marker": {"color": COLOURS[variant["method"]], "size": 5},
        "line": {"width": 1},
        **{"boxpoints": "all", "pointpos": 0, "jitter": 0.7, "fillcolor": "rgba(0,0,0,0)"},
    }


def _readable(row: Row) -> Row:
    formats = {name: (f"{name}_share", ".0%") for name in SHARES} | {"iqm": ("iqm", ".2f")}
    below = f"{row['share_below_reported']:.0%}" if "share_below_reported" in row else None
    return {"setting": _setting(row), "median": row.get("selected_median"), "below it": below} | {
        name: f"{row[key]:{spec}} [{row[f'{name}_low']:{spec}}, {row[f'{name}_high']:{spec}}]"
        for name, (key, spec) in formats.items()
        if key in row
    }
