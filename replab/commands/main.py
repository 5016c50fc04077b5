"""Lock and run protocols, and work with stored results. Type `replab COMMAND --help` for a command's options."""

import contextlib
import importlib
import sys
from typing import NoReturn

from replab.commands import sweep
from replab.launchers.provenance.installation import distribution
from replab.launchers.terminal import working
from replab.launchers.terminal.exits import OneLineParser, exit_with

#: Each module with the commands that need it. The others are not imported.
MODULES = {
    "sweep": ("sweep",),
    "lock": ("lock",),
    "run": ("run",),
    "evidence": ("list", "status", "verify", "report", "sync", "collect", "ui", "bundle"),
    "compare": ("compare", "power"),
    "attempts": ("show", "diff", "rerun"),
    "discard": ("discard",),
    "bundle": ("bundle", "verify"),
}


def main() -> NoReturn:
    exit_with(_run)


def _run() -> int:
    if sys.argv[1:2] == ["sweep"]:
        return sweep.sweep(sys.argv[2:])
    parser = OneLineParser(prog="replab", description=__doc__)
    parser.add_argument("--version", action="version", version=f"replab {distribution().version}")
    commands = parser.add_subparsers(dest="command", required=True)
    needed = [module for module, names in MODULES.items() if set(sys.argv[1:2]) & set(names)]
    for module in needed or MODULES:
        importlib.import_module(f"replab.commands.{module}").add_commands(commands)
    args = parser.parse_args()
    shows_progress = args.command in ("ui", "run")
    with contextlib.nullcontext() if shows_progress else working(f"replab {args.command} is at work"):
        return args.run(args)
