"""Lock and run protocols, and work with stored results. Type `replab COMMAND --help` for a command's options."""

import contextlib
import sys
from typing import NoReturn

from replab.commands import attempts, bundle, compare, discard, evidence, lock, run, sweep
from replab.launchers.provenance.installation import distribution
from replab.launchers.terminal import working
from replab.launchers.terminal.exits import OneLineParser, exit_with


def main() -> NoReturn:
    exit_with(_run)


def _run() -> int:
    if sys.argv[1:2] == ["sweep"]:
        return sweep.sweep(sys.argv[2:])
    parser = OneLineParser(prog="replab", description=__doc__)
    parser.add_argument("--version", action="version", version=f"replab {distribution().version}")
    commands = parser.add_subparsers(dest="command", required=True)
    for module in (sweep, lock, run, evidence, compare, attempts, discard, bundle):
        module.add_commands(commands)
    args = parser.parse_args()
    shows_progress = args.command in ("ui", "run")
    with contextlib.nullcontext() if shows_progress else working(f"replab {args.command} is at work"):
        return args.run(args)
