import logging
import re
import shutil
import subprocess

import pytest
from matplotlib.path import Path

from replab.analysis.figures.description import BLACK, Figure, band, dots, estimate, in_rows, label, marked_line
from replab.analysis.figures.pdf import as_pdf

STEPS = [1, 10, 100]
ROWS = Figure("Costs in $ and $", "Diamond: the mean.", [dots(0, {"a": 1}), estimate(0, "mean", 1, 0.5, 3)], "x", "")
ROWS.layout = in_rows(["<b>&$x$"])
LINES = [marked_line(index, STEPS, [3, 2, index], name) for index, name in enumerate(["_private", "other"])]
CURVES = Figure("", "", LINES, label("a<b"), "y", {"xaxis": {"type": "log"}})


def test_several_panels_make_one_repeatable_vector_page():
    pdf = as_pdf([ROWS, CURVES])
    assert pdf == as_pdf([ROWS, CURVES])
    assert b"/Count 1" in pdf and not re.search(b"/Subtype /(Image|Type3)|CreationDate", pdf)


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs Poppler")
def test_a_pdf_keeps_its_key_and_the_users_text():
    text = subprocess.run(["pdftotext", "-", "-"], input=as_pdf([ROWS, CURVES]), capture_output=True, check=True).stdout
    for expected in ("Costs in $ and $", "Diamond: the mean.", "<b>&$x$", "_private", "a<b"):
        assert expected in text.decode()


def test_a_band_of_steps_holds_each_interval_until_the_next_step():
    trace = band(STEPS, [4, 2, 0], [5, 3, 1], BLACK, steps=True)
    area = Path(list(zip(trace["x"], trace["y"], strict=True)))
    assert area.contains_points([(9, 4.5), (11, 2.5), (99, 2.5)]).all()
    assert not area.contains_points([(9, 3.5), (11, 4.5), (99, 1.5)]).any()


def test_drawing_leaves_nothing_in_the_callers_log(caplog):
    caplog.set_level(logging.DEBUG)
    as_pdf([ROWS])
    logging.getLogger("theirs").debug("still heard")
    assert caplog.messages == ["still heard"]
