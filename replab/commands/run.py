"""`replab run`."""

import argparse
import shlex
import sys


def add_commands(commands: argparse._SubParsersAction) -> None:
    text = "run a locked protocol to its verdicts, for a study or a Hydra application"
    command = commands.add_parser("run", help=text, description=text)
    command.add_argument("study", help="an installed study, a study file, or a script or module as you run it")
    command.add_argument("overrides", nargs="*", help="the launcher's keys, such as workers=4 or dry_run=true")
    command.add_argument("--output-dir", help="default: outputs")
    command.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    # Other commands are spared the import of Hydra.
    from replab.commands.outcome import conclude
    from replab.launchers.planning.identity import stored_overrides
    from replab.launchers.planning.overrides import as_text
    from replab.pipeline.stages import run_protocol
    from replab.studies.finding import with_overrides

    command = shlex.join(["replab", *stored_overrides(sys.argv[1:])])
    place = [f"hydra.launcher.output_dir={as_text(args.output_dir)}"] if args.output_dir else []
    return conclude(run_protocol(*with_overrides(args.study, command, [*args.overrides, *place])))
