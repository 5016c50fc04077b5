"""Turns a study's evidence into its tables, verdicts and report, and says what a sweep found."""

import math
import shlex
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from replab.analysis import judging
from replab.analysis.compare.interval import estimate_text, mean_interval
from replab.analysis.metrics import directions, main_metric
from replab.analysis.report.page import collecting_figures, write_report
from replab.analysis.summary import sum_up as sum_up
from replab.analysis.tables import Table, training_runs, write_tables
from replab.analysis.verdicts import Claim, claims_table, print_claims
from replab.launchers.evidence.batch import Status
from replab.launchers.evidence.files import move_into_place, sha256_of
from replab.launchers.evidence.store import Evidence, StudyFolder
from replab.launchers.evidence.writer import staging_for
from replab.launchers.study import Study, installed_for
from replab.launchers.terminal import console, print_table, say
from replab.launchers.units import Unit

MOST_GROUPS_SHOWN = 30


def publish(folder: StudyFolder, study: Study | None, report: bool) -> Evidence:
    """A study adds its own tables and figures. Without it, all else is derived from the evidence alone."""
    with folder.lock("tables"):
        evidence = Evidence(folder)
        evidence.enrol()
        evidence.lock = evidence.lock or (study.first_lock if study else None)
        report, before = report or folder.report.exists(), _written_at(folder.report)
        if study:
            study.analyse(evidence, report)
        else:
            write_results(evidence, report)
        if report and _written_at(folder.report) == before:
            _write_report(evidence, judging.claims(evidence), {"training_runs.csv": _runs(evidence)})
        if report:
            draft = staging_for(folder.raw) / folder.report_seal.name
            draft.write_text(sha256_of(folder.report) + "\n")
            move_into_place(draft, folder.report_seal)
        else:
            folder.report_seal.unlink(missing_ok=True)
    return evidence


def slow_imports(compares: bool) -> list[str]:
    """What the end of a sweep loads, for a launch that has time before."""
    comparison = ["scipy.stats", "replab.analysis.compare.figure", "matplotlib.backends.backend_pdf"]
    return ["pandas", "scipy.special", *(comparison if compares else [])]


def write_results(evidence: Evidence, report: bool) -> None:
    claims = judging.claims(evidence)
    tables = {"training_runs.csv": _runs(evidence)} | ({"claims.csv": claims_table(claims)} if claims else {})
    write_tables(evidence, tables)
    if claims:
        print_claims(claims)
    if report:
        _write_report(evidence, claims, tables)


def print_groups(evidence: Evidence, units: Sequence[Unit]) -> None:
    """Each cell's mean and interval over this sweep's seeds, reused ones included, and the way on."""
    if not (metric := main_metric(evidence)):
        return
    groups: dict[str, list[float | None]] = {}
    for unit in units:
        attempt = evidence.counted(unit)
        value = attempt.metrics.get(metric) if attempt and attempt.status is Status.SUCCEEDED else None
        groups.setdefault(unit.cell.name, []).append(value)
    known = {name: [value for value in values if value is not None] for name, values in groups.items()}
    sign = 1 if directions(evidence).get(metric) == "lower" else -1
    ranked = sorted(known, key=lambda name: sign * fmean(known[name]) if known[name] else math.inf)
    rows = [
        (name, f"{len(known[name])}/{len(groups[name])}", *estimate_text(*mean_interval(known[name])))
        for name in (ranked[:MOST_GROUPS_SHOWN] if len(groups) > MOST_GROUPS_SHOWN else groups)
    ]
    print_table(f"This sweep's {metric}", ["cell", "seeds", "mean", "95% interval"], rows)
    if len(groups) > MOST_GROUPS_SHOWN:
        say(f"These are the best {MOST_GROUPS_SHOWN} of its {len(groups)} cells.")
    folder = evidence.folder
    place = [] if folder.output_dir == Path("outputs") else ["--output-dir", str(folder.output_dir)]
    say(f"Next: {shlex.join(['replab', 'compare', '--study', folder.study, '--metric', metric, *place])}")


def _runs(evidence: Evidence) -> Table:
    labels = dict.fromkeys(["method", *(label for cell in evidence.cells.values() for label in cell.labels)])
    return training_runs(evidence, list(labels), with_config=True)


def _write_report(evidence: Evidence, claims: list[Claim], tables: dict[str, Table]) -> None:
    from replab.analysis.report.groups import comparison_of  # It needs SciPy and matplotlib.

    section, compared = comparison_of(evidence)
    write_report(evidence, evidence.folder.study, grouped(claims), [section], tables | compared)


def write_figures(folder: StudyFolder, target: Path) -> int:
    """Writes each figure of the study's report as a PDF, and returns how many it had to leave out."""
    from replab.analysis.figures.pdf import write_pdfs

    with collecting_figures() as figures, console.capture():
        publish(folder, installed_for(Evidence(folder)), report=True)
    return write_pdfs(figures, target)


def grouped(claims: Sequence[Claim]) -> dict[str, list[Claim]]:
    groups: dict[str, list[Claim]] = {}
    for claim in claims:
        groups.setdefault(claim.group, []).append(claim)
    return groups


def _written_at(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None
