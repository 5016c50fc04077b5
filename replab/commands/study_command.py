"""A study's command line: Hydra's flags and overrides."""

import argparse
import shlex
import sys
from pathlib import Path
from typing import NoReturn

from omegaconf import OmegaConf

from replab.commands.outcome import conclude
from replab.launchers.model.errors import InputError
from replab.launchers.planning.composer import config_errors
from replab.launchers.planning.identity import stored_overrides
from replab.launchers.planning.planner import Planner
from replab.launchers.planning.study import BaseStudy
from replab.launchers.planning.study_composer import StudyComposer
from replab.launchers.planning.study_reader import StudyReader
from replab.launchers.terminal.exits import OneLineParser, exit_with
from replab.pipeline.launch import launch

INFO_TOPICS = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")


def run_command(study: BaseStudy) -> NoReturn:
    exit_with(lambda: _run(study))


def _parser() -> argparse.ArgumentParser:
    # Hydra's own parser crashes on Python 3.14.
    parser = OneLineParser(add_help=False)
    parser.add_argument("overrides", nargs="*", help="key=value, or key=a,b with -m")
    parser.add_argument("--help", "-h", action="store_true", help="the study's help")
    parser.add_argument("--hydra-help", action="store_true", help="Hydra's help")
    parser.add_argument("--multirun", "-m", action="store_true", help="sweep")
    parser.add_argument("--run", "-r", action="store_true", help="run one cell (the default)")
    parser.add_argument("--cfg", "-c", choices=["job", "hydra", "all"], help="show the config and stop")
    parser.add_argument("--resolve", action="store_true", help="resolve interpolations in --cfg")
    parser.add_argument("--package", "-p", help="the part of the config that --cfg shows")
    parser.add_argument("--info", "-i", nargs="?", const="all", choices=INFO_TOPICS, help="show how Hydra composes")
    parser.add_argument("--config-name", "-cn", default="config", help="the primary config")
    parser.add_argument("--config-dir", "-cd", help="a folder of your own YAML, added to the search path")
    return parser


def _run(study: BaseStudy) -> int:
    parser = _parser()
    args = parser.parse_intermixed_args()
    composer = StudyComposer(study, args.config_name, args.config_dir)
    with config_errors():
        if args.help or args.hydra_help:
            (composer.hydra.app_help if args.help else composer.hydra.hydra_help)(args.config_name, parser, args)
            return 0
        if args.info:
            composer.hydra.show_info(args.info, args.config_name, args.overrides)
            return 0
        if args.cfg:
            _show_config(composer, args)
            return 0
    return conclude(launch(Planner(StudyReader(composer), typed_command()), args.overrides, args.multirun))


def typed_command() -> str:
    spec = vars(sys.modules["__main__"]).get("__spec__")  # Under pdb, the name is missing.
    module = getattr(spec, "name", "").removesuffix(".__main__")
    script = Path(sys.argv[0])
    is_installed = not script.suffix and script.is_file()
    program = ["python", "-m", module] if module else [script.name] if is_installed else ["python", script.name]
    return shlex.join([*program, *stored_overrides(sys.argv[1:])])


def _show_config(composer: StudyComposer, args: argparse.Namespace) -> None:
    axes = StudyReader(composer).axes(args.overrides, multirun=True).values()
    if swept := [axis.name for axis in axes if axis.is_sweep]:
        raise InputError(f"--cfg shows one config, and {swept[0]} has several values; dry_run=true shows a sweep")
    job = composer.job([axis.overrides()[0] for axis in axes])
    config = job.whole()
    keys = [str(key) for key in config if args.cfg == "all" or (key == "hydra") == (args.cfg == "hydra")]
    shown = OmegaConf.select(config, args.package) if args.package else OmegaConf.masked_copy(config, keys)
    with job.running():
        print(OmegaConf.to_yaml(shown, resolve=args.resolve) if OmegaConf.is_config(shown) else shown)
