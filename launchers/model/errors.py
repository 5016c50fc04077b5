"""Errors that a user can act on."""

import re

#: A note on an error of the user's own code. It keeps its traceback, for a debugger.
FROM_THE_UNIT = "This was raised by the unit, which ran in the foreground."
STOPPED = "stopped: what had finished is kept, and the same command resumes"


class ReplabError(Exception):
    """Shown as one line, without a traceback."""


class InputError(ReplabError):
    """The command or config is wrong. Raised before any work starts."""


class EvidenceError(ReplabError):
    """Stored evidence cannot be trusted or read."""


class UnavailableError(ReplabError):
    """One cell lacks something that it needs. The rest of the sweep still runs."""


class ProgramEndedError(ReplabError):
    """A command's program failed, and its own output says why. A negative code is the signal that killed it."""

    def __init__(self, code: int) -> None:
        super().__init__(f"the program ended with code {code}")
        self.code = code


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def harmless(text: str) -> str:
    """A unit's escape codes would be commands to the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: f"\\x{ord(match[0]):02x}", text)
