"""The figures of the Dyck-1 report."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import product
from statistics import fmean

from markupsafe import Markup

from dyck_exp import outputs
from dyck_exp.data import SIMPLE_RULES
from dyck_exp.results.endpoints import PRIMARY, SECONDARY, role_of
from dyck_exp.results.pairs import DISCOVERY, REPLICATION, Comparison, counted
from dyck_exp.schema import CHECKPOINTS
from replab.analysis.coverage import Panel
from replab.analysis.report.parts import (
    BLACK,
    BLUE,
    GREY,
    ORANGE,
    Figure,
    Json,
    Section,
    dots,
    in_rows,
    on_one_scale,
    rule_line,
    thinned,
)
from replab.analysis.tables import Row, Table

ACCURACY = "exact match (share of examples)"
SYMBOLS = {"confirmatory": "square", "secondary": "circle", "descriptive": "diamond-open", "exploratory": "x-thin-open"}
MOST_RUNS, MOST_POINTS, MOST_COMPARISONS = 30, 100, 8
INTRODUCTION = Markup("""
<p><b>The task.</b> A small transformer reads a string of brackets and says whether it is balanced, which is membership
of the language Dyck-1. It runs its two blocks eight times in a loop. It trains on strings of 2 to 20 brackets
(<i>id</i>), and is scored on those and on longer ones: <i>near</i> (22 to 40), <i>mid</i> (42 to 60) and <i>far</i>
(62 to 80). <i>Exact match</i> is the share of right answers; the <i>balanced</i> one weighs both answers alike.</p>
<p><b>The exponent p.</b> For a model N blocks deep, loops included, LoopDeepNorm scales the path around each layer up
by (2N)<sup>p</sup>, and some first weights down by (8N)<sup>−p</sup>. So p=0 is the same model with no scaling.
It is not the p of a test.</p>
<p><b>Pairs and the rule.</b> Both arms of a seed share their data and their initial random draws, so each seed gives one
difference, free of that luck. One test is <i>confirmatory</i>, and alone decides: on the <i>replication</i> cohort,
seeds 15 to 29, p=.5 has to lead on far strings in a two-sided paired t-test at 5%, which takes t above 2.145.
<i>Secondary</i> tests and <i>descriptive</i> estimates were planned too, and decide nothing.</p>
<p><b>A reconstruction.</b> The original code could not be found, so we rebuilt the model from the protocol, and assumed
what it leaves out. The claimed t is the <i>original finding</i>, from that code on seeds 0 to 14; we only quote it.
The <i>discovery</i> cohort here is our own run of those seeds, with a t of its own.</p>""")
RULES = (
    "Training saves three checkpoints: selected is the earliest best on validation, as the protocol has it; "
    "tie_by_loss gives ties to the lower loss; last is the end of training."
)
POWER = "The chance of passing the protocol's rule, if the spread were the observed one and the true effect as stated."


def sections(found: list[Comparison], tables: Mapping[str, Table]) -> list[Section]:
    protocol = [comparison for cohort in (REPLICATION, DISCOVERY) if (comparison := counted(found, cohort))]
    every = [comparison for comparison in dict.fromkeys([*protocol, *found]) if comparison.attempts]
    shown, hidden = every[:MOST_COMPARISONS], [_title(comparison) for comparison in every[MOST_COMPARISONS:]]
    notes = [f"These comparisons are in the tables, and not drawn: {'; '.join(hidden)}."] if hidden else []
    tests = [row for row in tables["paired_tests.csv"].rows if "mean_difference" in row]
    listed = [row for row in tests if _endpoint(row) in (PRIMARY, *SECONDARY)]
    columns = ("treated", "cohort", "bucket", "metric", "role", "n", "mean_control", "mean_treated", "mean_difference")
    drawn = [row for row in tests if row["treated"] in {comparison.name for comparison in shown}]
    forests = [
        _forest("Exact match on far strings", [row for row in drawn if _endpoint(row) == PRIMARY], "{who}"),
        _forest("The other endpoints", [row for row in drawn if _endpoint(row) in SECONDARY], "{bucket}{kind}, {who}"),
    ]
    far = [row for row in drawn if _endpoint(row)[1:] == PRIMARY[1:]]
    selection = _forest("The difference at each checkpoint", far, "{checkpoint}, {who}", "exploratory")
    ends = [row[key] or row["mean_difference"] for row in drawn for key in ("ci_low", "ci_high")]
    for forest in (*forests, selection):
        forest.layout["xaxis"] = {"range": [1.1 * min([0, *ends]) - 0.005, 1.1 * max([0, *ends]) + 0.005]}
    curves = [_curves(comparison, panel) for comparison in shown for panel in comparison.panels if panel.attempts]
    differences = "Each is the mean of the treated arm (p05 is p=.5) less that of p=0, so above zero favours scaling."
    return [
        Section("The study", markup=INTRODUCTION),
        Section("Paired seeds", figures=on_one_scale([_slopes(comparison) for comparison in shown]), notes=notes),
        Section("Differences", differences, forests, Table([*columns, "t", "ci_low", "ci_high"], listed)),
        Section("Accuracy by length", figures=on_one_scale([_by_length(comparison) for comparison in shown])),
        Section("Training", figures=on_one_scale(curves)),
        Section("Checkpoint selection", RULES, [*map(_by_checkpoint, shown), selection]),
        Section("Power", POWER, table=tables["power.csv"]),
    ]


def _endpoint(row: Row) -> tuple[str, str, str]:
    return row["checkpoint"], row["bucket"], row["metric"]


def _arm(panel: Panel) -> tuple[str, str]:
    p = panel.cell.config["model"]["p"]
    return f"p={p:g}", BLUE if p else ORANGE


def _title(comparison: Comparison) -> str:
    return f"{comparison.name}, our {comparison.cohort} cohort" if comparison.declared else comparison.name


def _slopes(comparison: Comparison) -> Figure:
    traces: list[Json] = []
    for seed, pair in thinned(list(comparison.pairs.items()), MOST_RUNS):
        names, colours = zip(*map(_arm, comparison.panels), strict=True)
        y = [float(scores[PRIMARY[:2]][PRIMARY[2]]) for scores in pair]
        line = {"color": GREY, "width": 1, "dash": "solid" if y[1] >= y[0] else "dot"}
        traces.append(
            {"x": names, "y": y, "name": f"seed {seed}", "line": line, "marker": {"color": colours, "size": 9}}
        )
    wins = sum(trace["y"][1] > trace["y"][0] for trace in traces)
    caption = f"One line for each seed, dotted where p=0 does better. The treated arm leads in {wins} of the {len(traces)} drawn."
    role = role_of(comparison.cohort, PRIMARY) if comparison.declared and comparison.complete else "exploratory"
    return Figure(f"Far strings: {_title(comparison)}", caption, traces, "arm", ACCURACY, {"showlegend": False}, role)


def _forest(title: str, rows: list[Row], name: str, role: str = "") -> Figure:
    rows = sorted(rows, key=lambda row: [_endpoint(other) for other in rows].index(_endpoint(row)))
    traces = []
    for kind in dict.fromkeys(row["role"] for row in rows):
        places, own = zip(*((place, row) for place, row in enumerate(rows) if row["role"] == kind), strict=True)
        half_widths = [0 if row["ci_high"] is None else row["ci_high"] - row["mean_difference"] for row in own]
        colour = BLACK if kind in ("confirmatory", "secondary") else GREY
        bars = {"array": half_widths, "color": colour, "thickness": 3 if kind == "confirmatory" else 1}
        marker = {"symbol": SYMBOLS[kind], "color": colour, "size": 13 if kind == "confirmatory" else 8}
        x = [row["mean_difference"] for row in own]
        traces.append({"x": x, "y": places, "error_x": bars, "marker": marker, "mode": "markers", "name": kind})
    who = "{cohort}" if len({row["treated"] for row in rows}) == 1 else "{treated}, {cohort}"
    ticks = [
        name.format(**row, kind=" balanced" * ("balanced" in row["metric"]), who=who.format(**row)) for row in rows
    ]
    layout = in_rows(ticks) | {"shapes": [rule_line(0, "x")], "showlegend": True}
    role = role or next((kind for kind in SYMBOLS if any(row["role"] == kind for row in rows)), "")
    caption = "Mean paired differences with 95% intervals. A pooled row joins both cohorts, and has no test."
    return Figure(title, caption, traces, "difference in exact match", "", layout, role)


def _by_length(comparison: Comparison) -> Figure:
    lines = [(*_arm(panel), "solid", "selected", panel.attempts) for panel in comparison.panels if panel.attempts]
    for rule, dash in zip(SIMPLE_RULES, ("dot", "dash", "dashdot"), strict=True):
        lines.append((f"rule: {rule.replace('_', ' ')}", GREY, dash, rule, comparison.attempts[:1]))
    traces = []
    for name, colour, dash, predictor, attempts in lines:
        scores = defaultdict(list)
        for row in (row for attempt in attempts for row in attempt.rows(outputs.LENGTHS)):
            if row["predictor"] == predictor:
                scores[int(row["length"])].append(float(row["exact_match"]))
        x, line = sorted(scores), {"color": colour, "dash": dash, "width": 3 if dash == "solid" else 1}
        traces.append({"x": x, "y": [fmean(scores[n]) for n in x], "name": name, "mode": "lines", "line": line})
    longest = comparison.panels[0].cell.config["evaluation"]["buckets"]["id"][1]
    caption = "Means over seeds. Training strings end at the vertical line. The rules score the same examples."
    layout = {"shapes": [rule_line(longest + 1, "x", "solid")]}
    return Figure(_title(comparison), caption, traces, "string length (brackets)", ACCURACY, layout, "exploratory")


def _curves(comparison: Comparison, panel: Panel) -> Figure:
    (name, colour), attempts = _arm(panel), thinned(panel.attempts, MOST_RUNS)
    traces: list[Json] = []
    for attempt in attempts:
        points = thinned(attempt.curve(), MOST_POINTS)
        line = {"x": [p["step"] for p in points], "y": [round(p["validation_accuracy"], 4) for p in points]}
        style = {"mode": "lines", "line": {"color": colour, "width": 1}, "opacity": 0.4, "showlegend": False}
        traces.append(line | style | {"name": f"seed {attempt.unit.seed}"})
    x, y = ([attempt.metrics[f"selected_{key}"] for attempt in attempts] for key in ("step", "validation_accuracy"))
    marker = {"symbol": "star", "size": 11, "color": colour, "line": {"color": BLACK, "width": 1}}
    text = [f"seed {attempt.unit.seed}" for attempt in attempts]
    traces.append({"x": x, "y": y, "text": text, "mode": "markers", "marker": marker, "name": "selected checkpoint"})
    title, y_title = (
        f"{name} beside {_title(comparison)}" if panel is comparison.control else _title(comparison),
        "validation accuracy (share of examples)",
    )
    return Figure(
        title, "One line for each seed.", traces, "training step", y_title, {"showlegend": True}, "exploratory"
    )


def _by_checkpoint(comparison: Comparison) -> Figure:
    traces, names, seeds = list[Json](), [], [f"seed {seed}" for seed in comparison.pairs]
    for checkpoint, (index, panel) in product(CHECKPOINTS if seeds else (), enumerate(comparison.panels)):
        values = [float(pair[index][checkpoint, "far"]["exact_match"]) for pair in comparison.pairs.values()]
        traces.append(dots(len(traces), values, seeds, _arm(panel)[1]))
        names.append(f"{checkpoint}, {_arm(panel)[0]}")
    layout = in_rows(names) | {"xaxis": {"range": [0, 1.02]}}
    return Figure(
        f"Far strings: {_title(comparison)}", "One dot for each seed.", traces, ACCURACY, "", layout, "exploratory"
    )
