"""`replab bundle`, and `replab verify --bundle`. Every `replab` command imports this, so the rest loads on use."""

import argparse
from pathlib import Path

from replab.commands.evidence import add_command
from replab.launchers.model.errors import require


def add_commands(commands: argparse._SubParsersAction) -> None:
    command = add_command(commands, "bundle", "write one zip of the evidence that a reviewer can check")
    add = command.add_argument
    add("--study", help="may be left out where there is one")
    add("--out", type=Path, required=True, metavar="FILE.zip")
    add("--leave-out", action="append", default=[], metavar="GLOB", help="units' files to list by hash alone")
    add("--largest", type=float, default=100, metavar="MB", help="likewise any larger file (default: 100)")
    command.set_defaults(run=_bundle)

    verify = commands.choices["verify"]
    of_folder = verify.get_default("run")
    verify.add_argument("--bundle", type=Path, metavar="FILE.zip", help="check a bundle, and derive its verdicts again")
    verify.add_argument("--rerun", type=int, metavar="N", help="also run the bundle's code, to repeat N units")
    verify.set_defaults(run=lambda args: of_folder(args) if args.bundle is None is args.rerun else _verify(args))


def _bundle(args: argparse.Namespace) -> int:
    require(args.largest > 0, "--largest must be positive")
    from replab.analysis.bundle.pack import pack

    pack(args.output_dir.expanduser(), args.study, args.out.expanduser(), args.leave_out, args.largest * 1e6)
    return 0


def _verify(args: argparse.Namespace) -> int:
    require(args.bundle, "--rerun needs --bundle; `replab rerun ID` repeats an attempt in an output folder")
    require(not args.study and args.output_dir == Path("outputs"), "--bundle takes no --study or --output-dir")
    require(args.rerun is None or args.rerun > 0, "--rerun must be positive")
    from replab.analysis.bundle.check import check

    return check(args.bundle.expanduser(), args.rerun or 0)
