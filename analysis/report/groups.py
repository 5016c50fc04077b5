"""The report's section that every study has: its groups, compared on its main metric."""

from dataclasses import replace

from replab.analysis.compare.display import shown, tables_of
from replab.analysis.compare.figure import figures_of
from replab.analysis.compare.functions import compare
from replab.analysis.compare.result import Comparison
from replab.analysis.figures.description import LINE_STYLES
from replab.analysis.report.section import Section
from replab.analysis.tables.files import Table
from replab.analysis.tables.frames import choices_first, curve_frame, unit_frame
from replab.analysis.verdicts import judging
from replab.launchers.evidence.status import planned_units
from replab.launchers.evidence.store import Evidence
from replab.launchers.model.errors import InputError

TITLE = "Comparison of the groups"


def comparison_of(evidence: Evidence) -> tuple[Section, dict[str, Table]]:
    every = list(planned_units(evidence))
    # A pilot's many settings would bury the protocol's arms, and its seeds would flatter the ones that it picked.
    compared = [unit for unit in every if not unit.exploratory] or every
    try:
        found = compare(choices_first(unit_frame(evidence, compared)))
    except InputError as error:
        return Section(TITLE, f"replab compare says: {error}."), {}
    if found.samples.across:
        ((header, *rows), *_), (*notes, _) = shown(found)
        table, curves = Table(header, [dict(zip(header, row, strict=True)) for row in rows if row]), None
    else:
        table, curves, notes = Table.of(found.leading()), curve_frame(evidence, units=compared), found.notes
    more = "This decides no claim. For another metric, grouping or better direction, use replab compare."
    if len(compared) < len(every):
        more += f" It also has the {len(every) - len(compared)} exploratory units, left out here."
    text = "\n\n".join([found.sentence, *notes, more])
    return Section(TITLE, text, figures_of(_with_control(found, evidence), curves), table), tables_of(found)


def _with_control(found: Comparison, evidence: Evidence) -> Comparison:
    """Where only the best groups can be drawn, a protocol's control arm is drawn too."""
    claims = judging.claims(evidence) if len(found.groups) > len(LINE_STYLES) else []
    controls = [attempt.unit.id for claim in claims if "control" in claim.rule for attempt in claim.attempts[:1]]
    units = found.samples.units
    return replace(found, baseline=next(iter(units["group"][units["unit_id"].isin(controls)]), None))
