"""`replab lock`."""

import argparse

from replab.commands.evidence import add_command
from replab.launchers.evidence.store import Evidence, StudyFolder
from replab.launchers.registration.locking import lock, named
from replab.launchers.terminal import say


def add_commands(commands: argparse._SubParsersAction) -> None:
    command = add_command(commands, "lock", "register a protocol, its arms and its code before any of it runs")
    command.add_argument(
        "study", help="an installed study, or a script or module as you run it, with :function if it has several"
    )
    command.add_argument("--amend", metavar="REASON", help="add an amendment to the lock")
    command.set_defaults(run=_lock)


def _lock(args: argparse.Namespace) -> int:
    from replab.finding import planner_for  # Other commands are spared the import of Hydra.
    from replab.launchers.planning.arms import entry_of

    planner = planner_for(args.study)
    study = planner.study
    before = study.registration
    after = lock(study, entry_of(planner), Evidence(StudyFolder(args.output_dir.expanduser(), study.name)), args.amend)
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
