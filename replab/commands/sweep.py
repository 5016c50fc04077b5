"""`replab sweep`: any program as a study."""

import argparse
import shlex
from pathlib import Path

from replab.launchers.model import secrets
from replab.launchers.model.errors import require
from replab.launchers.terminal.exits import OneLineParser

SUMMARY = "sweep any program over seeds and settings"
EXAMPLES = """\
replab sweep lr=0.001,0.01 'seed=range(5)' -- python train.py --lr {lr} --seed {seed}
       replab sweep train.study.yaml lr=0.001,0.01 seed=range"""


def add_commands(commands: argparse._SubParsersAction) -> None:
    commands.add_parser("sweep", help=SUMMARY)  # For the list of commands. `sweep` reads its own arguments.


def _parser() -> argparse.ArgumentParser:
    parser = OneLineParser(prog="replab sweep", usage=EXAMPLES, description=SUMMARY)
    add = parser.add_argument
    add("overrides", nargs="*", help="key=a,b for each {key} of the command, and the launcher's keys such as workers=4")
    add("--read", action="append", default=[], metavar="PATTERN", help=r"a metric in the output: 'loss (?P<loss>\S+)'")
    add("--name", default="", help="the study's name (default: that of the study file, or of the program's script)")
    add("--output-dir", help="default: outputs")
    return parser


def sweep(arguments: list[str]) -> int:
    end = arguments.index("--") if "--" in arguments else len(arguments)
    args, words = _parser().parse_intermixed_args(arguments[:end]), arguments[end + 1 :]
    files = [text for text in args.overrides if "=" not in text and text.endswith((".yaml", ".yml"))]
    require(
        len(files) + bool(words) == 1,
        "name either a study file, or a program after `--`: replab sweep lr=1,2 -- python train.py --lr {lr}",
    )
    # Other commands are spared the import of Hydra.
    from replab.commands.outcome import conclude
    from replab.launchers.planning.identity import stored_overrides
    from replab.launchers.planning.overrides import as_text
    from replab.launchers.planning.planner import Planner
    from replab.launchers.planning.study_composer import StudyComposer
    from replab.pipeline.launch import launch
    from replab.studies.command.file import study_in
    from replab.studies.command.study import CommandReader, CommandStudy

    if files:
        study = study_in(Path(files[0]), args.name, tuple(args.read))
    else:
        study = CommandStudy(words, args.name, read=args.read)
    if study.lock_file.exists() and (args.read or not files):
        locked = study_in(Path(study.typed_name))
        require(
            list(study.read) == list(locked.read),
            f"{study.name} is locked with the patterns of {locked.file}: sweep that file, or choose another --name",
        )
    overrides = [text for text in args.overrides if text not in files]
    if args.output_dir:
        overrides.append(f"hydra.launcher.output_dir={as_text(args.output_dir)}")
    typed = [secrets.concealed(word, secrets.in_environment()) for word in stored_overrides(arguments)]
    planner = Planner(CommandReader(StudyComposer(study)), shlex.join(["replab", "sweep", *typed]))
    return conclude(launch(planner, overrides))
