"""What a packaged study needs for tables, figures and a report of its own. docs/reports.md describes each name.

Call `write_results` from the study's `analyse`, and import this module there: the study's units do not need it.
"""

# Every import is a public name.
# ruff: noqa: F401, F403
from replab.analysis import statistics
from replab.analysis.coverage import Panel, panels
from replab.analysis.figures.description import *
from replab.analysis.judging import Judge
from replab.analysis.judging import claims as protocol_claims
from replab.analysis.publish import write_results
from replab.analysis.report.parts import Section
from replab.analysis.tables import UNIT_COLUMNS, RawRows, Row, Table, joined_rows, successes, training_runs
from replab.analysis.verdicts import Claim, Grade, Verdict
from replab.launchers.model.units import short_names
