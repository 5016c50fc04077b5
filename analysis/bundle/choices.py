"""What the user asked of a bundle, and so which of the units' files it holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.examples import EXAMPLES_FILE
from replab.launchers.evidence.files import CURVE_FILE, RESULT_FILE
from replab.launchers.model.secrets import Secrecy, secrecy_of_file


@dataclass(frozen=True)
class Choices:
    with_files: Sequence[str] = ()
    leave_out: Sequence[str] = ()
    #: In bytes.
    largest: float = 1e8
    redact: Sequence[str] = ()
    keep: Sequence[str] = ()
    with_data: bool = False

    def leaves_out(self, name: str) -> bool:
        return matches(name, self.leave_out)

    def holds(self, attempt: Attempt, name: str) -> bool:
        """Whether one of an attempt's files goes in. Only its result cannot be left out."""
        path = attempt.folder / name
        if name == RESULT_FILE:
            return True
        if self.leaves_out(name):
            return False
        if name in (CURVE_FILE, EXAMPLES_FILE):
            return True
        if name not in (attempt.unit.cell.outputs or ()) and not matches(name, self.with_files):
            return False
        return path.stat().st_size <= self.largest and secrecy_of_file(path) is Secrecy.PLAIN


def matches(name: str, globs: Sequence[str]) -> bool:
    """A glob may match a file's path, its name alone, or a folder above it."""
    path = Path(name)
    forms = [name, path.name, *map(str, path.parents[:-1])]
    return any(fnmatch(form, glob.rstrip("/")) for glob in globs for form in forms)
