import csv
import random

from replab.analysis.drafts import Draft
from replab.analysis.tables import Table
from replab.launchers.evidence.files import sha256_of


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


def test_a_table_that_is_patched_has_the_bytes_of_one_written_whole(tmp_path):
    rng, table, made = random.Random(0), tmp_path / "table.csv", []
    (staging := tmp_path / "staging").mkdir()
    before = set()
    for turn in range(30):
        keys = ["head", *sorted(rng.sample("abcdefgh", rng.randint(5, 8)))]
        if turn % 10 == 9:
            table.write_bytes(table.read_bytes().upper())
            before = set()
        made.clear()
        draft = Draft(table, staging)
        entry = draft.write((key, lambda key=key: made.append(key) or f"{key}\n".encode() * 2) for key in keys)
        draft.put_in_place()
        assert table.read_text() == "".join(f"{key}\n" * 2 for key in keys)
        assert entry == {"sha256": sha256_of(table), "rows": 2 * len(keys) - 1}
        assert set(made) == set(keys) - before
        before = set(keys)
