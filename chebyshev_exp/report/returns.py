"""Returns by start, by seed, over training, and against the number of parameters."""

import math

from chebyshev_exp.methods import TRAINED, ZOO, select
from chebyshev_exp.report.style import COLOURS, GOOD_RETURNS, MOST_POINTS, MOST_SEEDS, grid_column, name_of, selected
from chebyshev_exp.results.findings import MOUNTAINCAR, Findings, Key, key_of
from chebyshev_exp.results.parameters import STATED
from replab.results import BLACK, GREY, Figure, Json, Panel, Table, label, line, thinned

MOST_MARKERS = 1000
#: An unclipped REINFORCE policy can score thousands below zero, which would flatten every other seed.
LOWEST_DRAWN = {MOUNTAINCAR: -300.0}


def per_start(shown: dict[Key, Panel]) -> Figure:
    traces: list[Json] = []
    for (env, method), panel in shown.items():
        if env == MOUNTAINCAR:
            best = select(panel.attempts)
            x, y = (thinned(grid_column(best, name), MOST_POINTS) for name in ("start_position", "episode_return"))
            traces.append(line(x, y, name_of(panel), COLOURS[method], dash="dot" if method in ZOO else "solid"))
    caption, layout = "Each trained method shows its best seed by its own rule. Neural policies are dotted.", {}
    below = [trace["name"] for trace in traces if min(trace["y"]) < GOOD_RETURNS[0]]
    if len(below) < len(traces):
        layout = {"yaxis": {"range": GOOD_RETURNS}}
        caption += f" Below the range at some starts: {', '.join(below)}." if below else ""
    return Figure("Return from each start", caption, traces, "start position (track units)", "episode return", layout)


def seed_strips(findings: Findings) -> list[Figure]:
    panels = findings.shown() | findings.counted
    figures = []
    for env in dict.fromkeys(env for env, _ in panels):
        trained = [panel for (where, method), panel in panels.items() if where == env and method in TRAINED]
        means = [attempt.metrics["grid_mean_return"] for panel in trained for attempt in panel.attempts]
        lowest = max(min(means, default=0), LOWEST_DRAWN.get(env, -math.inf))
        floor = lowest - 0.08 * (max(means, default=0) - lowest) - 1
        traces = [trace for index, panel in enumerate(trained) for trace in _strip(findings, index, panel, floor)]
        names = [label(name_of(panel), 14) for panel in trained]
        axis = {"tickvals": list(range(len(names))), "ticktext": names, "range": [-0.6, len(names) - 0.4]}
        caption = "Star: selected, once all seeds have run. Bar: claimed. Cross: no result. Triangle: below the axis."
        layout = {"xaxis": axis, "showlegend": False}
        figures.append(Figure(f"Every seed: {env}", caption, traces, "method", "mean return on the grid", layout))
        if env == MOUNTAINCAR and max(means, default=0) > GOOD_RETURNS[0]:
            zoomed = layout | {"yaxis": {"range": [92, 100]}}
            caption = "Star: selected, for REINFORCE by its own 50 episodes and not by this mean. Bar: claimed."
            figures.append(Figure("The seeds above 92", caption, traces, "method", "mean return on the grid", zoomed))
    return figures


def _strip(findings: Findings, index: int, panel: Panel, floor: float) -> list[Json]:
    best, points = selected(panel), []
    seeds = sorted({*thinned(panel.seeds, MOST_MARKERS), *([best.unit.seed] if best else [])})
    for rank, (seed, attempt) in enumerate((seed, panel.outcomes[seed]) for seed in seeds):
        x = index + 0.55 * (rank + 0.5) / len(seeds) - 0.4
        mean = attempt.metrics.get("grid_mean_return") if attempt else None
        if mean is None:
            points.append((x, floor, "x", 8, f"seed {seed}: {attempt.status if attempt else 'missing'}"))
        elif attempt is best:  # Apart from the others, since a pointer prefers any small marker to a large one.
            points.append((index + 0.35, max(floor, mean), "star", 15, f"seed {seed}: {mean:.4f} (selected)"))
        else:
            symbol = "triangle-down" if mean < floor else "circle-open"
            points.append((x, max(floor, mean), symbol, 8, f"seed {seed}: {mean:.4f}"))
    xs, ys, symbols, sizes, texts = zip(*points, strict=True)
    marker = {"color": COLOURS[key_of(panel)[1]], "symbol": symbols, "size": sizes, "opacity": 1}
    dots = {"x": xs, "y": ys, "text": texts, "hoverinfo": "text", "mode": "markers", "marker": marker}
    if (reported := findings.claimed_return(key_of(panel))) is None:
        return [dots]
    return [line([index - 0.4, index + 0.4], [reported] * 2, "", BLACK, width=1) | {"hoverinfo": "skip"}, dots]


def learning_curves(shown: dict[Key, Panel]) -> list[Figure]:
    figures = []
    for (env, method), panel in ((key, panel) for key, panel in shown.items() if key[1] in TRAINED):
        best, traces = selected(panel), list[Json]()
        others = (attempt for attempt in thinned(panel.attempts, MOST_SEEDS) if attempt is not best)
        curves = {attempt: thinned(attempt.curve(), MOST_POINTS) for attempt in [*others, *filter(None, [best])]}
        # In format 1, REINFORCE's step is the number of its episode.
        episodes = method == "ch_reinforce" and any("episode" not in p for curve in curves.values() for p in curve)
        for attempt, points in curves.items():
            steps = [point.get("episode", point["step"]) if episodes else point["step"] for point in points]
            y, name = [round(point["train_return"], 2) for point in points], f"seed {attempt.unit.seed}"
            faint = line(steps, y, name, COLOURS[method], width=1) | {"opacity": 0.3, "showlegend": False}
            traces.append(line(steps, y, f"{name} (selected)", COLOURS[method], width=3) if attempt is best else faint)
        x = "training episode" if episodes else "environment steps"
        caption = f"Up to {MOST_SEEDS} seeds, each thinned to {MOST_POINTS} points. Returns include exploration noise."
        layout: Json = {"showlegend": True}
        if any(value < LOWEST_DRAWN.get(env, -math.inf) for trace in traces for value in trace["y"]):
            layout["yaxis"] = {"range": [LOWEST_DRAWN[env], 100]}
            caption += " Some fall below the axis."
        figures.append(Figure(f"{name_of(panel)} on {env}", caption, traces, x, "training return", layout))
    return figures


def pareto(findings: Findings, audit: Table) -> Figure:
    points = []
    for row in audit.rows:
        # The stated network is drawn at the regret of zoo_ars, with which the paper pairs it.
        method = "zoo_ars" if row["count_source"] == STATED else row["method"]
        attempt = findings.selected((row["env"], method))
        if attempt and row["env"] == MOUNTAINCAR and row["counted_part"] != "weights":
            points.append((row["parameters"], attempt.metrics["regret"], method, row))
    symbols = {"acting": "circle", "stored": "circle-open", "weights_and_biases": "diamond"}
    traces: list[Json] = []
    for method in dict.fromkeys(point[2] for point in points):
        counts, regrets, _, rows = zip(*(point for point in points if point[2] == method), strict=True)
        text = [label(f"{r['method']}: {r['parameters']} ({r['count_source']}, {r['counted_part']})") for r in rows]
        marker = {"color": COLOURS[method], "size": 11, "symbol": [symbols[row["counted_part"]] for row in rows]}
        traces.append({"x": counts, "y": regrets, "name": method, "text": text, "mode": "markers", "marker": marker})
    front: list[tuple[int, float]] = []
    for count, regret in sorted(point[:2] for point in points if point[3]["counted_part"] == "acting"):
        front += [(count, regret)] if not front or regret < front[-1][1] else []
    if front:
        x, y = zip(*front, (2 * max(point[0] for point in points), front[-1][1]), strict=True)
        traces.insert(0, line(x, y, "Pareto front", GREY, shape="hv"))
    caption = (
        "Filled circles count the acting part of the executable state, and open ones all that is stored. The diamond "
        "is the 2-64-64-1 network with its biases, at the regret of zoo_ars. Lower and further left is better."
    )
    layout = {"xaxis": {"type": "log", "dtick": 1}, "yaxis": {"rangemode": "tozero"}}
    return Figure("Parameters against regret", caption, traces, "parameters (log scale)", "regret (return)", layout)
