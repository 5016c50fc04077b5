"""`replab bundle`, and `replab verify --bundle`. Every `replab` command imports this, so the rest loads on use."""

import argparse
from pathlib import Path

from replab.commands.arguments import add_command
from replab.launchers.model.config import Json
from replab.launchers.model.errors import require


def add_commands(commands: argparse._SubParsersAction) -> None:
    command = add_command(commands, "bundle", "write one zip of the evidence that a reviewer can check")
    add = command.add_argument
    add("--study", help="the study to bundle; not needed if the output folder has only one")
    add("--out", type=Path, required=True, metavar="FILE.zip", help="the zip to write")
    several: Json = {"action": "append", "default": []}
    add("--with-files", **several, metavar="GLOB", help="also pack units' logs and other files with such names")
    add("--leave-out", **several, metavar="GLOB", help="leave out files with such names, and list their hashes")
    add("--largest", type=float, default=100, metavar="MB", help="leave out units' larger files (default: 100)")
    add("--with-data", action="store_true", help="also pack the files of data that the units read")
    add("--redact", **several, metavar="NAME", help="also hide this setting, fact, environment variable or text")
    add("--keep", **several, metavar="NAME", help="do not hide this setting, fact, environment variable, path or text")
    command.set_defaults(run=_bundle)

    verify = commands.choices["verify"]
    of_folder = verify.get_default("run")
    verify.add_argument("--bundle", type=Path, metavar="FILE.zip", help="check a bundle, and derive its verdicts again")
    verify.add_argument("--rerun", type=int, metavar="N", help="also run the bundle's code, to repeat N units")
    verify.add_argument("--data", type=Path, metavar="DIR", help="where --rerun finds data that the bundle lacks")
    verify.set_defaults(
        run=lambda args: of_folder(args) if {args.bundle, args.rerun, args.data} == {None} else _verify(args)
    )


def _bundle(args: argparse.Namespace) -> int:
    require(args.largest > 0, "--largest must be positive")
    require(all(args.redact + args.keep), "--redact and --keep need a name or a text")
    require(set(args.redact).isdisjoint(args.keep), "--redact and --keep name the same thing. Give only one of them")
    from replab.analysis.bundle.choices import Choices
    from replab.analysis.bundle.pack import pack

    choices = Choices(args.with_files, args.leave_out, args.largest * 1e6, args.redact, args.keep, args.with_data)
    pack(args.output_dir.expanduser(), args.study, args.out.expanduser(), choices)
    return 0


def _verify(args: argparse.Namespace) -> int:
    require(not args.data or args.rerun, "--data is for --rerun. Add --bundle FILE.zip --rerun N")
    data = args.data and args.data.expanduser().resolve()
    require(not data or data.is_dir(), f"--data {args.data} is not a folder")
    require(args.bundle, "--rerun needs --bundle; `replab rerun ID` repeats an attempt in an output folder")
    require(not args.study and args.output_dir == Path("outputs"), "--bundle takes no --study or --output-dir")
    require(args.rerun is None or args.rerun > 0, "--rerun must be positive")
    from replab.analysis.bundle.check import check

    return check(args.bundle.expanduser(), args.rerun or 0, data)
