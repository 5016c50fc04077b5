"""What the report and the tables show of a protocol's tuning and of its looks."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from replab.analysis.figures.description import BLACK, BLUE, ORANGE, VERMILION, Figure, label, line, rule_line
from replab.analysis.report.section import Section
from replab.analysis.tables.files import Table
from replab.analysis.verdicts.arm_results import ArmResults
from replab.analysis.verdicts.claim import Claim
from replab.analysis.verdicts.judging import amendments
from replab.analysis.verdicts.tuning import Search
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.config import Json

LEADING, TRAILING = ("arm", "task", "trial"), ("n", "mean", "chosen")
#: The report draws this many figures of trials at most. trials.csv has them all.
MOST_FIGURES = 24
#: A p below this is drawn as this.
SMALLEST_P = 1e-30
MARKS = {"trial": (BLUE, "circle"), "lacks a seed": (ORANGE, "x"), "chosen": (VERMILION, "diamond")}


class TuningTable(NamedTuple):
    """The searches under one entry of the lock, with the names of their table and of their section."""

    searches: list[Search]
    file: str
    title: str


def protocol_tables(evidence: Evidence) -> dict[str, Table]:
    return {tuning.file: _trials(tuning.searches) for tuning in tunings(evidence).values()}


def protocol_sections(evidence: Evidence, claims: Sequence[Claim]) -> list[Section]:
    distinct = {tuning.file: tuning for tuning in tunings(evidence).values()}
    sections = [_tuning(*tuning) for tuning in distinct.values()]
    if paths := [_path(claim) for claim in claims if claim.looks]:
        text = (
            "The claims were tested after each of several numbers of seeds, called looks. The bounds are strict at "
            "early looks, so that the chance of a false rejection over all the looks stays at alpha."
        )
        sections.append(Section("Looks", text, paths))
    return sections


def tunings(evidence: Evidence) -> dict[int | None, TuningTable]:
    """The tuning behind the first verdicts, under None, and that behind each amendment's. They may be the same."""
    lock = evidence.lock
    if not lock or not any("tuning" in entry.get("protocol", {}) for entry in lock.entries):
        return {}
    first = sum(not amendment.after_results for amendment in amendments(evidence))
    found: dict[int | None, TuningTable] = {}
    later = None
    for index in reversed(range(first, len(lock.entries))):
        if not (searches := list(ArmResults(evidence, lock, index).searches.values())):
            continue
        if not later:
            later = TuningTable(searches, "trials.csv", "Tuning")
        elif _trials(searches) != _trials(later.searches):
            number = index + 1
            later = TuningTable(searches, f"trials_before_amendment_{number}.csv", f"Tuning before amendment {number}")
        found[None if index == first else index] = later
    return found


def _trials(found: list[Search]) -> Table:
    own = {*LEADING, *TRAILING}
    columns = {key: f"config.{key}" if key in own else key.lstrip("+") for s in found for key in s.locked["space"]}
    rows = [
        dict(zip(LEADING, (search.arm, search.task, place), strict=True))
        | {columns[key]: value for key, value in trial["values"].items()}
        | dict(zip(TRAILING, (*search.summary(place), place == search.chosen), strict=True))
        for search in found
        for place, trial in enumerate(search.locked["trials"])
    ]
    return Table([*LEADING, *dict.fromkeys(columns.values()), *TRAILING], rows)


def _tuning(found: list[Search], file: str, title: str) -> Section:
    tuning, seeds, table = found[0].tuning, len(found[0].locked["tuning_seeds"]), _trials(found)
    figures = [figure for search in found for figure in _trial_figures(search)]
    tuned = list(tuning["spaces"])
    who = f"Only {tuned[0]} was tuned. It had" if len(tuned) == 1 else f"Each of {', '.join(tuned)} had"
    where = " on each task" if found[0].task is not None else ""
    text = (
        f"{who} {tuning['trials']} trials{where}, on {seeds} seed{'s' * (seeds > 1)} that no verdict uses. The trial "
        f"with the best mean {tuning['metric']} was chosen. The table has the choices, and {file} has every trial."
    )
    text += f" These are the first {MOST_FIGURES} of {len(figures)} figures." if len(figures) > MOST_FIGURES else ""
    columns = [column for column in table.columns[:-1] if any(row.get(column) is not None for row in table.rows)]
    choices = Table(columns, [dict.fromkeys(columns) | row for row in table.rows if row["chosen"]])
    notes = [note for search in found for note in search.notes]
    return Section(title, "\n\n".join([text, *notes]), figures[:MOST_FIGURES], choices)


def _trial_figures(search: Search) -> Iterator[Figure]:
    """One for each tuned key."""
    means = [search.summary(place)[1] for place in range(len(search.results))]
    kinds = ["lacks a seed" if None in values else "trial" for values in search.results]
    if search.chosen is not None:
        kinds[search.chosen] = "chosen"
    for key, dimension in search.locked["space"].items():
        x = [trial["values"][key] for trial in search.locked["trials"]]
        if choices := dimension.get("choices"):
            x, ticks = list(map(choices.index, x)), [label(str(choice), 16) for choice in choices]
            axis = {"tickvals": list(range(len(ticks))), "ticktext": ticks, "range": [-0.5, len(ticks) - 0.5]}
            layout: Json = {"xaxis": axis}
        else:
            ends = [rule_line(end, "x") for end in (dimension["low"], dimension["high"])]
            layout = {"xaxis": {"type": "log" if dimension["log"] else "linear"}, "shapes": ends}
        traces = []
        for kind, (colour, symbol) in MARKS.items():
            if points := [(at, y) for at, y, own in zip(x, means, kinds, strict=True) if own == kind and y is not None]:
                look = {"mode": "markers", "marker": {"symbol": symbol, "size": 9}}
                traces.append(line([at for at, _ in points], [y for _, y in points], kind, colour) | look)
        caption = "Each trial's mean over the tuning seeds." + (
            "" if choices else " The dotted lines end the interval."
        )
        yield Figure(f"{search.name}: {key}", caption, traces, label(key), label(search.tuning["metric"]), layout)


def _path(claim: Claim) -> Figure:
    from scipy.special import ndtri

    seeds, sides = [look.n for look in claim.looks], 1 + claim.looks[0].two_sided

    def as_z(p: float) -> float:
        return -float(ndtri(min(max(p / sides, SMALLEST_P), 0.999)))

    bounds = [as_z(look.level) for look in claim.looks]
    traces = [line(seeds, bounds, "the claim holds above this", BLUE, dash="dash")]
    if sides == 2:
        traces.append(line(seeds, [-z for z in bounds], "the opposite holds below this", ORANGE, dash="dot"))
    z = [as_z(look.p) * (1 if look.favourable or sides == 1 else -1) for look in claim.looks if look.p is not None]
    traces.append(line(seeds[: len(z)], z, "the test", BLACK) | {"mode": "lines+markers"})
    caption = "The test's p at each look that was taken, as a normal score z. The first bound that it crosses decides."
    ticks = {"xaxis": {"tickvals": seeds, "ticktext": list(map(str, seeds))}}
    return Figure(f"{claim.claim} at each look", caption, traces, "seeds", "z", ticks)
