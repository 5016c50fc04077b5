"""How a command ends: errors as one line, and exit codes."""

import argparse
import contextlib
import gc
import io
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from replab.launchers.model.errors import FROM_THE_UNIT, STOPPED, InputError, ReplabError, harmless


class OneLineParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see --help)")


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


@contextlib.contextmanager
def exit_on_error() -> Iterator[None]:
    """Exit with 2 for bad input, 130 if stopped, and 1 for any other error."""
    prepare_process()
    try:
        yield
    except KeyboardInterrupt:
        print(STOPPED, file=sys.stderr)
        sys.exit(130)
    except (ReplabError, OSError) as error:
        if FROM_THE_UNIT in getattr(error, "__notes__", []):
            raise
        print("error:", harmless(" ".join(str(error).split())), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)


def exit_with(command: Callable[[], int]) -> NoReturn:
    with exit_on_error():
        code = command()
    # Or the interpreter would search every loaded library for garbage on its way out. Only that search may close a
    # script's own stand-in for an output, and with it the files that it writes to.
    if all(type(stream) is io.TextIOWrapper for stream in (sys.stdout, sys.stderr)):
        gc.freeze()
    sys.exit(code)
