"""What the commands on stored results have in common."""

import argparse
from pathlib import Path


def add_command(commands: argparse._SubParsersAction, name: str, text: str | None) -> argparse.ArgumentParser:
    command = commands.add_parser(name, help=text, description=text)
    command.add_argument("--output-dir", type=Path, default=Path("outputs"), help="default: outputs")
    return command
