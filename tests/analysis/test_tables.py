import csv
import hashlib
import json
import math
import random

import numpy as np
import pandas as pd
import pytest

from replab.analysis.tables.files import Table, write_tables
from replab.launchers.evidence.folders import StudyFolder
from replab.launchers.evidence.store import Evidence


def test_users_text_stays_text_and_numbers_stay_numbers():
    values = ['a, "b"\nc', "=SUM(A1)", "-1+1", -1.5, None, "é"]
    text = b"".join(Table(["x", "y"], [{"x": value} for value in values]).chunks()).decode()
    assert [row["x"] for row in csv.DictReader(text.splitlines())] == [
        'a, "b" c',
        "'=SUM(A1)",
        "'-1+1",
        "-1.5",
        "",
        "é",
    ]


def test_a_table_has_the_bytes_that_pandas_gives():
    rng = random.Random(0)
    kinds = [None, math.nan, math.inf, 7, 10**20, 1e-7, 0.1 + 0.2, np.float64(2.5), np.int64(3), "a,b", 'say "x"', ""]
    rows = [{column: rng.choice(kinds) for column in "abc"} for _ in range(200)]
    expected = pd.DataFrame(rows, dtype=object).to_csv(index=False, lineterminator="\n")
    assert b"".join(Table("abc", rows).chunks()).decode() == expected


@pytest.fixture
def evidence(tmp_path):
    (folder := StudyFolder(tmp_path, "study")).raw.mkdir(parents=True)
    return Evidence(folder)


def test_a_table_is_replaced_whole_and_a_reader_keeps_the_old_one(evidence):
    write_tables(evidence, {"t.csv": Table(["x"], [{"x": 1}])})
    with (path := evidence.folder.tables / "t.csv").open() as reader:
        write_tables(evidence, {"t.csv": Table(["x"], [{"x": 2}, {"x": 3}])})
        assert (reader.read(), path.read_text()) == ("x\n1\n", "x\n2\n3\n")
    entry = json.loads((evidence.folder.tables / "MANIFEST.json").read_text())["tables"]["t.csv"]
    assert entry == {"sha256": hashlib.sha256(b"x\n2\n3\n").hexdigest(), "rows": 2}
    assert not list(evidence.folder.output_dir.glob("study/edited-tables"))


def test_a_table_that_the_user_edited_or_put_there_is_kept(evidence, capsys):
    write_tables(evidence, {"t.csv": Table(["x"], [{"x": 1}])})
    for name in ("t.csv", "new.csv"):
        (evidence.folder.tables / name).write_text(f"my {name}")
    write_tables(evidence, dict.fromkeys(["t.csv", "new.csv"], Table(["x"], [{"x": 1}])))
    kept, warnings = list(evidence.folder.output_dir.glob("study/edited-tables/*")), capsys.readouterr().err
    assert {path.read_text() for path in kept} == {"my t.csv", "my new.csv"}
    assert all(str(path) in warnings for path in kept)
    assert (evidence.folder.tables / "t.csv").read_text() == "x\n1\n"
