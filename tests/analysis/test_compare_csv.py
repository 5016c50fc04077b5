"""A file gives the numbers that it holds, or a message that names the cause."""

import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from replab.commands.compare import add_commands
from replab.launchers.model.errors import InputError
from replab.launchers.terminal.exits import OneLineParser

pytestmark = pytest.mark.filterwarnings("error")

WIDE = ",PPO,None\n0,1.5,4.25\n1,2.5,6\n2,5,7.25\n3,,8.5\n"
LONG = "algo,seed,score\nPPO,0,1.5\nPPO,1,2.5\nPPO,2,5\nNone,2,7.25\nNone,1,6\nNone,0,4.25\n"
AS_LONG = ("--metric", "score", "--by", "algo")
PPO, NONE = [1.5, 2.5, 5], [4.25, 6, 7.25, 8.5]


@pytest.fixture
def compare_files(tmp_path, monkeypatch):
    monkeypatch.setattr("replab.analysis.figures.pdf.as_pdf", lambda *_: b"")  # Slow, and tested elsewhere.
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
        (WIDE.replace(",", "\t"), ()),
        (WIDE.replace(",", ";").replace(".", ","), ()),
        ('# made by {"a": 1, "b": 2}\n# second, line\n' + WIDE, ()),
        ("#" + WIDE, ()),
        *((title + WIDE, ()) for title in ("Results\n", "Results,,\n,,\n", "Results, second pilot\nin 2026\n\n")),
        (WIDE.replace("1.5", "1.5 ± 0.2").replace("2.5", "2.5 (0.1)").replace("7.25", "7.25+/-1"), ()),
        (WIDE.replace(",", ";").replace(".", ",").replace("5;", "5 ± 0,2;"), ()),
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
        (LONG, AS_LONG[2:]),
        ("Results,of,2026\n" + LONG, AS_LONG),
        (LONG.replace("PPO", "16.0", 1).replace("PPO", "16").replace("None", "1e1", 1).replace("None", "10"), AS_LONG),
        (LONG.replace("algo,seed,score", "ALGO,Seed,Score"), AS_LONG),
        *((LONG.replace("seed", name), AS_LONG) for name in ("params.seed", "user_attrs_seed", "config/train/seed")),
        (LONG.replace("seed", "fold").replace(",0,", ",first,"), (*AS_LONG, "--seed", "fold")),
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
        (WIDE.replace(",", ";").replace(".", ","), ("--decimal", "."), "'1,5' in the column 'PPO' has another decimal"),
        ("a;b\n1,234;2,500\n", (), "--decimal names the mark"),
        ("seed,a,b,c\n0,1.0,2.0,3.0\n\n1,1.1,3.1\n", (), "line 4 has 3 cells, and the header has 4"),
        ('"Step","a - r","a - r__MIN"\n"0","1","1"\n', (), "curves, and not results"),
        ("Wall time,Step,Value\n9,0,1\n9,5,2\n9,9,3\n", ("--metric", "Value"), "curves, and not results"),
        ("algo,params.seed,config/seed,score\na,0,1,1\na,1,0,2\n", AS_LONG, "name one with --seed"),
        ("algo,status,score\na,good,1\na,failed,2\n", AS_LONG, "'good', and no word that means success"),
        (LONG, (*AS_LONG, "--where", "seed != '0'"), "a number with text"),
        ("a;b\n1.234;2\n", ("--separator", ";", "--decimal", ","), "thousands separator"),
        (WIDE.replace("1.5", '"1,500"'), (), "thousands separator"),
        ("a\n1,5\n2,5\n", (), "decimal comma"),
        ("a,b\n1,5,2\n3,5,4\n", (), "decimal comma"),
        (WIDE.replace("2.5", '"2.5'), (), "stray quote"),
        (WIDE + "Total,9,26\n", (), "row of totals"),
        (LONG + "Total,6,26.5\n", AS_LONG, "row of totals"),
        (WIDE.encode("utf-16"), (), "not UTF-8"),
        ("1,2\n3,4\n", (), "no header"),
        (",1,2\n", (), "no rows"),
        ("", (), "empty"),
        ("a,a\n1,2\n", (), "two columns have one name"),
        (LONG, (), "not a number. A file with a row for each run needs --metric and --by"),
        ("degree,seed,score\n2,0,1\n3,0,2\n", (), "'0' in the column 'seed' comes twice"),
        ("algo,note,score,time\na,x,1,2\n", AS_LONG[2:], "the columns beside --by are the tasks"),
        ("algo,score\na,1%\na,2\n", AS_LONG, "'1%' in the column 'score' is not a number"),
        (LONG, AS_LONG[:2], "algo also differs: add it to --by"),
        (WIDE, AS_LONG, "no column 'score'"),
        ([LONG, LONG], AS_LONG, "seed 2 more than once.*repeated rows"),
        ("algo,seed,env,score\na,0,x,1\na,0,y,2\nb,0,x,3\n", AS_LONG, "env also differs.*lacks algo=b env=y"),
        ("algo,seed,epoch,score\na,0,1,1\na,0,2,2\n", AS_LONG, "give --step epoch"),
        ("algo,seed,doc_id,score\na,0,1,1\na,0,2,2\n", AS_LONG, "give --example doc_id"),
        (LONG + "PPO,mean,3\n", AS_LONG, "not a whole number"),
        (WIDE, ("--study", "toy"), "takes no --study"),
        pytest.param("a\n" + "1\n" * 2_000_100, (), "2,000,000 rows", id="rows"),
        pytest.param("a," * 1000 + "b\n1\n", (), "1,000 columns", id="columns"),
    ],
)
def test_what_cannot_be_read_safely_is_refused(compare_files, content, flags, cause):
    with pytest.raises(InputError, match=cause):
        compare_files(content, *flags)


def test_a_first_column_that_may_count_rows_is_noted(compare_files, capsys):
    compare_files("attempt" + WIDE)
    assert "attempt is read as a group" in capsys.readouterr().out


def with_status(name, good, *rows):
    lines = [f"{line},{good if number else name}" for number, line in enumerate(LONG.splitlines())]
    return "\n".join([*lines, *rows]).replace("seed", "params.seed")


@pytest.mark.parametrize(
    ("words", "flags"),
    [
        (("status", "FINISHED", "FAILED", "RUNNING"), ()),
        (("state", "COMPLETE", "PRUNED", "WAITING"), ()),
        (("State", "finished", "crashed", "running"), ()),
        (("outcome", "ok", "diverged", "queued"), ("--status", "outcome")),
    ],
)
def test_runs_that_did_not_succeed_are_counted_and_named(compare_files, capsys, words, flags):
    name, good, bad, unfinished = words
    content = with_status(name, good, f"None,3,99,{bad}", f"PPO,3,0.1,{unfinished}")
    groups, pairs = compare_files(content, *AS_LONG, *flags)
    assert groups[["n", "failed", "missing"]].to_numpy().tolist() == [[3, 1, 0], [3, 0, 1]]
    assert pairs["p"][0] == approx(stats.ttest_rel(PPO, NONE[:3]).pvalue)
    said = capsys.readouterr().out
    assert f"seeds from params.seed; status from {name}." in said and f"{bad} for 1 of algo=None" in said
    assert list(compare_files(content, *AS_LONG, "--status", "none")[0]["n"]) == [4, 4]


def test_a_run_that_was_tried_again_counts_once(compare_files):
    groups, pairs = compare_files(with_status("status", "FINISHED", "PPO,1,0,FAILED"), *AS_LONG, "--worst", "0")
    assert list(groups["n"]) == [3, 3]
    assert pairs["p"][0] == approx(stats.ttest_rel(PPO, NONE[:3]).pvalue)


def test_columns_that_only_look_like_seeds_or_status_change_nothing(compare_files, capsys):
    groups, pairs = compare_files(
        "algo,params.seed,state,score\na,0,Ohio,1\na,0,Utah,2\nb,1,Iowa,4\nb,1,Iowa,6\n", *AS_LONG
    )
    assert list(groups["mean"]) == [1.5, 5] and not pairs["paired"][0]
    assert "params.seed does not pair the runs" in capsys.readouterr().out


def test_without_by_there_is_one_group(compare_files):
    groups, _ = compare_files('#{"t_start": 1.5, "env_id": "x"}\nr,l\n20,1\n35,2\n50,3\n95,4\n', "--metric", "r")
    assert groups[["n", "mean"]].to_numpy().tolist() == [[4, 50]]


def test_an_empty_setting_is_a_group(compare_files):
    groups, _ = compare_files(LONG.replace("None", ""), *AS_LONG)
    assert list(groups["group"]) == ["algo=PPO", "algo=null"]


def test_names_that_differ_only_in_case_get_a_warning(compare_files, capsys):
    groups, _ = compare_files(LONG.replace("None", "ppo"), *AS_LONG)
    assert len(groups) == 2 and "algo=PPO and algo=ppo differ only in letter case" in capsys.readouterr().err


def test_a_file_for_each_method(compare_files):
    groups, _ = compare_files(["seed,score\n0,1\n1,2\n", "seed,score\n0,5\n1,7\n"], "--metric", "score", "--by", "file")
    assert groups[["group", "mean"]].to_numpy().tolist() == [["file=0.csv", 1.5], ["file=1.csv", 6]]


def test_methods_in_rows_have_their_tasks_in_columns(compare_files):
    groups, _ = compare_files("method,one,two,Average\na,91%,50%,70.5%\nb,90%,60%,75%\n", "--by", "method")
    assert list(groups["mean_rank"]) == [1.5, 1.5]


def test_a_file_for_each_runs_curve(compare_files):
    files = ["Step;Acc\n0;0,5\n1;0,75\n2;0,5\n", "Step;Acc\n0;0,25\n1;0,25\n"]
    groups, _ = compare_files(files, "--metric", "max(acc)", "--step", "step")
    assert groups[["n", "mean"]].to_numpy().tolist() == [[2, 0.5]]


def test_a_row_for_each_example_may_hold_truth_values(compare_files):
    content = "m,id,ok\na,1.1,True\na,1.10,True\na,2,False\nb,2,FALSE\nb,1.1,TRUE\nb,1.10,FALSE\n"
    _, pairs = compare_files(content, "--metric", "ok", "--by", "m", "--example", "id")
    assert pairs["p"][0] == approx(stats.ttest_rel([1, 1, 0], [1, 0, 0]).pvalue)
