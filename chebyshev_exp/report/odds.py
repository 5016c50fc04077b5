"""The selected result of each repeated cohort."""

from collections.abc import Sequence

from markupsafe import Markup

from chebyshev_exp.report.style import COLOURS, GOOD_RETURNS
from chebyshev_exp.results.findings import return_claim
from chebyshev_exp.results.odds import PERTURBED_VARIANT, SHARES
from replab.results import Claim, Figure, Row, Section, Table, dots, in_rows, rule_line

MOST_VARIANTS = 12
#: The defaults of the authors' model builder, where they differ from the spec's.
GUESS = "algo.batch_size=64 algo.n_epochs=1 algo.n_steps=1024"
REPEATS = {
    PERTURBED_VARIANT: "rescalings of the initial coefficients",
    GUESS: "cohorts with the defaults of the authors' model builder, which is a guess at what they ran,",
}
TEXT = Markup(
    "The best of a few seeds is partly luck. This section shows how often a whole protocol, selection included, lands "
    "on the claimed value with a fresh cohort of seeds, and how far our assumptions move it. It changes no verdict. "
    "To fill it, run <code>python -m chebyshev_exp -m experiment=odds</code>, or <code>experiment=sensitivity</code>."
    "\n\nIts table gives the share of cohorts whose selected seed is within the tolerance, or beats zoo_ars, and "
    "of all seeds the share that learnt, and the interquartile mean (iqm). Brackets hold 95% intervals."
)


def odds_section(odds: Table, cohorts: Table) -> Section:
    figures = []
    for env, method in dict.fromkeys((row["env"], row["method"]) for row in odds.rows if row["cohorts"]):
        every = [row for row in odds.rows if (row["env"], row["method"]) == (env, method) and row["cohorts"]]
        variants = every[:MOST_VARIANTS]
        traces = [dots(place, _selected_returns(row, cohorts), COLOURS[method]) for place, row in enumerate(variants)]
        reported, baseline, tolerance = (variants[0][key] for key in ("reported", "baseline", "tolerance"))
        band = rule_line(reported - tolerance, "x") | {"type": "rect", "x1": reported + tolerance, "opacity": 0.35}
        shapes = [band | {"fillcolor": "black", "line": {"width": 1}}]
        # A baseline far below every cohort would only squeeze the dots together.
        values = [value for trace in traces for value in trace["x"]]
        shapes += [rule_line(baseline, "x")] if baseline is not None and baseline > min(values) else []
        caption = f"A dot for each cohort. The dark band is the claimed value ±{tolerance:g}. A dotted line is zoo_ars."
        caption += f" The table has {len(every) - len(variants)} more settings." * (len(every) > len(variants))
        layout = in_rows([_setting(variant) for variant in variants]) | {"shapes": shapes}
        if 0 < (poor := sum(value < GOOD_RETURNS[0] for value in values)) < len(values):
            layout["xaxis"] = {"range": GOOD_RETURNS}
            caption += f" {poor} of {len(values)} cohorts lie left of the axis."
        x = "mean return of the selected seed"
        figures.append(Figure(f"{method} on {env}", caption, traces, x, "", layout, "exploratory"))
    return Section("Replication odds", TEXT, figures, readable_odds(odds))


def readable_odds(odds: Table) -> Table:
    columns = ("method", "env", "setting", "cohorts", "median", "reported", "below it", *SHARES, "iqm")
    return Table(columns, [row | _readable(row) for row in odds.rows])


def note_spread(claims: Sequence[Claim], odds: Table) -> None:
    """Show beside a verdict how far rounding alone moves its result, and what our guess at PPO's settings gives."""
    by_name = {claim.claim: claim for claim in claims}
    for row in odds.rows:
        claim = by_name.get(return_claim((row["env"], row["method"])))
        if claim and row["variant"] in REPEATS and "selected_min" in row:
            spread = f"{row['selected_min']:.2f} to {row['selected_max']:.2f}"
            claim.reason += f" Exploratory: {row['cohorts']} {REPEATS[row['variant']]} gave {spread}."


def _setting(row: Row) -> str:
    return row["variant"].replace("algo.", "").replace("initial_", "") + " (a guess)" * (row["variant"] == GUESS)


def _selected_returns(variant: Row, cohorts: Table) -> dict[str, float]:
    same = {key: variant[key] for key in ("cell", "variant")} | {"status": "complete"}
    return {row["cohort"]: row["selected_return"] for row in cohorts.rows if same.items() <= row.items()}


def _readable(row: Row) -> Row:
    formats = {name: (f"{name}_share", _percent) for name in SHARES} | {"iqm": ("iqm", lambda value: f"{value:.2f}")}
    below = _percent(row["share_below_reported"]) if "share_below_reported" in row else None
    return {"setting": _setting(row), "median": row.get("selected_median"), "below it": below} | {
        name: f"{text(row[key])} [{text(row[f'{name}_low'])}, {text(row[f'{name}_high'])}]"
        for name, (key, text) in formats.items()
        if key in row
    }


def _percent(value: float) -> str:
    """Only all is 100%, and only none is 0%."""
    return "<1%" if 0 < value < 0.01 else ">99%" if 0.99 < value < 1 else f"{value:.0%}"
