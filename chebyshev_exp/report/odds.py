"""The selected result of each repeated cohort."""

from analysis.report.parts import Figure, Json, Section, label, rule_line, thinned
from analysis.tables import Row, Table
from chebyshev_exp.report.style import COLOURS
from chebyshev_exp.results.findings import TOLERANCE
from chebyshev_exp.results.odds import SHARES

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
        reported, baseline = variants[0]["reported"], variants[0]["baseline"]
        band = rule_line(reported - TOLERANCE, "x") | {"type": "rect", "x1": reported + TOLERANCE, "opacity": 0.35}
        shapes = [band | {"fillcolor": "black", "line": {"width": 1}}]
        # A baseline far below every cohort would only squeeze the dots together.
        lowest = min(value for trace in traces for value in trace["x"])
        shapes += [rule_line(baseline, "x")] if baseline is not None and baseline > lowest else []
        caption = "The dark band is the paper's value ±0.05. A dotted line is zoo_ars, if any cohort falls below it."
        layout = {"shapes": shapes, "showlegend": False, "yaxis": {"autorange": "reversed"}}
        x = "mean return of the selected seed"
        figures.append(Figure(f"{method} on {env}", caption, traces, x, "setting", layout, "exploratory"))
    plain = ("method", "env", "variant", "cohorts", "selected_median", "reported", "share_below_reported")
    table = Table([*plain, *SHARES, "iqm"], [row | _intervals(row) for row in odds.rows])
    return Section("Replication odds", TEXT, figures, table)


def _dots(variant: Row, cohorts: Table) -> Json:
    same = {key: variant[key] for key in ("cell", "variant")} | {"status": "complete"}
    rows = thinned([row for row in cohorts.rows if same.items() <= row.items()], MOST_COHORTS)
    return {
        "type": "box",
        "name": label(variant["variant"].replace("algo.", "").replace("initial_", "")),
        "x": [round(row["selected_return"], 4) for row in rows],
        "text": [label(row["cohort"]) for row in rows],
        "marker": {"color": COLOURS[variant["method"]], "size": 5},
        "line": {"width": 1},
        **{"boxpoints": "all", "pointpos": 0, "jitter": 0.7, "fillcolor": "rgba(0,0,0,0)"},
    }


def _intervals(row: Row) -> Row:
    formats = {name: (f"{name}_share", ".0%") for name in SHARES} | {"iqm": ("iqm", ".2f")}
    return {
        name: f"{row[key]:{spec}} [{row[f'{name}_low']:{spec}}, {row[f'{name}_high']:{spec}}]"
        for name, (key, spec) in formats.items()
        if key in row
    }
