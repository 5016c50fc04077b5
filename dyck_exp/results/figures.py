"""The figures of the Dyck-1 report."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean

from markupsafe import Markup

from dyck_exp import outputs
from dyck_exp.data import SIMPLE_RULES
from dyck_exp.results.endpoints import PRIMARY, SECONDARY, role_of
from dyck_exp.results.pairs import DISCOVERY, REPLICATION, Comparison, counted
from dyck_exp.schema import CHECKPOINTS
from replab.results import (
    BLACK,
    BLUE,
    GREY,
    ORANGE,
    Figure,
    Json,
    Panel,
    Row,
    Section,
    Table,
    dots,
    in_rows,
    line,
    rule_line,
    thinned,
)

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
<p><b>Pairs and the rule.</b> Both arms of a seed share their data and their initial random draws, so each seed gives
one difference, free of that luck. One test is <i>confirmatory</i>, and alone decides: on the <i>replication</i> cohort,
seeds 15 to 29, p=.5 has to lead on far strings in a two-sided paired t-test at 5%, which takes t above 2.145.
<i>Secondary</i> tests and <i>descriptive</i> estimates were planned too, and decide nothing.</p>
<p><b>A reconstruction.</b> The original code could not be found, so we rebuilt the model from the protocol, and assumed
what it leaves out. The claimed t is the <i>original finding</i>, from that code on seeds 0 to 14; we only quote it.
The <i>discovery</i> cohort here is our own run of those seeds, with a t of its own.</p>""")
RULES = (
    "Training saves three checkpoints: selected is the earliest best on validation, as the protocol has it; "
    "tie_by_loss gives ties to the lower loss; last is the end of training."
)
ROUNDING = (
    "How much of the spread between seeds is only rounding? These runs repeat a few seeds with the initial weights "
    "moved by about 1e-7 of their size, and all else the same. They decide nothing; paired_tests.csv has their tests."
)
POWER = "The chance of passing the protocol's rule, if the spread were the observed one and the true effect as stated."


def sections(found: list[Comparison], tables: Mapping[str, Table]) -> list[Section]:
    protocol = [comparison for cohort in (REPLICATION, DISCOVERY) if (comparison := counted(found, cohort))]
    every = [comparison for comparison in dict.fromkeys([*protocol, *found]) if comparison.attempts]
    perturbed, every = [c for c in every if c.perturbed], [c for c in every if not c.perturbed]
    shown, hidden = every[:MOST_COMPARISONS], [_title(comparison) for comparison in every[MOST_COMPARISONS:]]
    left_out = f"These comparisons are in the tables, and not drawn: {'; '.join(hidden)}." if hidden else ""
    names, power = {comparison.name for comparison in every}, tables["power.csv"]
    tests = [row for row in tables["paired_tests.csv"].rows if "mean_difference" in row and row["treated"] in names]
    listed = [row for row in tests if _endpoint(row) in (PRIMARY, *SECONDARY)]
    columns = ("treated", "cohort", "bucket", "metric", "role", "n", "mean_control", "mean_treated", "mean_difference")
    drawn = [row for row in tests if row["treated"] in {comparison.name for comparison in shown}]
    primary, secondary = ([row for row in drawn if _endpoint(row) in wanted] for wanted in ([PRIMARY], SECONDARY))
    forests = [_forest("Far strings", primary, "far"), _forest("The other endpoints", secondary, "{bucket}{kind}")]
    far = [row for row in drawn if _endpoint(row)[1:] == PRIMARY[1:]]
    selection = _forest("The difference at each checkpoint", far, "{checkpoint}", "exploratory")
    ends = [row[key] or row["mean_difference"] for row in drawn for key in ("ci_low", "ci_high")]
    for forest in (*forests, selection):
        forest.layout["xaxis"] = {"range": [1.1 * min([0, *ends]) - 0.005, 1.1 * max([0, *ends]) + 0.005]}
    curves = [_curves(comparison, panel) for comparison in shown for panel in comparison.panels if panel.attempts]
    differences = "Each is the mean of the treated arm (p05 is p=.5) less that of p=0, so above zero favours scaling."
    return [
        Section("The study", markup=INTRODUCTION),
        Section("Paired seeds", left_out, _on_one_scale([_slopes(comparison) for comparison in shown])),
        Section("Differences", differences, forests, Table([*columns, "t", "ci_low", "ci_high"], listed)),
        Section("Accuracy by length", figures=_on_one_scale([_by_length(comparison) for comparison in shown])),
        Section("Training", figures=_on_one_scale(curves)),
        Section("Checkpoint selection", RULES, [*map(_by_checkpoint, shown), selection]),
        Section("Power", POWER, table=Table(power.columns, [row for row in power.rows if row["treated"] in names])),
        *([Section("Rounding", ROUNDING, [_rounding(perturbed, protocol[:1])])] if perturbed else []),
    ]


def _on_one_scale(figures: list[Figure]) -> list[Figure]:
    lowest = min((value for figure in figures for trace in figure.traces for value in trace["y"]), default=0)
    for figure in figures:
        figure.layout["yaxis"] = {"range": [lowest - 0.03, 1.03]}
    return figures


def _endpoint(row: Row) -> tuple[str, str, str]:
    return row["checkpoint"], row["bucket"], row["metric"]


def _arm(panel: Panel) -> tuple[str, str]:
    p = panel.cell.config["model"]["p"]
    return f"p={p:g}", BLUE if p else ORANGE


def _title(comparison: Comparison) -> str:
    return f"our {comparison.cohort} cohort ({comparison.hardware})" if comparison.declared else comparison.name


def _slopes(comparison: Comparison) -> Figure:
    traces: list[Json] = []
    for seed, pair in thinned(list(comparison.pairs.items()), MOST_RUNS):
        names, colours = zip(*map(_arm, comparison.panels), strict=True)
        y = [float(scores[PRIMARY[:2]][PRIMARY[2]]) for scores in pair]
        slope = line(names, y, f"seed {seed}", GREY, width=1, dash="solid" if y[1] >= y[0] else "dot")
        traces.append(slope | {"mode": "lines+markers", "marker": {"color": colours, "size": 9}})
    wins = sum(trace["y"][1] > trace["y"][0] for trace in traces)
    caption = f"One line for each seed, dotted where p=0 does better. The treated arm leads in {wins} of {len(traces)}."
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
    name += ", {cohort}" if len({row["treated"] for row in rows}) == 1 else ", {treated}, {cohort}"
    ticks = [name.format(**row, kind=" balanced" * ("balanced" in row["metric"])) for row in rows]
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
        x = sorted(scores)
        traces.append(line(x, [fmean(scores[n]) for n in x], name, colour, dash=dash, width=1 + 2 * (dash == "solid")))
    longest = comparison.panels[0].cell.config["evaluation"]["buckets"]["id"][1]
    caption = "Means over seeds. Training strings end at the vertical line. The rules score the same examples."
    layout = {"shapes": [rule_line(longest + 1, "x", "solid")]}
    return Figure(_title(comparison), caption, traces, "string length (brackets)", ACCURACY, layout, "exploratory")


def _curves(comparison: Comparison, panel: Panel) -> Figure:
    (name, colour), attempts = _arm(panel), thinned(panel.attempts, MOST_RUNS)
    traces: list[Json] = []
    for attempt in attempts:
        points = thinned(attempt.curve(), MOST_POINTS)
        x, y = ([round(point[key], 4) for point in points] for key in ("step", "validation_accuracy"))
        traces.append(line(x, y, "", colour, width=1) | {"opacity": 0.4, "hoverinfo": "skip"})  # Or it hides a star.
    x, y = ([attempt.metrics[f"selected_{key}"] for attempt in attempts] for key in ("step", "validation_accuracy"))
    marker = {"symbol": "star", "size": 11, "color": colour, "line": {"color": BLACK, "width": 1}}
    spots = dict(zip((attempt.unit.seed for attempt in attempts), zip(x, y, strict=True), strict=True))
    text = [", ".join(f"seed {seed}" for seed in spots if spots[seed] == spot) for spot in spots.values()]
    traces.append({"x": x, "y": y, "text": text, "mode": "markers", "marker": marker, "name": "selected checkpoint"})
    title, axes = f"{name} in {_title(comparison)}", ("training step", "validation accuracy (share of examples)")
    caption = f"One line for each seed, thinned to at most {MOST_POINTS} points."
    return Figure(title, caption, traces, *axes, {"showlegend": True}, "exploratory")


def _by_checkpoint(comparison: Comparison) -> Figure:
    pairs, traces = comparison.pairs.items(), list[Json]()
    rows = [(name, arm, *_arm(panel)) for name in CHECKPOINTS for arm, panel in enumerate(comparison.panels) if pairs]
    for name, arm, _, colour in rows:
        values = {f"seed {seed}": float(pair[arm][name, "far"]["exact_match"]) for seed, pair in pairs}
        traces.append(dots(len(traces), values, colour))
    layout = in_rows([f"{name}, {p}" for name, _, p, _ in rows]) | {"xaxis": {"range": [0, 1.02]}}
    return Figure(_title(comparison), "Each seed on far strings.", traces, ACCURACY, "", layout, "exploratory")


def _rounding(perturbed: list[Comparison], planned: list[Comparison]) -> Figure:
    rows: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for comparison in [*planned, *perturbed]:
        for attempt, (arm, colour) in ((a, _arm(panel)) for panel in comparison.panels for a in panel.attempts):
            row = f"seed {attempt.unit.seed}" if comparison.perturbed else f"all {comparison.cohort} seeds"
            rows[f"{arm}, {row}", colour][attempt.unit.name] = attempt.metrics["far_exact_match"]
    order = sorted(rows)
    traces = [dots(place, rows[key], key[1]) for place, key in enumerate(order)]
    caption = "A seed's row has a dot for each repeat of that one run. A row of all seeds has a dot for each seed."
    layout = in_rows([name for name, _ in order])
    return Figure("Far strings, when only the rounding differs", caption, traces, ACCURACY, "", layout, "exploratory")
