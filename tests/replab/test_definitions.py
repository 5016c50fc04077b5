"""Every edit of a notebook's cell that can change a result changes the study's code or data."""

import subprocess
import sys
import types

import pytest

from replab.studies.notebook import Definition, file_of

CELL = """
import cmath, dataclasses, enum, functools, math
import replab

def make(k):
    return lambda: k

first, second, xp, act, UNUSED = make(1), make(2), math, math.sin, 0
NAMES = {"a", "b", "c"}

@functools.lru_cache
def cached():
    return 3

def marked():
    return marked.k
marked.k = 4

@dataclasses.dataclass
class Net:
    width: int = 5
    _hidden = 6

    @property
    def _area(self):
        return 7

class Kind(enum.Enum):
    flat = 8

@dataclasses.dataclass
class Config:
    rate: float = 0.9

@replab.study(Config)
def mine(config, run):
    return [first(), second(), xp.pi, act(1), cached(), marked(), Net()._area, Kind.flat, NAMES]
"""


def held(text, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", main := types.ModuleType("__main__"))
    exec(compile(text, "<stdin>", "exec"), vars(main))
    return Definition(main.mine, "mine").held


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *(
            (f"{before}{number}", f"{before}0")
            for number, before in enumerate(("make(", "make(", "return ", "k = ", "= ", "= ", "return ", "= "), 1)
        ),
        *((", math,", ", cmath,"), ("math.sin", "math.cos"), ('"c"', '"d"')),
    ],
)
def test_an_edit_that_matters_is_seen(old, new, monkeypatch):
    assert old in CELL and held(CELL.replace(old, new), monkeypatch) != held(CELL, monkeypatch)


@pytest.mark.parametrize(("old", "new"), [("sin, 0", "sin, 1"), ("0.9", "0.8"), ('"a", "b"', '"b", "a"')])
def test_an_edit_that_does_not_is_no_change(old, new, monkeypatch):
    assert old in CELL and held(CELL.replace(old, new), monkeypatch) == held(CELL, monkeypatch)


def test_the_study_works_in_a_process_that_has_not_run_the_cell(tmp_path, monkeypatch):
    held(CELL, monkeypatch)
    (definition := Definition(sys.modules["__main__"].mine, "mine")).save(tmp_path)
    program = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb'))[0](None, None)[4:7])"
    command = [sys.executable, "-c", program, file_of(tmp_path, *definition.source.arguments)]
    assert subprocess.check_output(command, text=True) == "[3, 4, 7]\n"
