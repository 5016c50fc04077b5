"""Errors that a user can act on, and how a command reports them."""

import argparse
import io
import signal
import sys
from collections.abc import Callable
from typing import NoReturn


class ReplabError(Exception):
    """Shown as one line, without a traceback."""


class InputError(ReplabError):
    """The command or config is wrong. Raised before any work starts."""


class EvidenceError(ReplabError):
    """Stored evidence cannot be trusted or read."""


class UnavailableError(ReplabError):
    """One cell lacks something that it needs. The rest of the sweep still runs."""


class OneLineParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see --help)")


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr, flush=True)


def exit_with(command: Callable[[], int]) -> NoReturn:
    """Run a command and exit with its code: 2 for bad input, 130 if stopped, 1 for any other error."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = command()
    except KeyboardInterrupt:
        print("stopped: what had finished is kept, and the same command resumes", file=sys.stderr)
        code = 130
    except (ReplabError, OSError) as error:
        print("error:", *str(error).split(), file=sys.stderr)
        code = 2 if isinstance(error, InputError) else 1
    sys.exit(code)
