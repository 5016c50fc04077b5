"""Takes secrets, local paths, user names and host names out of text."""

import getpass
import os
import re
import socket
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from replab.analysis.bundle.private import is_number, spellings
from replab.launchers.model.errors import require
from replab.launchers.model.secrets import SHORTEST_SECRET, holds_secret, in_environment

#: Secrets that their shape gives away: services' tokens, and a password in a URL.
TOKENS = (
    r"\b(?:hf|gh[pousr]|github_pat|dapi)_?\w{30,}|\bhf_\w{16,}|\bsk-[\w-]{20,}|\bAKIA[A-Z0-9]{16}\b"
    r"|(?<=://)[^/\s:@]+:[^/\s@]+(?=@)|(?<=Bearer )[\w.~+/=-]{12,}"
)
#: These name nobody, and are everyday words in logs and code.
COMMON_NAMES = {"root", "user", "admin", "ubuntu", "runner", "localhost", "local", "host", "test", "data", "main"}
TOP_FOLDERS = {
    "home",
    "Users",
    "root",
    "tmp",
    "var",
    "private",
    "mnt",
    "media",
    "opt",
    "usr",
    "scratch",
    "work",
    "data",
}
#: These paths are the same on every machine, and code does not run without them.
COMMON_PATHS = re.compile(
    r"(/usr)?/bin/[\w.]+|/dev/(null|zero|u?random|std(in|out|err))|/proc/(cpuinfo|meminfo|self/\w+)"
)
#: What takes the place of a path, a secret and a name starts with these.
PATH, SECRET, NAME = "<path-", "<secret-", "<name>"


class Redaction:
    """`named` has the texts and numbers of the evidence with their names. `redact` and `keep` are the user's."""

    def __init__(
        self, named: Collection[tuple[str, Any]], redact: Collection[str] = (), keep: Collection[str] = ()
    ) -> None:
        texts = [(name, value) for name, value in named if isinstance(value, str)]
        self.kept = {*keep, *(str(value) for name, value in [*named, *os.environ.items()] if is_among(name, keep))}
        #: For each secret, the name that it was found under.
        self.secrets = {value: name for name, value in in_environment(redact).items()}
        for name, value in named:
            if is_among(name, redact) or (holds_secret(name, str(value)) and len(str(value)) > 5):
                key = name.rpartition(".")[2]
                number = f"{key} is a number, and a bundle changes none. If it may be seen, add --keep {key}"
                require(isinstance(value, str) or str(value) in self.kept, number)
                self.secrets[str(value)] = key
        names = {name for name, _ in [*named, *os.environ.items()]}
        #: What the user wants hidden, where that is not a name.
        self.words = {word for word in redact if not any(is_among(name, [word]) for name in names)}
        self.secrets |= dict.fromkeys(self.words, "a text given with --redact")
        self.secrets = {
            spelled: name
            for value, name in self.secrets.items()
            if value and value not in self.kept
            for spelled in spellings(value)
        }
        self.secret = re.compile("|".join([*map(_as_secret, _longest_first(self.secrets)), TOKENS]))
        paths = {text for _, text in texts if re.match(r"/[\w.]", text)} | {str(Path.home())}
        self.path = _path_pattern(paths)
        host = socket.gethostname()
        homes = (match[1] for path in paths if (match := re.match(r"/(?:home|Users)/([^/]+)", path)))
        people = {getpass.getuser(), host, host.partition(".")[0], *homes} - COMMON_NAMES
        people = {name for name in people if len(name) > 1 and not is_number(name)}
        people = {name for name in people if not any(re.search(_as_word(name), text) for text in self.kept)}
        self.name = re.compile("|".join(map(_as_word, _longest_first(people))) or "(?!)")
        #: What has been replaced so far, and by what. Two paths or secrets stay two, so that no cells merge.
        self.paths: dict[str, str] = {}
        self.hidden: dict[str, str] = {}
        self.names: set[str] = set()

    def text(self, text: str, names: bool = True) -> str:
        text = self.path.sub(self._for_path, self.secret.sub(self._for_secret, text))
        if names:
            self.names.update(self.name.findall(text))
        return self.name.sub(NAME, text) if names else text

    def values(self, value: Any) -> Any:
        """Of JSON. A key may be a metric's name that holds a path. Other words in keys are the program's own."""
        if isinstance(value, dict):
            return {self.text(key, names="/" in key): self.values(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.values, value))
        return self.text(value) if isinstance(value, str) else value

    def _for_secret(self, match: re.Match[str]) -> str:
        if match[0] in self.kept:
            return match[0]
        return self.hidden.setdefault(match[0], f"{SECRET}{len(self.hidden) + 1}>")

    def _for_path(self, match: re.Match[str]) -> str:
        """The folder is replaced. A file keeps its name, and a glob its pattern."""
        asked = any(f"{match[0]}/".startswith(text.rstrip("/") + "/") for text in self.kept)
        if asked or COMMON_PATHS.fullmatch(match[0]):
            return match[0]
        tail = re.search(r"/[^/]*[*?].*|/[^/]+\.\w+$|/?\.?$", match[0])
        folder = match[0][: tail.start() if tail else None]
        return self.paths.setdefault(folder, f"{PATH}{len(self.paths) + 1}>") + match[0][len(folder) :]

    def account(self) -> list[str]:
        """What was replaced, for the user to check. It gives no secret away."""
        found = {
            "secrets": sorted({self.secrets.get(text, f"a token that starts with {text[:3]}") for text in self.hidden}),
            "names": sorted(self.names),
            "paths, and what lies below them": [
                path for path in sorted(self.paths) if not any(str(above) in self.paths for above in Path(path).parents)
            ],
        }
        return [f"Redacted {kind}: {', '.join(items)}" for kind, items in found.items() if items]


def is_among(name: str, given: Iterable[str]) -> bool:
    """Whether a dotted name is, or lies below, one that the user gave."""
    return any(f".{other}." in f".{name}." for other in given)


def _path_pattern(known: set[str]) -> re.Pattern[str]:
    """Paths are known by their first folder. Those that the evidence names are also found inside a word."""
    tops = TOP_FOLDERS | {*os.listdir("/"), *(path.split("/")[1] for path in known)}  # noqa: PTH208
    folders = {folder for path in known for folder in (Path(path), *Path(path).parents)}
    # Only a path that is known can be followed across a space.
    sure = [re.escape(text) for text in _longest_first(str(f) for f in folders if " " in f.name or len(f.parts) == 3)]
    top = "|".join(map(re.escape, _longest_first(tops)))
    starts_word = r"(?:(?<=file://)|(?<=sqlite:///)|(?<![^\W_])(?<![.~<>)}\]*-])(?<!:/))"
    start = "|".join([*sure, f"{starts_word}/(?:{top})"])
    return re.compile(rf"(?=/)(?:{start})(?![\w-]|\.\w)(?:/[^\s\"'`,:;<>()\[\]{{}}\\]*)?")


def _as_secret(text: str) -> str:
    if is_number(text):  # As a number, it would be a result that only looks the same.
        return rf"(?:^|(?<=[\"'=])){re.escape(text)}(?![^\s\"'])"
    return re.escape(text) if len(text) >= SHORTEST_SECRET else _as_word(text)


def _as_word(text: str) -> str:
    return rf"(?<![A-Za-z0-9]){re.escape(text)}(?![A-Za-z0-9])"


def _longest_first(texts: Iterable[str]) -> list[str]:
    return sorted(texts, key=lambda text: (-len(text), text))
