"""`replab compare` and `replab power`. Every `replab` command imports this, so the libraries load only on use."""

import argparse
import math
from pathlib import Path
from typing import TYPE_CHECKING

from replab.launchers.errors import harmless, require

if TYPE_CHECKING:
    from replab.analysis.compare.samples import Samples
    from replab.launchers.evidence.store import Evidence


def add_commands(commands: argparse._SubParsersAction) -> None:
    parsers = {}
    for name, run in {"compare": run_compare, "power": run_power}.items():
        parser = parsers[name] = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
        parser.set_defaults(run=run)
        add = parser.add_argument
        add("--study", help="may be left out where there is one")
        add("--output-dir", type=Path, default=Path("outputs"), help="default: outputs")
        add("--metric", help="default: the study's main metric. In a long file, the column of results")
        add("--by", type=_keys, action="extend", metavar="KEY,KEY", help="default: the keys that differ")
        add("--where", action="append", metavar="EXPR", help="such as \"algo.steps > 100 and engine == 'fast'\"")
        add("--baseline", metavar="GROUP", help="test each group against this one, and no other pairs")
        add("--csv", type=Path, nargs="+", action="extend", metavar="FILE", help="long or wide files, not evidence")
        add("--separator", help="of the files: a character, or tab (default: a comma)")
        add("--decimal", choices=[".", ","], metavar="MARK", help="of the files: a point (default) or a comma")
    add = parsers["compare"].add_argument
    add("--lower-is-better", action="store_true", help="default: higher, unless the study says otherwise")
    add("--out", type=Path, metavar="DIR", help="write groups.csv, pairs.csv, table.tex and figure.pdf")
    add = parsers["power"].add_argument
    add("--effect", type=float, required=True, help="the smallest difference that matters, in the metric's units")
    add("--power", type=float, default=0.8, help="the chance of finding it (default: 0.8)")


def run_compare(args: argparse.Namespace) -> int:
    """say which group is better, by how much and how surely"""
    out = args.out and args.out.expanduser()
    require(not out or out.is_dir() or not out.exists(), f"--out {out} is not a folder")
    from replab.analysis.compare.comparison import compare
    from replab.analysis.compare.display import as_text, write

    samples, evidence = _samples(args)
    comparison = compare(samples, args.baseline, args.lower_is_better)
    if out:
        curves = None
        if evidence is not None:
            from replab.analysis.frames import curve_frame

            curves = curve_frame(evidence)
        print(f"Wrote {', '.join(path.name for path in write(comparison, out, curves))} to {out}\n")
    print(harmless(as_text(comparison)))
    return 0 if comparison.groups["n"].any() else 1


def run_power(args: argparse.Namespace) -> int:
    """say how many seeds are needed, from the spread of a pilot"""
    require(math.isfinite(args.effect) and args.effect, "--effect must be a finite number other than 0")
    require(0 < args.power < 1, "--power must lie between 0 and 1, such as 0.8")
    from replab.analysis.compare.comparison import compare
    from replab.analysis.compare.power import advice

    print(harmless(advice(compare(_samples(args)[0], args.baseline), args.effect, args.power)))
    return 0


def _samples(args: argparse.Namespace) -> "tuple[Samples, Evidence | None]":
    from replab.analysis.compare.csv_files import read_samples
    from replab.analysis.compare.samples import samples_of, where

    condition = args.where and " and ".join(f"({text})" if len(args.where) > 1 else text for text in args.where)
    if args.csv:
        require(not args.study and args.output_dir == Path("outputs"), "--csv takes no --study or --output-dir")
        separator = "\t" if args.separator in ("tab", r"\t") else args.separator or ","
        paths = [path.expanduser() for path in args.csv]
        return read_samples(paths, args.metric, args.by, condition, separator, args.decimal or "."), None
    require(not args.separator and not args.decimal, "--separator and --decimal need --csv")
    from replab.analysis.frames import open_evidence, unit_frame

    evidence = open_evidence(args.output_dir.expanduser(), args.study)
    frame = unit_frame(evidence)
    if condition:
        frame = frame[where(frame, condition, [*frame.attrs["metrics"], "status"])]
    return samples_of(frame, args.metric, args.by), evidence


def _keys(text: str) -> list[str]:
    return [key.strip() for key in text.split(",")]
