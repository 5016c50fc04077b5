"""What a caller has changed in the study's modules is refused, and what those modules do themselves is not."""

import importlib
import runpy
import sys

import pytest

from replab.launchers.model.errors import InputError
from replab.launchers.model.source import Source
from replab.studies.assignments import refuse_assignments

TOOLS = """
import logging, math, time

SCALE = 1
SHAPE = (2, 3)
MODE = "plain"
TUNED = 0
UNREAD = 0
ROOT = math.sqrt(2)
STARTED = time.time()
OPTIONS = {"rate": 0.1}
CACHE = {}
LIMIT = 1
if ROOT > 1:
    LIMIT = 2
_model = None
_figure = None
log = logging.getLogger("tools")

class Settings:
    depth = 2

def set_mode(mode):
    global MODE
    MODE = mode

def model():
    global _model
    if _model is None:
        _model = CACHE.setdefault("model", object())
    return _model

def draw():
    global _figure
    _figure = _figure or object()

def score():
    log.info("scoring")
    return SCALE, SHAPE, MODE, TUNED, ROOT, STARTED, OPTIONS, LIMIT, Settings.depth, model()
"""


@pytest.fixture
def call(lab, monkeypatch):
    lab.write("own_tools.py", TOOLS)
    lab.write("own_plots.py", "SCALE = 1")
    lab.write("own_study.py", "import own_tools\nown_tools.TUNED = 5\ndef work():\n    return own_tools.score()")
    monkeypatch.syspath_prepend(lab.path)
    monkeypatch.setattr("replab.studies.assignments._was_edited", lambda module: False)
    source = Source("", [], [str(lab.path)], [], "own_study.py")

    def call(statements):
        lab.write("caller.py", f"import own_plots, own_study, own_tools as tools\n{statements}\n")
        given = {"sweep": lambda: refuse_assignments(source), "importlib": importlib}
        runpy.run_path(str(lab.path / "caller.py"), given)

    yield call
    for name in ("own_tools", "own_plots", "own_study"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("statements", "name"),
    [
        ("tools.SCALE = 10", "SCALE"),
        ("setattr(tools, 'SHAPE', (2, 4))", "SHAPE"),
        ("def change():\n    tools.SCALE = 1.0\nchange()", "SCALE"),
        ("tools.set_mode('fast')", "MODE"),
        ("tools.ROOT = 3", "ROOT"),
        ("tools.ROOT *= 2", "ROOT"),
        ("tools.OPTIONS['rate'] = 1", "OPTIONS"),
        ("from own_tools import OPTIONS\nOPTIONS.update(rate=1)", "OPTIONS"),
        ("tools.Settings.depth = 3", "Settings"),
        ("tools.score = lambda: 0", "score"),
        ("for value in (1, 2):\n    tools.ROOT = value\n    sweep()", "ROOT"),
    ],
)
def test_a_change_is_refused_by_name(call, statements, name):
    with pytest.raises(InputError, match=f"own_tools.{name} was changed"):
        call(f"{statements}\nsweep()")


@pytest.mark.parametrize(
    "statements",
    [
        "sweep()",
        "own_study.work()\nsweep()",
        "tools.draw()\nsweep()",
        "tools.UNREAD = 1\nsweep()",
        "own_plots.SCALE = 10\nsweep()",
        "tools.log.disabled = False\nsweep()",
        "tools.SCALE = 10\ntools.SCALE = 1\nsweep()",
        "tools.ROOT = 3\nimportlib.reload(tools)\nsweep()",
        "if False:\n    tools.ROOT = 3\nsweep()",
        "sweep()\ntools.ROOT = 3",
        "options = dict(tools.OPTIONS)\noptions['rate'] = 1\nsweep()",
    ],
)
def test_ordinary_use_raises_no_alarm(call, statements):
    call(statements)


def test_a_file_that_was_edited_since_its_import_raises_no_alarm(lab):
    lab.write("own_tools.py", "SCALE = 1\ndef score():\n    return SCALE")
    script = """
        import os, pathlib, time, own_tools
        from replab.launchers.model.source import Source
        from replab.studies.assignments import refuse_assignments
        file = pathlib.Path("own_tools.py")
        file.write_text(file.read_text().replace("1", "2"))
        os.utime(file, (time.time() + 60,) * 2)
        refuse_assignments(Source("", [], [os.getcwd()], [], "own_tools.py"))
    """
    lab.write("caller.py", script)
    lab.run("caller.py")
