"""Where a study's code is, and which version of it a result came from."""

from dataclasses import dataclass, field
from typing import Any

#: Of some files: for each name, the `sha256` of its bytes, the `fingerprint` of its meaning, and, where that is on
#: record, a hash of its `docstrings`. One whose every byte counts also has `text`.
Code = dict[str, dict[str, str]]
#: Of some inputs: for each name, the SHA-256 of a file of data or the version of a library.
VersionMap = dict[str, str]
#: In place of the SHA-256 of a file, where nobody can tell which version a unit read.
UNSETTLED = "changed while the unit ran"
#: The end of the cause of an attempt whose child has loaded other code than its batch began with.
EDITED = "was edited while the sweep ran"
#: In place of the SHA-256 of a file that a unit looked for and did not find.
ABSENT = "absent"
#: The parts of a file that are inputs of their own, each with the start of its name.
PARTS = {"docstrings": "docstrings in ", "text": "text of "}


@dataclass(frozen=True)
class Source:
    """How another process gets a study: it puts `path` on its search path, and calls `loader` with `arguments`."""

    loader: str
    arguments: list[Any]
    path: list[str]
    #: These are the study's own code, even where they are installed like libraries.
    packages: list[str]
    #: The file that defines the study, by its name below `path`.
    file: str
    #: That file as the user would type it. It is empty for a packaged study.
    script: str = ""
    #: Files that units load by name, where no import statement shows them.
    by_name: list[str] = field(default_factory=list)
    #: The `file:line` of the study's `analyse` methods. No unit runs them, so what they import is not a unit's code.
    analysis_at: list[str] = field(default_factory=list)
    #: Whether the study travels as a pickle in the output folder, and not as files.
    pickled: bool = False
    #: The folders of `path` that must not shadow a library.
    behind: list[str] = field(default_factory=list)
    #: What a unit's process runs before anything else: files by their names, and modules. Its first imports are shared.
    runs_first: list[str] = field(default_factory=list)

    def search_path(self, usual: list[str]) -> list[str]:
        """`usual` is the one that the interpreter has by itself."""
        ahead = [entry for entry in self.path if entry not in self.behind]
        # With the slash, a script's `if folder not in sys.path: sys.path.insert(0, folder)` still does so.
        last = [f"{entry}/" for entry in self.path if entry in self.behind and entry not in usual]
        return list(dict.fromkeys([*ahead, *usual, *last]))


def code_versions(code: Code) -> VersionMap:
    """Each file's meaning by its name, and those of its `PARTS` that are on record."""
    versions = {name: file["fingerprint"] for name, file in code.items()}
    for part, start in PARTS.items():
        versions |= {start + name: file[part] for name, file in code.items() if part in file}
    return versions


def with_text(file: dict[str, str]) -> dict[str, str]:
    return file | {"text": file["sha256"][:16]}


def file_of(name: str) -> str:
    """The file that a name of `code_versions` speaks of."""
    return next((name.removeprefix(start) for start in PARTS.values() if name.startswith(start)), name)


def same_meaning(one: dict[str, str], other: dict[str, str]) -> bool:
    """Of two versions of a file. Docstrings count where both have them on record."""
    if one["fingerprint"] != other["fingerprint"]:
        return False
    return "docstrings" not in one or "docstrings" not in other or one["docstrings"] == other["docstrings"]


def conflicts(one: Code, other: Code) -> list[str]:
    """The files that both have, with another meaning."""
    return [name for name, file in one.items() if name in other and not same_meaning(file, other[name])]
