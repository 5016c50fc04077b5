"""The report's sections that every study has: which keys matter, and its groups, compared on its main metric."""

from dataclasses import replace

from replab.analysis.compare.columns import listed
from replab.analysis.compare.curve_figures import drawn_units
from replab.analysis.compare.display import TASK_KEY, effect_table, key_columns, tables_of, task_table
from replab.analysis.compare.figure import figures_of
from replab.analysis.compare.functions import compare
from replab.analysis.compare.interval import estimate_text
from replab.analysis.compare.result import Comparison
from replab.analysis.compare.wording import LEFT_OUT
from replab.analysis.figures.description import LINE_STYLES
from replab.analysis.report.section import Section
from replab.analysis.tables.files import Table
from replab.analysis.tables.frames import choices_first, curve_frame, unit_frame
from replab.analysis.verdicts import judging
from replab.launchers.evidence.status import planned_units
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.errors import InputError

TITLE = "Comparison of the groups"
MOST_SETTINGS_NAMED = 3
BESIDE_CLAIMS = (
    "This decides no claim, and its p can differ from a claim's on the same numbers. A claim has the test and the "
    "level that its protocol names. This has the test named above, with p adjusted for all pairs of groups."
)


def comparison_of(evidence: Evidence) -> tuple[list[Section], dict[str, Table]]:
    every = list(planned_units(evidence))
    # A pilot's many settings would bury the protocol's arms, and its seeds would flatter the ones that it picked.
    compared = [unit for unit in every if not unit.exploratory] or every
    try:
        found = compare(choices_first(unit_frame(evidence, compared)))
    except InputError as error:
        return [Section(TITLE, f"replab compare says: {error}.")], {}
    drawn, notes, curves = _with_control(found, evidence), list(found.notes), None
    if found.samples.across:
        table = _of_text(task_table(found, found.leading(len(found.groups))))
        notes.insert(0, f"The table has {TASK_KEY.format('a mean with *')}.")
    else:
        table, curves = _ranking(found), curve_frame(evidence, drawn_units(drawn))
    if evidence.lock:
        notes.append(BESIDE_CLAIMS)
    if len(compared) < len(every):
        notes.append(f"The tables also have the {len(every) - len(compared)} exploratory units, left out here.")
    figures, sections = figures_of(drawn, curves), []
    if effects := figures.pop("effects.pdf", None):
        text = f"{found.which_keys} {_best_settings(found)}"
        sections.append(Section("Which keys matter", text, effects, _of_text(effect_table(found.effects))))
    panels = [panel for figure in figures.values() for panel in figure]
    named = 1 if found.samples.across else list(table.columns).index("mean")
    sections.append(Section(TITLE, "\n\n".join([found.sentence, *notes]), panels, table, name_columns=named))
    return sections, tables_of(found)


def _best_settings(found: Comparison) -> str:
    best = found.leading(MOST_SETTINGS_NAMED)
    means = (estimate_text(row.mean, row.ci_low, row.ci_high)[0] for row in best.itertuples())
    return f"The best means are those of {listed(map('{} ({})'.format, best['group'], means))}."


def _ranking(found: Comparison) -> Table:
    """Every group, the best first, with a column for each key."""
    groups = found.leading(len(found.groups))
    columns = ["rank", "mean", "ci_low", "ci_high", "n", "median", "iqm", *groups.filter(["reached"])]
    columns += [column for column in (*LEFT_OUT, "best") if groups[column].any()]
    keys = key_columns(found, groups).rename(columns=lambda key: f"config.{key}" if key in columns else key)
    return Table.of(groups[columns[:1]].join(keys).join(groups[columns[1:]]))


def _of_text(rows: list[list[str]]) -> Table:
    header, *body = rows
    return Table(header, [dict(zip(header, row, strict=True)) for row in body if row])


def _with_control(found: Comparison, evidence: Evidence) -> Comparison:
    """Where only the best groups can be drawn, a protocol's control arm is drawn too."""
    claims = judging.claims(evidence) if len(found.groups) > len(LINE_STYLES) else []
    controls = [attempt.unit.id for claim in claims if "control" in claim.rule for attempt in claim.attempts[:1]]
    units = found.samples.runs
    return replace(found, baseline=next(iter(units["group"][units["unit_id"].isin(controls)]), None))
