"""Renders `report.html`: the verdicts, a study's sections, and the way from each claim back to the raw rows."""

import importlib.util
import inspect
import pkgutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import jinja2

from replab.analysis.coverage import panels
from replab.analysis.report.parts import Section
from replab.analysis.tables import Table
from replab.analysis.verdicts import Claim, Verdict
from replab.launchers.evidence.batch import Status
from replab.launchers.evidence.files import move_into_place
from replab.launchers.evidence.store import Evidence
from replab.launchers.evidence.writer import staging_for
from replab.launchers.terminal import format_value, say

#: Lists that grow with the evidence stop here, which keeps the file small enough to send.
LONGEST_LIST = 100


def write_report(
    evidence: Evidence,
    title: str,
    claims: Mapping[str, Sequence[Claim]],
    sections: Sequence[Section],
    tables: Mapping[str, Table],
) -> None:
    """`claims` are grouped under headings. `tables` are those that the claims' `rows` refer to."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["value"] = format_value
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    every = [claim for group in claims.values() for claim in group]
    notes = dict.fromkeys(note for claim in every for note in (*claim.deviations, *claim.assumptions))
    page = environment.get_template("page.html").render(
        title=title,
        groups=claims,
        claims=every,
        counts={verdict: sum(claim.verdict is verdict for claim in every) for verdict in Verdict},
        grades={claim.grade for claim in every},
        notes={note: number for number, note in enumerate(notes, start=1)},
        gaps=[*evidence.damage, *(panel.gaps for panel in panels(evidence) if not panel.complete)],
        sections=sections,
        rows_behind=lambda claim: _rows_behind(claim, tables),
        source_of=lambda claim: inspect.getsource(pkgutil.resolve_name(claim.code_name)),
        setbacks=[attempt for attempt in evidence.attempts if attempt.status in (Status.FAILED, Status.INTERRUPTED)],
        batches=evidence.batches,
        longest=LONGEST_LIST,
        plotly=_plotly_script(),
    )
    draft = staging_for(evidence.folder.raw) / evidence.folder.report.name
    draft.write_text(page, encoding="utf-8", errors="backslashreplace")
    move_into_place(draft, evidence.folder.report)
    say(f"Report: {evidence.folder.report}")


def _rows_behind(claim: Claim, tables: Mapping[str, Table]) -> Iterator[tuple[str, Mapping[str, object], Table]]:
    for name, wanted in claim.rows:
        rows = [row for row in tables[name].rows if wanted.items() <= row.items()][:LONGEST_LIST]
        columns = [column for column in tables[name].columns if any(row.get(column) not in (None, "") for row in rows)]
        yield name, wanted, Table(columns, rows)


def _plotly_script() -> str:
    spec = importlib.util.find_spec("plotly")
    assert spec and spec.origin
    return Path(spec.origin).with_name("package_data").joinpath("plotly.min.js").read_text(encoding="utf-8")
