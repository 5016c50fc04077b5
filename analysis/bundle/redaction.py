"""Takes local paths, user names, host names and tokens out of text."""

import getpass
import hashlib
import os
import re
import shlex
import socket
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

SECRET_NAME = re.compile(r"(?i)(^|[_.-])(token|secret|password|passwd|credentials?|(api|access|private)_?key)($|_)")
TOKENS = (
    r"\b(?:hf|gh[pousr]|github_pat|dapi)_?\w{30,}|\bhf_\w{16,}|\bsk-[\w-]{20,}|\bAKIA[A-Z0-9]{16}\b"
    r"|(?<=://)[^/\s:@]+:[^/\s@]+(?=@)|(?<=Bearer )[\w.~+/=-]{12,}"
)
SHORTEST_SECRET = 8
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
#: What a redacted path starts with.
MARK = "<path-"


class Redaction:
    def __init__(self, stored: Iterable[Any]) -> None:
        """`stored` is JSON from the evidence, which tells of paths and secrets that this machine does not know."""
        texts = [*_texts(list(stored)), *os.environ.items(), ("", str(Path.home()))]
        secrets = {text for key, text in texts if SECRET_NAME.search(key) and len(text) >= SHORTEST_SECRET}
        paths = {text for key, text in texts if text.startswith("/") and key not in os.environ}
        tops = TOP_FOLDERS | {*os.listdir("/"), *(path.split("/")[1] for path in paths)} - {""}  # noqa: PTH208
        # Only a path that is known can be followed across a space.
        folders = {str(folder) for path in paths for folder in (Path(path), *Path(path).parents) if " " in folder.name}
        start = "|".join([*_longest_first(folders), rf"/(?:{'|'.join(_longest_first(tops))})(?![\w.-])"])
        self.path = re.compile(
            rf"(?:(?<=file://)|(?<=sqlite:///)|(?<![\w.~/<>)}}\]*-]))(?:{start})(?:/[^\s\"'`,:;<>()\[\]{{}}\\]*)?"
        )
        self.token = re.compile("|".join([*_longest_first(secrets), TOKENS]))
        host = socket.gethostname()
        homes = (match[1] for path in paths if (match := re.match(r"/(?:home|Users)/([^/]+)", path)))
        names = {getpass.getuser(), host, host.partition(".")[0], *homes} - COMMON_NAMES
        words = _longest_first(name for name in names if len(name) > 1 and not name.isdigit())
        self.name = re.compile(rf"(?<![A-Za-z0-9])(?:{'|'.join(words) or '(?!)'})(?![A-Za-z0-9])")

    def text(self, text: str, names: bool = True) -> str:
        text = self.path.sub(_stand_in, self.token.sub("<token>", text))
        return self.name.sub("<name>", text) if names else text

    def values(self, value: Any) -> Any:
        """Of JSON. Keys are the program's own words, and stay."""
        if isinstance(value, dict):
            return {key: self.values(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.values, value))
        return self.text(value) if isinstance(value, str) else value


def _stand_in(match: re.Match[str]) -> str:
    """Two paths stay two, since they may tell cells apart, and a file keeps its name."""
    digest = hashlib.sha256(match[0].encode(errors="backslashreplace")).hexdigest()[:6]
    return f"{MARK}{digest}>" + (f"/{Path(match[0]).name}" if Path(match[0]).suffix else "")


def _longest_first(texts: Iterable[str]) -> list[str]:
    return [re.escape(text) for text in sorted(texts, key=lambda text: (-len(text), text))]


def _texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else ((key, item) for item in value):
            yield from _texts(item, name)
    elif key == "command":
        for word in shlex.split(value):
            name, _, text = word.rpartition("=")
            yield name, text
    elif isinstance(value, str):
        yield key, value
