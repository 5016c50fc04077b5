"""Every edit of a notebook's cell that can change a result changes the study's code or data."""

import linecache
import pickle
import subprocess
import sys
import types

import numpy as np
import pandas as pd
import pytest
import torch

from replab.launchers.provenance.tree import digests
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


def held(text, monkeypatch, file="<stdin>", **given):
    monkeypatch.setitem(sys.modules, "__main__", main := types.ModuleType("__main__"))
    monkeypatch.setitem(linecache.cache, "<cell>", (len(text), None, text.splitlines(keepends=True), "<cell>"))
    exec(compile(text, file, "exec"), vars(main))
    vars(main).update(given)
    survey = Definition(main.mine, "mine").survey
    return {name: digests(code, name)["fingerprint"] for name, code in survey.code.items()} | survey.values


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


USING_VALUE = CELL.replace("NAMES]", "VALUE]")
LAMBDAS = "CHOICES = [lambda e: e, lambda e: e * e, lambda: lambda: 1]\nVALUE = "


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (LAMBDAS + "CHOICES[0]", LAMBDAS + "CHOICES[1]", False),
        (LAMBDAS + "CHOICES[2]", LAMBDAS + "CHOICES[2]()", False),
        (LAMBDAS + "[*CHOICES, CHOICES[0]]", LAMBDAS + "[*CHOICES, CHOICES[1]]", False),
        (LAMBDAS + "CHOICES[1]", "VALUE = (lambda e:\n    e*e)  # Alone.", True),
        ("class VALUE:\n    'Be brief.'", "class VALUE:\n    'Be thorough.'", False),
    ],
)
def test_code_in_a_cell_is_compared_by_meaning(one, other, same, monkeypatch):
    first, second = (held(USING_VALUE + text, monkeypatch, "<cell>") for text in (one, other))
    assert (first == second) == same


def table():
    frame = pd.DataFrame({"a": [1.0, 2.0], "text": ["x", None], "kind": pd.Categorical(["p", "q"])})
    frame["b"] = frame["a"] * 2
    frame["day"] = pd.to_datetime(["2020-01-01", "2020-01-02"])
    frame["count"] = pd.array([1, None], dtype="Int64")
    return frame


GRID = np.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (table(), table().copy(), True),
        (table(), pickle.loads(pickle.dumps(table())), True),
        (table(), table().loc[[0, 1]], True),
        (table(), table().assign(b=[2.0, 5.0]), False),
        (table(), table().assign(text=["y", None]), False),
        (table(), table().assign(kind=pd.Categorical(["q", "p"])), False),
        (table(), table().rename(columns={"a": "c"}), False),
        (table(), table().set_axis([1, 2]), False),
        (table().set_index(["a", "text"]), table().set_index(["a", "text"]).copy(), True),
        (table()["a"], table()["a"].astype("float32"), False),
        (GRID, np.asfortranarray(GRID), True),
        (GRID, GRID.reshape(3, 2), False),
        (np.array(1.0), np.array(2.0), False),
        (["long text"] * 2, ["long text", " ".join(["long", "text"])], True),
        ((1, 2), [1, 2], False),
        (1, 1.0, False),
        (torch.tensor([1 + 1j]), torch.tensor([1 + 2j]), False),
        (torch.tensor([1 + 1j]), torch.tensor([1 + 1j]).conj(), False),
        (torch.tensor(2**60), torch.tensor(2**60 + 1), False),
        (torch.tensor(GRID).T, torch.tensor(GRID.T.copy()), True),
        (torch.ones(2, dtype=torch.bfloat16), torch.ones(2, dtype=torch.float16), False),
        (torch.eye(2).to_sparse(), (2 * torch.eye(2)).to_sparse(), False),
    ],
)
def test_a_global_is_compared_by_its_content(one, other, same, monkeypatch):
    assert (held(USING_VALUE, monkeypatch, VALUE=one) == held(USING_VALUE, monkeypatch, VALUE=other)) == same


def test_the_study_works_in_a_process_that_has_not_run_the_cell(tmp_path, monkeypatch):
    held(CELL, monkeypatch)
    (definition := Definition(sys.modules["__main__"].mine, "mine")).save(tmp_path)
    program = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb'))[0](None, None)[4:7])"
    command = [sys.executable, "-c", program, file_of(tmp_path, *definition.source.arguments)]
    assert subprocess.check_output(command, text=True) == "[3, 4, 7]\n"
