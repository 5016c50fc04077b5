"""`replab compare` and `replab power`. Every `replab` command imports this, so the libraries load only on use."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from replab.launchers.model.errors import harmless, require

if TYPE_CHECKING:
    import pandas as pd

    from replab.launchers.evidence.store import Evidence

#: The options that name columns.
COLUMNS = ("metric", "by", "seed", "status", "example", "cluster", "step")


def add_commands(commands: argparse._SubParsersAction) -> None:
    parsers = {}
    for name, run in {"compare": run_compare, "power": run_power}.items():
        parser = parsers[name] = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
        parser.set_defaults(run=run, across=None)
        add = parser.add_argument
        add("--study", help="the study to read, if the output folder holds several")
        add("--output-dir", type=Path, default=Path("outputs"), help="the folder of the results (default: outputs)")
        add("--metric", help="a metric, a column, or a summary such as 'max(accuracy)' (default: the study's main one)")
        add("--by", type=_keys, action="extend", metavar="KEY,KEY", help="the groups (default: the keys that differ)")
        add("--where", action="append", metavar="EXPR", help="keep some runs, as in \"lr < 0.1 and model == 'mlp'\"")
        add("--baseline", metavar="GROUP", help="test each group against this one, and no other pairs")
        add("--worst", type=float, metavar="VALUE", help="the score of a run that failed (default: leave it out)")
        add("--folds", type=int, metavar="K", help="the runs are the folds of a K-fold cross-validation")
        add = parser.add_mutually_exclusive_group().add_argument
        lower = "default: as the study says, or else for the usual names of losses and errors"
        add("--lower-is-better", action="store_true", default=None, help=lower)
        add("--higher-is-better", action="store_false", default=None, dest="lower_is_better", help="the opposite")
        add = parser.add_argument_group("results from other tools").add_argument
        add("--csv", type=Path, nargs="+", action="extend", metavar="FILE", help="read these files, and not a study")
        add("--seed", metavar="COLUMN", help="the column of seeds, or none (default: found by its name)")
        add("--status", metavar="COLUMN", help="the column that says which runs failed, or none (default: likewise)")
        add("--example", metavar="COLUMN", help="the column that names the example, where each row is one's score")
        add("--cluster", metavar="COLUMN", help="the column that names each example's cluster")
        add("--step", metavar="COLUMN", help="the column of steps, where each row is a point of a curve")
        add("--separator", help="a character, or tab (default: found in the header)")
        add("--decimal", choices=[".", ","], metavar="MARK", help="a point or a comma, where the numbers leave it open")
    add = parsers["compare"].add_argument
    add("--label", action="append", metavar="OLD=NEW", help="rename a group, a key, a value, a task or a metric")
    add("--across", metavar="KEY", help="the key that names the task or data set, where there are several")
    add("--normalise", metavar="FILE", help="each task's low and high score, or none if the tasks share a scale")
    add("--out", type=Path, metavar="DIR", help="write the tables as CSV and LaTeX, and the figures as PDF")
    add = parsers["power"].add_argument
    add("--effect", type=float, help="the smallest difference that matters; with --margin, the true difference")
    add("--margin", type=float, help="plan to show that the groups differ by less than this")
    add("--power", type=float, default=0.8, help="the chance of success to plan for (default: 0.8)")


def run_compare(args: argparse.Namespace) -> int:
    """say which group is better, by how much and how surely"""
    from replab.analysis.compare.functions import compare

    runs, evidence = _runs(args)
    options = _options(args, "across", "normalise", "label")
    comparison = compare(runs, **options)
    if args.out:
        curves = None
        if evidence is not None and not comparison.samples.across:
            from replab.analysis.compare.curve_figures import drawn_units
            from replab.analysis.tables.frames import curve_frame

            curves = curve_frame(evidence, drawn_units(comparison))
        print(f"Wrote {', '.join(path.name for path in comparison.save(args.out, curves))} to {args.out}\n")
    print(harmless(str(comparison)))
    return 0 if comparison.groups["n"].any() else 1


def run_power(args: argparse.Namespace) -> int:
    """say how many seeds or examples are needed, from the spread of a pilot"""
    from replab.analysis.compare.functions import power

    print(harmless(str(power(_runs(args)[0], **_options(args, "effect", "margin", "power")))))
    return 0


def _options(args: argparse.Namespace, *own: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in (*COLUMNS, "baseline", "worst", "folds", "lower_is_better", *own)}


def _runs(args: argparse.Namespace) -> "tuple[pd.DataFrame, Evidence | None]":
    from replab.analysis.compare.conditions import where
    from replab.analysis.compare.csv_files import read_runs
    from replab.analysis.compare.request import Request

    condition = args.where and " and ".join(f"({text})" if len(args.where) > 1 else text for text in args.where)
    if args.csv:
        require(not args.study and args.output_dir == Path("outputs"), "--csv takes no --study or --output-dir")
        separator = "\t" if args.separator in ("tab", r"\t") else args.separator
        request = Request(**{name: value for name in (*COLUMNS, "across") if (value := getattr(args, name))})
        return read_runs([path.expanduser() for path in args.csv], request, condition, separator, args.decimal), None
    require(not (args.separator or args.decimal or args.status), "--separator, --decimal and --status need --csv")
    from replab.analysis.tables.caveats import Caveats
    from replab.analysis.tables.frames import open_evidence, unit_frame, with_caveats

    evidence = open_evidence(args.output_dir.expanduser(), args.study)
    runs = unit_frame(evidence)
    if condition:
        runs = with_caveats(runs[where(runs, condition, [*runs.attrs["metrics"], "status"])], Caveats(evidence))
    return runs, evidence


def _keys(text: str) -> list[str]:
    return [key.strip() for key in text.split(",")]
