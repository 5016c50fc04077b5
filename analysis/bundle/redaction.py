"""Takes secrets, local paths, user names and host names out of text."""

import getpass
import json
import os
import re
import socket
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from replab.analysis.bundle.scanning import Secret, is_number
from replab.launchers.model.errors import require
from replab.launchers.model.secrets import FINGERPRINT, SHORTEST_SECRET, in_environment, is_hidden

#: These name nobody, and are everyday words in logs and code.
COMMON_NAMES = {"root", "user", "admin", "ubuntu", "runner", "localhost", "local", "host", "test", "data", "main"}
TOP_FOLDERS = {
    *("home", "Users", "root", "tmp", "var", "private", "mnt"),
    *("media", "opt", "usr", "scratch", "work", "data"),
}
#: These paths are the same on every machine, and code does not run without them.
COMMON_PATHS = re.compile(
    r"(/usr)?/bin/[\w.]+|/dev/(null|zero|u?random|std(in|out|err))|/proc/(cpuinfo|meminfo|self/\w+)"
    r"|/etc(/[\w.-]+/?)?|/(usr/)?(lib|lib64|share)/([\w-]+-linux-gnu/)?"
)
#: What takes the place of a path, a secret and a name starts with these.
PATH, SECRET, NAME = "<path-", "<secret-", "<name>"
#: A shorter value is hidden only on request, and turns up in any binary file by chance.
SHORTEST_HIDDEN = 6


class Redaction:
    """`named` has the texts and numbers of the evidence with their names, and `found` the secrets in its files.

    `redact` and `keep` are the user's names and texts.
    """

    def __init__(
        self,
        named: Collection[tuple[str, Any]] = (),
        found: Collection[Secret] = (),
        redact: Collection[str] = (),
        keep: Collection[str] = (),
    ) -> None:
        everything = [*named, *found, *os.environ.items()]
        self.kept = {*keep, *(str(value) for name, value in everything if is_among(name, keep))}
        #: What the user wants hidden, where that is not a name.
        self.words = {word for word in redact if not any(is_among(name, [word]) for name, _ in everything)}
        #: For each spelling of each secret, the name that it was found under.
        self.secrets = self._secrets(named, found, redact)
        paths = {value for _, value in named if re.match(r"/[\w.]", str(value))} | {str(Path.home())}
        self.people = self._people(paths)
        #: The first two folders of each path, such as a user's home.
        self.places = {str(Path(*Path(path).parts[:3])) for path in paths if not self._may_stay(path)}
        self._secret = re.compile("|".join(map(_as_secret, _longest_first(self.secrets))))
        self._path = _path_pattern(paths)
        self._name = re.compile("|".join(map(_as_word, _longest_first(self.people))))
        #: What has been replaced so far, and by what. Two paths or secrets stay two, so that no cells merge.
        self.paths: dict[str, str] = {}
        self.hidden: dict[str, str] = {}
        self.fingerprints: dict[str, str] = {}
        self.names: set[str] = set()

    def text(self, text: str, names: bool = True) -> str:
        # A search for a plain text is many times quicker than one for a pattern, and most texts hold nothing.
        if any(secret in text for secret in self.secrets):
            text = self._secret.sub(self._for_secret, text)
        if "hidden-" in text:
            text = FINGERPRINT.sub(self._for_fingerprint, text)
        if "/" in text:
            text = self._path.sub(self._for_path, text)
        if names and any(name in text for name in self.people):
            self.names.update(self._name.findall(text))
            text = self._name.sub(NAME, text)
        return text

    def values(self, value: Any) -> Any:
        """Of JSON. A key may be a metric's name that holds a path. Other words in keys are the program's own."""
        if isinstance(value, dict):
            return {self.text(key, names="/" in key): self.values(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.values, value))
        return self.text(value) if isinstance(value, str) else value

    def telling_secrets(self) -> list[str]:
        """The secrets that no file holds by chance."""
        return [secret for secret in self.secrets if len(secret) >= SHORTEST_HIDDEN and not is_number(secret)]

    def telling_texts(self) -> list[str]:
        """The same, with the paths and names."""
        people = [name if len(name) >= SHORTEST_HIDDEN else f"/{name}/" for name in self.people]
        return [*self.telling_secrets(), *(text for text in [*self.places, *people] if len(text) >= SHORTEST_HIDDEN)]

    def account(self) -> list[str]:
        """What was replaced, for the user to check. It gives no secret away."""
        found = {
            "secrets": sorted({self.secrets[text] for text in self.hidden}),
            "names": sorted(self.names),
            "paths, and what lies below them": [
                path for path in sorted(self.paths) if not any(str(above) in self.paths for above in Path(path).parents)
            ],
        }
        return [f"Redacted {kind}: {', '.join(items)}" for kind, items in found.items() if items]

    def _secrets(
        self, named: Collection[tuple[str, Any]], found: Collection[Secret], redact: Collection[str]
    ) -> dict[str, str]:
        secrets = {value: name for name, value in reversed(list(found))}
        secrets |= {value: name for name, value in in_environment(redact).items()}
        for name, value in named:
            text, key = str(value), name.rpartition(".")[2]
            if FINGERPRINT.fullmatch(text):
                continue
            if is_among(name, redact) or (key and len(text) >= SHORTEST_HIDDEN and is_hidden(name, text)):
                number = f"{key} is a number, and a bundle changes none. If it may be seen, add --keep {key}"
                require(isinstance(value, str) or text in self.kept, number)
                secrets[text] = key
        secrets |= dict.fromkeys(self.words, "a text given with --redact")
        return {
            spelled: name
            for value, name in secrets.items()
            if value and value not in self.kept
            for spelled in (value, json.dumps(value)[1:-1], repr(value)[1:-1])
        }

    def _people(self, paths: Iterable[str]) -> set[str]:
        host = socket.gethostname()
        homes = (match[1] for path in paths if (match := re.match(r"/(?:home|Users)/([^/]+)", path)))
        people = {getpass.getuser(), host, host.partition(".")[0], *homes} - COMMON_NAMES
        people = {name for name in people if len(name) > 1 and not is_number(name)}
        return {name for name in people if not any(re.search(_as_word(name), text) for text in self.kept)}

    def _may_stay(self, path: str) -> bool:
        is_kept = any(f"{path}/".startswith(text.rstrip("/") + "/") for text in self.kept if text)
        return is_kept or bool(COMMON_PATHS.fullmatch(path))

    def _for_secret(self, match: re.Match[str]) -> str:
        return self.hidden.setdefault(match[0], f"{SECRET}{len(self.hidden) + 1}>")

    def _for_fingerprint(self, match: re.Match[str]) -> str:
        """With time enough, a weak password can be guessed from its fingerprint."""
        return self.fingerprints.setdefault(match[0], f"hidden-{len(self.fingerprints) + 1:012}")

    def _for_path(self, match: re.Match[str]) -> str:
        """The folder is replaced. A file keeps its name, and a glob its pattern."""
        if self._may_stay(match[0]):
            return match[0]
        tail = re.search(r"/[^/]*[*?].*|/[^/]+\.\w+$|/?\.?$", match[0])
        folder = match[0][: tail.start() if tail else None]
        return self.paths.setdefault(folder, f"{PATH}{len(self.paths) + 1}>") + match[0][len(folder) :]


def is_among(name: str, given: Iterable[str]) -> bool:
    """Whether a dotted name is, or lies below, one that the user gave."""
    return any(f".{other}." in f".{name}." for other in given)


def _path_pattern(known: set[str]) -> re.Pattern[str]:
    """Paths are known by their first folder. Those that the evidence names are also found inside a word."""
    tops = TOP_FOLDERS | {*os.listdir("/"), *(path.split("/")[1] for path in known)}  # noqa: PTH208
    folders = {folder for path in known for folder in (Path(path), *Path(path).parents)}
    # Only a path that is known can be followed across a space.
    sure = _longest_first(str(folder)[1:] for folder in folders if " " in folder.name or len(folder.parts) == 3)
    top = "|".join(map(re.escape, _longest_first(tops)))
    starts_word = r"(?:(?<=file:///)|(?<=sqlite:////)|(?<![^\W_]/)(?<![.~<>)}\]*-]/)(?<!://))"
    start = "|".join([*map(re.escape, sure), f"{starts_word}(?:{top})"])
    # With the slash in front, the search leaps from one slash to the next.
    return re.compile(rf"/(?:{start})(?![\w-]|\.\w)(?:/[^\s\"'`,:;<>()\[\]{{}}\\]*)?")


def _as_secret(text: str) -> str:
    if is_number(text):  # As a number, it would be a result that only looks the same.
        return rf"(?:^|(?<=[\"'=])){re.escape(text)}(?![^\s\"'])"
    return re.escape(text) if len(text) >= SHORTEST_SECRET else _as_word(text)


def _as_word(text: str) -> str:
    return rf"(?<![A-Za-z0-9]){re.escape(text)}(?![A-Za-z0-9])"


def _longest_first(texts: Iterable[str]) -> list[str]:
    return sorted(texts, key=lambda text: (-len(text), text))
