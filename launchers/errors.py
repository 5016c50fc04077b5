"""Errors that a user can act on, and how a command reports them."""

import argparse
import contextlib
import gc
import io
import re
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn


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


def harmless(text: str) -> str:
    """A unit's escape codes would be commands to the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: f"\\x{ord(match[0]):02x}", text)


class _Outlet(io.FileIO):
    """Goes on when its reader has left, as `head` does."""

    def write(self, data: Any) -> int:
        with contextlib.suppress(BrokenPipeError):
            return super().write(data)
        return len(data)


def prepare_process() -> None:
    """SIGTERM stops a launch as Ctrl-C does, and nothing that it prints can."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.set_threshold(100_000)  # Imports and records make many objects and little garbage.
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) and stream is getattr(sys, f"__{name}__"):
            stream.flush()
            outlet = io.BufferedWriter(_Outlet(stream.fileno(), "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(outlet, stream.encoding, "backslashreplace", line_buffering=True))


def warn(message: str) -> None:
    print(f"warning: {harmless(message)}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def exit_on_error() -> Iterator[None]:
    """Exit with 2 for bad input, 130 if stopped, and 1 for any other error."""
    prepare_process()
    try:
        yield
    except KeyboardInterrupt:
        print("stopped: what had finished is kept, and the same command resumes", file=sys.stderr)
        sys.exit(130)
    except (ReplabError, OSError) as error:
        print("error:", harmless(" ".join(str(error).split())), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)


def exit_with(command: Callable[[], int]) -> NoReturn:
    with exit_on_error():
        code = command()
    gc.freeze()  # Or the interpreter would search every loaded library for garbage on its way out.
    sys.exit(code)
