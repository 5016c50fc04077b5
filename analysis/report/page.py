"""Renders `report.html`: the verdicts, a study's sections, and the way from each claim back to the raw rows."""

import contextlib
import importlib.util
import inspect
import pkgutil
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path

from markupsafe import Markup, escape

from replab.analysis.figures.description import Figure
from replab.analysis.report.answers import answers, grade_text
from replab.analysis.report.protocol import protocol_sections, tunings
from replab.analysis.report.section import Section
from replab.analysis.report.trail import Trail
from replab.analysis.tables.caveats import Caveats, short_version
from replab.analysis.tables.files import Table, successes
from replab.analysis.verdicts.claim import Claim
from replab.analysis.verdicts.coverage import panels
from replab.launchers.evidence.files import replacing
from replab.launchers.evidence.store import Evidence
from replab.launchers.evidence.writer import staging_for
from replab.launchers.model.attempt import Status
from replab.launchers.model.config import flatten
from replab.launchers.terminal import format_value, say

#: Lists that grow with the evidence stop here, which keeps the file small enough to send.
LONGEST_LIST = 100
_collected = ContextVar[dict[str, Figure]]("collected figures")


@contextlib.contextmanager
def collecting_figures() -> Iterator[dict[str, Figure]]:
    """Gives the figures of the reports that are written meanwhile, by file name. A study's `analyse` returns none."""
    token = _collected.set({})
    try:
        yield _collected.get()
    finally:
        _collected.reset(token)


def write_report(
    evidence: Evidence,
    title: str,
    claims: Mapping[str, Sequence[Claim]],
    sections: Sequence[Section],
    tables: Mapping[str, Table],
    sentences: Mapping[str, str] | None = None,
) -> None:
    """`claims` and `sentences` are by the heading of their group. `tables` are those that the claims' `rows` name."""
    import jinja2  # Most sweeps write no report.

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # Optimising a template costs more than it saves in one rendering.
    )
    every, lines = [claim for group in claims.values() for claim in group], answers(claims, sentences)
    sections = [*protocol_sections(evidence, every), *sections]
    titles = [section.title for section in sections]
    trail, names = Trail(evidence, every, tables), Counter[str]()

    def file_name(*titles: str) -> str:
        words = re.findall("[a-z0-9]+", " ".join([evidence.folder.study, *titles]).lower())
        names[name := "-".join(words)[:100] or "figure"] += 1
        return name if names[name] == 1 else f"{name}--{names[name]}"

    def by_name(section: Section, figures: Sequence[Figure]) -> dict[str, Figure]:
        return {file_name(section.title, figure.title): figure for figure in figures if figure.traces}

    drawn = [by_name(section, section.figures) for section in sections]
    for section, figures in zip(sections, drawn, strict=True):
        _collected.get({}).update(figures | by_name(section, section.stills))
    environment.filters |= {"value": _text, "portable": trail.portable, "flat": flatten, "file_name": file_name}
    environment.filters |= {"unbroken": _unbroken, "grade_text": grade_text, "short_version": short_version}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = environment.get_template("page.html").render(
        title=title,
        evidence=evidence,
        answers=lines,
        claims=every,
        shared=[note for line in lines[1:2] for note in line.notes if all(note in other.notes for other in lines)],
        caveats=[] if every else Caveats(evidence).notes(successes(evidence)),
        gaps=_gaps(evidence, every),
        sections=sections,
        tunings={amendment: titles.index(tuning.title) + 1 for amendment, tuning in tunings(evidence).items()},
        drawn=drawn,
        trail=trail,
        source_of=lambda name: inspect.getsource(pkgutil.resolve_name(name)),
        setbacks=[attempt for attempt in evidence.attempts if attempt.status in (Status.FAILED, Status.INTERRUPTED)],
        longest=LONGEST_LIST,
        plotly=_plotly_script(),
    )
    with replacing(evidence.folder.report, staging_for(evidence.folder.raw)) as draft:
        draft.write_text(trail.without_credentials(page), encoding="utf-8", errors="backslashreplace")
    say(f"Report: {evidence.folder.report}")


def _gaps(evidence: Evidence, claims: Sequence[Claim]) -> list[str]:
    """What is planned and has no result. A setting that was chosen only before an amendment is no longer planned."""
    used = {attempt for claim in claims for attempt in claim.attempts}
    waiting = {panel.cell.id for claim in claims for panel in claim.panels if not panel.complete}
    replaced = {attempt.unit.cell.id for attempt in used if evidence.counted(attempt.unit) is None} - waiting
    return [panel.gaps for panel in panels(evidence) if not panel.complete and panel.cell.id not in replaced]


def _text(value: object) -> str:
    if isinstance(value, list):
        return "; ".join(map(_text, value))
    if isinstance(value, dict):
        return ", ".join(f"{key}={_text(item)}" for key, item in value.items())
    if not isinstance(value, float):
        return format_value(value)
    text = format_value(value) if 0.01 <= abs(value) < 1e9 else f"{value:.3g}"
    return f"{value:.9g}" if text in ("1", "100") else text  # Nearly all must not read as all.


def _unbroken(text: str) -> Markup:
    """A browser would break a line inside a number such as 1e-10."""
    return Markup(re.sub(r"-?[\d.]+e-\d+", r'<span class="number">\g<0></span>', str(escape(text))))


def _plotly_script() -> str:
    spec = importlib.util.find_spec("plotly")
    assert spec and spec.origin
    return Path(spec.origin).with_name("package_data").joinpath("plotly.min.js").read_text(encoding="utf-8")
