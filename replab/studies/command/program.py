"""A command's words, and its program inside a worker. It imports only the standard library."""

import json
import re
import subprocess
from collections.abc import Iterable, Sequence
from typing import Any

from replab.launchers.evidence.run import Run
from replab.launchers.model.config import Config, flatten
from replab.launchers.model.errors import ProgramEndedError
from replab.launchers.model.values import decode

#: The key of the config that holds the command's words.
WORDS = "command_line"
#: Doubled braces stand for single ones, and `${name}` is left to a shell.
PLACEHOLDER = re.compile(r"\{(\{[A-Za-z_][\w.-]*\})\}|(?<!\$)\{([A-Za-z_][\w.-]*)\}")


def placeholders_in(words: Iterable[str]) -> list[str]:
    names = (found[2] for word in words for found in PLACEHOLDER.finditer(word))
    return list(dict.fromkeys(filter(None, names)))


def filled(words: Sequence[str], values: Config) -> list[str]:
    """Each word with its values put in. A word that is just a list's placeholder becomes a word for each item."""
    result: list[str] = []
    for word in words:
        alone = PLACEHOLDER.fullmatch(word)
        if alone and alone[2] and isinstance(items := _lookup(values, alone[2]), list):
            result += map(_as_text, items)
        else:
            result.append(PLACEHOLDER.sub(lambda found: found[1] or _as_text(_lookup(values, found[2])), word))
    return result


def _lookup(values: Any, key: str) -> Any:
    if key in values:
        return values[key]
    first, _, rest = key.partition(".")
    return _lookup(values[first], rest)


def _as_text(value: Any) -> str:
    return json.dumps(value) if isinstance(value, dict | list) else str(value)


def run_program(run: Run) -> None:
    """Its output is the unit's, from which the metrics are read."""
    values = decode(run.config)
    values = flatten(run.resources) | values | {"seed": run.seed, "folder": run.folder}
    run.begin()
    if code := subprocess.call(filled(values[WORDS], values)):
        raise ProgramEndedError(code)


class Program:
    """What a worker loads in a command's place."""

    def run_unit(self, run: Run, verbose: object) -> None:
        run_program(run)
