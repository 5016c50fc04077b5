"""What a packaged study needs for tables, figures and a report of its own. docs/packaged.md describes each name.

Call `write_results` from the study's `analyse`, and import this module there: the study's units do not need it.
"""

# ruff: noqa: I001 (it would put each name on a line of its own)
from replab.analysis import statistics
from replab.analysis.verdicts.coverage import Panel, panels
from replab.analysis.figures.description import (
    BLACK, BLUE, DIVERGING, GREEN, GREY, ORANGE, PURPLE, SKY, VERMILION, Figure, band, dots, estimate, in_rows, label,
    line, rule_line, thinned,
)  # fmt: skip
from replab.analysis.verdicts.judging import Judge
from replab.analysis.verdicts.judging import claims as protocol_claims
from replab.analysis.report.publish import write_results
from replab.analysis.report.section import Section
from replab.analysis.tables.files import UNIT_COLUMNS, RawRows, Row, Table, joined_rows, successes, training_runs
from replab.analysis.verdicts.claim import Claim, Grade, Verdict
from replab.launchers.model.config import Json
from replab.launchers.model.units import short_names

__all__ = [
    "BLACK", "BLUE", "DIVERGING", "GREEN", "GREY", "ORANGE", "PURPLE", "SKY", "UNIT_COLUMNS", "VERMILION", "Claim",
    "Figure", "Grade", "Json", "Judge", "Panel", "RawRows", "Row", "Section", "Table", "Verdict", "band", "dots",
    "estimate", "in_rows", "joined_rows", "label", "line", "panels", "protocol_claims", "rule_line", "short_names",
    "statistics", "successes", "thinned", "training_runs", "write_results",
]  # fmt: skip
