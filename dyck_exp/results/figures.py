"""The figures of the Dyck-1 report."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean

from dyck_exp import outputs
from dyck_exp.data import SIMPLE_RULES
from dyck_exp.results.endpoints import PRIMARY, SECONDARY, role_of
from dyck_exp.results.pairs import DISCOVERY, REPLICATION, Comparison, counted
from dyck_exp.schema import CHECKPOINTS
from replab.analysis.coverage import Panel
from replab.analysis.report.parts import BLACK, BLUE, GREY, ORANGE, Figure, Json, Section, label, rule_line, thinned
from replab.analysis.tables import Row, Table

ACCURACY = "exact match (share of examples)"
SYMBOLS = {"confirmatory": "square", "secondary": "circle", "descriptive": "diamond-open", "exploratory": "x-thin-open"}
MOST_RUNS, MOST_POINTS, MOST_INTERVALS = 30, 100, 18


def sections(found: list[Comparison], tables: Mapping[str, Table]) -> list[Section]:
    protocol = [comparison for cohort in (REPLICATION, DISCOVERY) if (comparison := counted(found, cohort))]
    shown = [comparison for comparison in protocol if comparison.attempts] or [c for c in found if c.attempts][:2]
    tests = [row for row in tables["paired_tests.csv"].rows if "mean_difference" in row]
    names = {comparison.name for comparison in shown}
    tests = [row for row in tests if row["treated"] in names]
    listed = [row for row in tests if _endpoint(row) in (PRIMARY, *SECONDARY)]
    columns = ("role", "cohort", "bucket", "metric", "n", "mean_control", "mean_treated", "mean_difference", "t")
    far = [row for row in tests if _endpoint(row)[1:] == PRIMARY[1:]]
    forests = [
        _forest("Far-OOD exact match", [row for row in listed if _endpoint(row) == PRIMARY], "{cohort}"),
        _forest(
            "The other endpoints", [row for row in listed if _endpoint(row) != PRIMARY], "{bucket}{kind}, {cohort}"
        ),
    ]
    selection = _forest("The difference under each rule", far, "{checkpoint}, {cohort}", "exploratory")
    rules = "selected is the earliest best on validation, as locked; tie_by_loss gives ties to the lower loss."
    power = (
        "The chance of passing the protocol's rule, if the spread were the observed one and the true effect as stated."
    )
    return [
        Section("Paired seeds", figures=[_slopes(comparison) for comparison in shown]),
        Section("Differences", figures=forests, table=Table([*columns, "ci_low", "ci_high"], listed)),
        Section("Accuracy by length", figures=[_by_length(comparison) for comparison in shown]),
        Section("Training", figures=[_curves(c, panel) for c in shown for panel in c.panels if panel.attempts]),
        Section("Checkpoint selection", rules, [selection, *(_by_checkpoint(comparison) for comparison in shown[:1])]),
        Section("Power", power, table=tables["power.csv"]),
    ]


def _endpoint(row: Row) -> tuple[str, str, str]:
    return row["checkpoint"], row["bucket"], row["metric"]


def _arm(panel: Panel) -> tuple[str, str]:
    p = panel.cell.config["model"]["p"]
    return f"p={p:g}", BLUE if p else ORANGE


def _title(comparison: Comparison) -> str:
    return f"{comparison.cohort} cohort" if comparison.declared else comparison.name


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
    caption = f"One line for each seed, dotted where p=0 does better. The treated arm leads in {wins} of {len(traces)}."
    role = role_of(comparison.cohort, PRIMARY) if comparison.declared and comparison.complete else "exploratory"
    return Figure(f"Far-OOD, {_title(comparison)}", caption, traces, "arm", ACCURACY, {"showlegend": False}, role)


def _forest(title: str, rows: list[Row], name: str, role: str = "") -> Figure:
    rows = sorted(rows[:MOST_INTERVALS], key=lambda row: [_endpoint(other) for other in rows].index(_endpoint(row)))
    traces = []
    for kind in dict.fromkeys(row["role"] for row in rows):
        places, own = zip(*((place, row) for place, row in enumerate(rows) if row["role"] == kind), strict=True)
        half_widths = [row["ci_high"] and row["ci_high"] - row["mean_difference"] for row in own]
        colour = BLACK if kind in ("confirmatory", "secondary") else GREY
        bars = {"array": half_widths, "color": colour, "thickness": 3 if kind == "confirmatory" else 1}
        marker = {"symbol": SYMBOLS[kind], "color": colour, "size": 13 if kind == "confirmatory" else 8}
        x = [row["mean_difference"] for row in own]
        traces.append({"x": x, "y": places, "error_x": bars, "marker": marker, "mode": "markers", "name": kind})
    ticks = [label(name.format(**row, kind=" balanced" if "balanced" in row["metric"] else "")) for row in rows]
    axis = {"tickvals": list(range(len(rows))), "ticktext": ticks, "range": [len(rows) - 0.5, -0.5]}
    layout = {"yaxis": axis, "xaxis": {"rangemode": "tozero"}, "shapes": [rule_line(0, "x")], "showlegend": True}
    role = role or next((kind for kind in SYMBOLS if any(row["role"] == kind for row in rows)), "")
    caption = "Mean paired differences with 95% intervals. A pooled row is an estimate, and has no test."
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
    title, y_title = f"{name}, {_title(comparison)}", "validation accuracy (share of examples)"
    return Figure(
        title, "One line for each seed.", traces, "training step", y_title, {"showlegend": True}, "exploratory"
    )


def _by_checkpoint(comparison: Comparison) -> Figure:
    traces = []
    for index, panel in enumerate(comparison.panels if comparison.pairs else []):
        runs = [(name, pair[index]) for pair in comparison.pairs.values() for name in CHECKPOINTS]
        points = {
            "x": [name for name, _ in runs],
            "y": [float(scores[name, "far"]["exact_match"]) for name, scores in runs],
        }
        name, colour = _arm(panel)
        traces.append(
            points | {"type": "box", "boxpoints": "all", "pointpos": 0, "name": name, "marker": {"color": colour}}
        )
    title = f"Far-OOD under each rule, {_title(comparison)}"
    return Figure(title, "One dot for each seed.", traces, "checkpoint", ACCURACY, {"boxmode": "group"}, "exploratory")
