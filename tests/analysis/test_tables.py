import csv

from replab.analysis.tables import Table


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
