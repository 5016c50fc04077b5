"""The rules by which units share a fork server."""

import subprocess
import sys
from pathlib import Path

import pytest

from replab.launchers.execution.local import variables
from replab.launchers.execution.local.first_imports import Opening
from replab.launchers.execution.local.waiting import Queued, Waiting
from replab.launchers.model.units import Cell, Unit
from replab.launchers.provenance.tree import Tree

OWN_FILES = {
    "only_imports.py": "import wave\nimport only_imports",
    "with_code.py": "import wave\nSCALE = 1\nimport csv",
    "empty/__init__.py": '"""Words."""',
    "empty/part.py": "import wave\nfrom . import sibling",
    "empty/sibling.py": "import bz2",
    "named/__init__.py": "from wave import open as part",
    "named/part.py": "import bz2",
    "space/deeper/part.py": "import wave",
}


@pytest.mark.parametrize(
    ("script", "shared"),
    [
        ('"""Words."""\nimport json, os.path\nfrom xml import dom\nx = 1\nimport csv', ["json", "os.path", "xml"]),
        ("import json\ntry:\n    import csv\nexcept ImportError:\n    pass", ["json"]),
        ("import only_imports, csv", ["wave", "csv"]),
        ("import with_code, csv", ["wave"]),
        ("from empty import part\nimport csv", ["wave", "bz2", "csv"]),
        ("from named import part\nimport csv", ["wave"]),
        ("import space.deeper.part, csv", ["wave", "csv"]),
        ("import json, no_such_module, csv", ["json"]),
        ("import json\ndef broken(", []),
    ],
)
def test_the_first_imports_end_at_the_first_other_statement(tmp_path, monkeypatch, script, shared):
    for name, text in (OWN_FILES | {"script.py": script}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    opening = Opening(Tree([str(tmp_path)], []), lambda path: Path(path).read_bytes())
    assert [found.module for found in opening.imports(["script.py"])] == shared


MAKE = """
from replab.launchers.execution.local.first_imports import Import, make
from replab.launchers.provenance.tree import Tree
import os, sys
sys.path[:0] = [os.getcwd(), os.path.abspath("site-packages")]
print(make(iter([Import("json"), Import("library")]), Tree([os.getcwd()], []), ["OWN"]))
"""


@pytest.mark.parametrize(
    ("library", "is_shared"),
    [
        (
            "import os, random, sys, numpy; print(random.random(), numpy.random.rand(), os.getenv('X'), sys.argv[0])",
            True,
        ),
        ("import os; os.getenv('OWN')", False),
        ("import sys; '--fast' in sys.argv", False),
        ("import random; random.seed(1)", False),
        ("import numpy; numpy.random.seed(1)", False),
        ("import threading, time; threading.Thread(target=time.sleep, args=[99], daemon=True).start()", False),
        ("open(__file__).close()", True),
        ("FILE = open(__file__)", False),
        ("import multiprocessing; COUNT = multiprocessing.Value('i')", False),
        ("import helper", False),
        ("raise SystemExit", False),
    ],
)
def test_an_import_is_shared_only_if_a_fork_changes_nothing(lab, library, is_shared):
    lab.write("site-packages/library.py", library)
    lab.write("helper.py", "")
    said = subprocess.check_output([sys.executable, "-u", "-c", MAKE], cwd=lab.path, text=True)
    assert said == ("None\n" if is_shared else "1\n")


@pytest.mark.parametrize(
    ("seed", "preload", "launch", "hash_seed"),
    [
        (7, [], {}, 7),
        (7, [], {"PYTHONHASHSEED": ""}, 7),
        (7, [], {"PYTHONHASHSEED": "0"}, 0),
        (7, ["kernels"], {}, 0),
        (7, ["kernels"], {"PYTHONHASHSEED": "3"}, 3),
        (-1, [], {}, 2**32 - 1),
        (2**32 + 5, [], {}, 5),
    ],
)
def test_a_units_hash_seed(seed, preload, launch, hash_seed):
    unit = Unit(Cell({}, {}, preload=preload), seed)
    assert variables.hash_seed_in(variables.of_unit(unit, launch)) == hash_seed


def test_a_random_hash_seed_is_drawn_for_each_unit():
    drawn = [variables.of_unit(Unit(Cell({}, {}), 0), {"PYTHONHASHSEED": "random"}) for _ in range(5)]
    assert len(set(map(variables.hash_seed_in, drawn))) > 1


@pytest.mark.parametrize(("cells", "places", "servers"), [(20, 2, 2), (20, 0, 2), (20, 41, 4), (1, 4, 5), (1, 99, 9)])
def test_servers_start_for_the_free_places_and_one_seed_ahead(cells, places, servers):
    units = [Unit(Cell({}, {"cell": cell}), seed) for cell in range(cells) for seed in range(9)]
    waiting = Waiting(Queued(unit, {}, frozenset(variables.of_unit(unit, {}).items())) for unit in units)
    assert list(map(len, waiting.upcoming(places).values())) == [cells] * servers
    assert [waiting.take().unit.seed for _ in units] == sorted(unit.seed for unit in units)
