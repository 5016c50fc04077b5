"""Turns a study's evidence into its tables, verdicts and report, and says what a sweep found."""

import math
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from replab.analysis.compare.interval import estimate_text, mean_interval
from replab.analysis.report.answers import grouped, print_claims, print_notes
from replab.analysis.report.page import write_report
from replab.analysis.report.protocol import protocol_tables
from replab.analysis.report.section import Section
from replab.analysis.statistics.means import exact_mean
from replab.analysis.tables.caveats import Caveats
from replab.analysis.tables.files import RawRows, Table, training_runs, write_tables
from replab.analysis.tables.measures import has_examples, measured, shortfall_note
from replab.analysis.tables.metrics import better_lower, directions, main_metric
from replab.analysis.verdicts import judging
from replab.analysis.verdicts.claim import Claim, claims_table
from replab.launchers.evidence.files import is_a_report, replacing, sha256_of
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.store import Evidence
from replab.launchers.evidence.writer import staging_for
from replab.launchers.execution.logs.wording import last_value_note
from replab.launchers.model.units import Unit, short_names
from replab.launchers.planning.study import BaseStudy
from replab.launchers.terminal import print_table, say, warn

MOST_GROUPS_SHOWN = 30


def publish(folder: StudyFolder, study: BaseStudy | None, report: bool) -> Evidence:
    """Writes the tables, and the report if it is asked for or exists. Without the study, its own ones are left out."""
    with folder.lock("tables"):
        evidence = Evidence(folder)
        evidence.enrol()
        evidence = evidence.with_lock(study.first_lock if study else None)
        before = _written_at(folder.report)
        if before and report and not is_a_report(folder.report):
            warn(f"no report is written, since replab did not make {folder.report}: move it, then run `replab report`")
        report = is_a_report(folder.report) if before else report
        if study:
            study.analyse(evidence, report)
        else:
            write_results(evidence, report)
        if report and _written_at(folder.report) == before:  # The study's `analyse` wrote tables only.
            sections, tables = _comparison(evidence)
            tables["training_runs.csv"] = _runs(evidence)
            write_report(evidence, folder.study, grouped(judging.claims(evidence)), sections, tables)
        if report:
            with replacing(folder.report_seal, staging_for(folder.raw)) as draft:
                draft.write_text(sha256_of(folder.report) + "\n")
        else:
            folder.report_seal.unlink(missing_ok=True)
    return evidence


def write_results(
    evidence: Evidence,
    report: bool,
    *,
    tables: Mapping[str, Table | RawRows] | None = None,
    sections: Callable[[], Sequence[Section]] | None = None,
    title: str = "",
    claims: Sequence[Claim] | None = None,
    sentences: Mapping[str, str] | None = None,
    print_verdicts: bool = True,
) -> None:
    """Writes the tables, prints the verdicts and, if `report`, writes the report. Call it from a study's `analyse`.

    `tables` are written beside the tables that every study has. `sections` is called only for a report, and replaces
    the comparison of the groups. `claims` are the protocol's, to which a study may have added details.
    `sentences` has one for each `group` of claims, which answers it in the study's own words.
    """
    claims = judging.claims(evidence) if claims is None else claims
    tables = ({"claims.csv": claims_table(claims)} if claims else {}) | protocol_tables(evidence) | dict(tables or {})
    tables["training_runs.csv"] = tables.get("training_runs.csv") or _runs(evidence)
    write_tables(evidence, tables)
    if claims and print_verdicts:
        print_claims(claims, sentences)
    else:
        print_notes(claims)
    if report:
        small = {name: table for name, table in tables.items() if isinstance(table, Table)}
        own, compared = (sections(), {}) if sections else _comparison(evidence)
        write_report(evidence, title or evidence.folder.study, grouped(claims), own, small | compared, sentences)
    elif claims and print_verdicts:
        say("claims.csv has each verdict's rule and assumptions, and `replab report` shows them with the evidence.")


def print_groups(evidence: Evidence, units: Sequence[Unit]) -> None:
    """Prints each cell's mean and interval over this sweep's seeds, unless the sweep ran a whole protocol."""
    planned = {unit.cell.id for unit in units if not unit.exploratory or unit.cell.standing.toy}
    if not (metric := main_metric(evidence)) or (evidence.lock and len(planned) >= len(evidence.lock.last["cells"])):
        return
    names, groups = short_names({unit.cell for unit in units}), dict[str, list[float]]()
    results = list(map(evidence.result_of, units))
    found = measured(results, metric, directions(evidence))
    for unit, value in zip(units, found.comparable.tolist(), strict=True):
        groups.setdefault(names[unit.cell.id], []).append(value)
    known = {name: [value for value in values if not math.isnan(value)] for name, values in groups.items()}
    sign = 1 if better_lower(evidence, metric) else -1
    ranked = sorted(known, key=lambda name: sign * exact_mean(known[name]) if known[name] else math.inf)
    rows = [
        (name, f"{len(known[name])}/{len(groups[name])}", *estimate_text(*mean_interval(known[name])))
        for name in (ranked[:MOST_GROUPS_SHOWN] if len(groups) > MOST_GROUPS_SHOWN else groups)
    ]
    print_table(f"This sweep's {metric}", ["settings", "seeds", "mean", "95% interval"], rows)
    if len(groups) > MOST_GROUPS_SHOWN:
        say(f"These are the best {MOST_GROUPS_SHOWN} of its {len(groups)} settings.")
    if any(map(has_examples, filter(None, results))):
        say("These intervals count only the seeds. Those of `replab compare` count the examples too.")
    for note in filter(None, [shortfall_note(found), last_value_note(filter(None, results), metric)]):
        say(note)
    for note in Caveats(evidence).notes(list(filter(None, results))):
        say(note, style="yellow")
    folder = evidence.folder
    place = [] if folder.output_dir == Path("outputs") else ["--output-dir", str(folder.output_dir)]
    say(f"Next: {shlex.join(['replab', 'compare', '--study', folder.study, '--metric', metric, *place])}")


def _runs(evidence: Evidence) -> Table:
    labels = dict.fromkeys(["method", *(label for cell in evidence.cells.values() for label in cell.labels)])
    return training_runs(evidence, list(labels), with_config=True)


def _comparison(evidence: Evidence) -> tuple[Sequence[Section], dict[str, Table]]:
    from replab.analysis.report.groups import comparison_of  # It needs pandas.

    return comparison_of(evidence)


def _written_at(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None
