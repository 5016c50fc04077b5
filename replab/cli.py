"""replab's commands. All but `lock` and `rerun` work from the stored evidence alone."""

import argparse
import contextlib
import sys
from importlib import metadata
from pathlib import Path
from typing import NoReturn

from replab.analysis import attempts
from replab.analysis.bundle import command as bundle
from replab.analysis.compare import command as compare
from replab.launchers import cli
from replab.launchers.errors import OneLineParser, exit_with, require
from replab.launchers.evidence.store import Evidence, StudyFolder
from replab.launchers.study import Study, installed_studies, load_study
from replab.launchers.terminal import say, working


def main() -> NoReturn:
    exit_with(_run)


def _run() -> int:
    parser = OneLineParser(prog="replab", description=__doc__)
    parser.add_argument("--version", action="version", version=f"replab {metadata.version('replab')}")
    commands = parser.add_subparsers(dest="command", required=True)
    command = cli.add_command(commands, "lock", "register a protocol, its arms and its code before any of it runs")
    command.add_argument(
        "study", help="an installed study, or a script or module as you run it, with :function if it has several"
    )
    command.add_argument("--amend", metavar="REASON", help="add an amendment to the lock")
    command.set_defaults(run=_lock)
    cli.add_commands(commands)
    compare.add_commands(commands)
    attempts.add_commands(commands)
    bundle.add_commands(commands)
    args = parser.parse_args()
    with working(f"replab {args.command} is at work") if args.command != "ui" else contextlib.nullcontext():
        return args.run(args)


def _lock(args: argparse.Namespace) -> int:
    from replab.launchers.locking import lock, named

    study = _study_named(args.study)
    before = study.registration
    after = lock(study, Evidence(StudyFolder(args.output_dir.expanduser(), study.name)), args.amend)
    entry, path = after.last, study.lock_file.resolve()
    if after == before:
        say(f"{path} holds already: nothing differs from it")
    elif before:
        when = "after results existed, so the first verdicts stay" if entry["results_existed"] else "before any result"
        say(f"Amendment {len(before.entries)}, {when}. It changes {named(entry['changes']) or 'nothing'}.")
        say(f"Commit {path}. The next launch takes the amendment into the evidence.")
    else:
        units = sum(len(seeds) for cell in entry["cells"].values() for seeds in cell["cohorts"].values())
        say(f"Locked {len(entry['cells'])} arms, {units} units and the code of {named(list(entry['code']))}.")
        say(f"Commit {path}, then run the study with -m experiment=protocol.")
    return 0


def _study_named(name: str) -> Study:
    from replab import function

    if name in installed_studies():
        return load_study(name)
    target, _, wanted = name.partition(":")
    as_module = not target.endswith(".py")
    path = Path(target.replace(".", "/") + ".py" if as_module else target)
    require(path.is_file(), f"{name} is no script or module here, and none of {', '.join(installed_studies())}")
    home = Path.cwd() if as_module else path.absolute().parent
    sys.path.insert(0, str(home))
    package = target.rpartition(".")[0] if as_module else ""
    return function.load(str(path if as_module else path.name), package, wanted or None)
