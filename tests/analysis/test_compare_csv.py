"""A file gives the numbers that it holds, or a message that names the cause."""

import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from replab.analysis.compare.command import add_commands
from replab.launchers.errors import InputError, OneLineParser

pytestmark = pytest.mark.filterwarnings("error")

WIDE = ",PPO,None\n0,1.5,4.25\n1,2.5,6\n2,5,7.25\n3,,8.5\n"
LONG = "algo,seed,score\nPPO,0,1.5\nPPO,1,2.5\nPPO,2,5\nNone,2,7.25\nNone,1,6\nNone,0,4.25\n"
AS_LONG = ("--metric", "score", "--by", "algo")
PPO, NONE = [1.5, 2.5, 5], [4.25, 6, 7.25, 8.5]


@pytest.fixture
def compare_files(tmp_path, monkeypatch):
    monkeypatch.setattr("replab.analysis.compare.figure.draw", lambda *_: b"")  # Slow, and tested elsewhere.
    parser = OneLineParser()
    add_commands(parser.add_subparsers())

    def run(contents, *flags):
        paths = []
        for number, content in enumerate(contents if isinstance(contents, list) else [contents]):
            paths.append(tmp_path / f"{number}.csv")
            paths[-1].write_bytes(content if isinstance(content, bytes) else content.encode())
        args = parser.parse_args(["compare", "--csv", *map(str, paths), "--out", str(tmp_path), *flags])
        assert args.run(args) == 0
        return [pd.read_csv(tmp_path / name, keep_default_na=False) for name in ("groups.csv", "pairs.csv")]

    return run


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (WIDE, ()),
        ("\ufeff" + WIDE.replace("\n", "\r\n"), ()),
        ("\n" + WIDE.replace("\n", "\n\n,,\n"), ()),
        (WIDE.replace("\n", ",\n").replace(",", ", "), ()),
        (WIDE.replace(",PPO", ', "PPO"'), ()),
        ("Run" + WIDE.replace("3,,", "3,NaN,"), ()),
        (WIDE.replace(",", "\t"), ("--separator", "tab")),
        (WIDE.replace(",", ";").replace(".", ","), ("--separator", ";", "--decimal", ",")),
        ([",PPO,None\n0,1.5,4.25\n1,,6\n", "None,PPO\n7.25,2.5\n", "PPO\n5\n", ",None\n0,8.5\n"], ()),
    ],
)
def test_wide_files_are_not_paired_by_row(compare_files, content, flags):
    groups, pairs = compare_files(content, *flags)
    assert groups[["group", "n", "mean", "missing"]].to_numpy().tolist() == [["PPO", 3, 3, 1], ["None", 4, 6.5, 0]]
    assert not pairs["paired"][0]
    assert pairs["p"][0] == approx(stats.ttest_ind(PPO, NONE, equal_var=False).pvalue)


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (LONG, AS_LONG),
        (LONG.replace("PPO", "e\u0301\0", 1).replace("PPO", "é"), AS_LONG),
        (LONG.replace("PPO,1,", "PPO,1.0,").replace("seed", "Seed"), AS_LONG),
        ([LONG[: LONG.index("None")], "score,algo,seed\n6,None,1\n4.25,None,0\n7.25,None,2\n"], AS_LONG),
        (LONG + "PPO,10,99\nSAC,0,1\n", (*AS_LONG, "--where", "seed < 3", "--where", "algo != 'SAC'")),
        (["seed,PPO\n0,1.5\n1,2.5\n2,5\n", "seed,None\n2,7.25\n0,4.25\n1,6\n"], ()),
    ],
)
def test_a_seed_column_pairs(compare_files, content, flags):
    _, pairs = compare_files(content, *flags)
    assert list(pairs["paired"]) == [True]
    assert pairs["p"][0] == approx(stats.ttest_rel(PPO, NONE[:3]).pvalue)


def test_a_long_file_without_seeds_is_not_paired(compare_files):
    groups, pairs = compare_files(LONG.replace("seed", "run"), *AS_LONG)
    assert list(groups["group"]) == ["algo=None", "algo=PPO"]
    assert pairs["p"][0] == approx(stats.ttest_ind(PPO, NONE[:3], equal_var=False).pvalue)


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (WIDE.replace(",", ";"), (), "give --separator ';'"),
        (WIDE.replace(",", ";").replace(".", ","), (), "another separator"),
        (
            WIDE.replace(",", ";").replace(".", ","),
            ("--separator", ";"),
            "'1,5' in the column 'PPO' has a decimal comma",
        ),
        ("a;b\n1.234;2\n", ("--separator", ";", "--decimal", ","), "thousands separator"),
        (WIDE.replace("1.5", '"1,500"'), (), "decimal comma"),
        ("a\n1,5\n2,5\n", (), "decimal comma"),
        ("a,b\n1,5,2\n3,5,4\n", (), "decimal comma"),
        ("Results\n" + WIDE, (), "title above the header"),
        ("Results,,\n" + WIDE, (), "title above the header"),
        ("Results,,\n" + LONG, AS_LONG, "title above the header"),
        (WIDE.replace("2.5", '"2.5'), (), "stray quote"),
        (WIDE + "Total,9,26\n", (), "row of totals"),
        (LONG + "Total,6,26.5\n", AS_LONG, "row of totals"),
        (WIDE.encode("utf-16"), (), "not UTF-8"),
        ("1,2\n3,4\n", (), "no header"),
        (",1,2\n", (), "no rows"),
        ("", (), "empty"),
        ("a,a\n1,2\n", (), "two columns have one name"),
        (LONG, (), "not a number. A long file needs --metric and --by"),
        ("degree,seed,score\n2,0,1\n3,0,2\n", (), "'0' in the column 'seed' comes twice"),
        (LONG, AS_LONG[:2], "both --metric and --by"),
        (WIDE, AS_LONG, "no column 'score'"),
        ([LONG, LONG], AS_LONG, "seed 2 more than once.*repeated rows"),
        ("algo,seed,env,score\na,0,x,1\na,0,y,2\n", AS_LONG, "env also differs"),
        (LONG + ",3,1\n", AS_LONG, "names no group"),
        (LONG + "PPO,mean,3\n", AS_LONG, "not a whole number"),
        (WIDE, ("--study", "toy"), "takes no --study"),
        pytest.param(b"0" * 5_000_001, (), "limit is 5 MB", id="bytes"),
        pytest.param("a\n" + "1\n" * 100_001, (), "100,000 rows", id="rows"),
        pytest.param("a," * 1000 + "b\n1\n", (), "1,000 columns", id="columns"),
        pytest.param("a,b,c,d,e\n" + "1,1,1,1,1\n" * 20_001, (), "limit is 100,000", id="values"),
    ],
)
def test_what_cannot_be_read_safely_is_refused(compare_files, content, flags, cause):
    with pytest.raises(InputError, match=cause):
        compare_files(content, *flags)


def test_a_first_column_that_may_count_rows_is_noted(compare_files, capsys):
    compare_files("attempt" + WIDE)
    assert "attempt is read as a group" in capsys.readouterr().out
