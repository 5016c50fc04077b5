"""A refusal or an interrupt as a caller in Python meets it: a few lines, with the advice in Python's spelling."""

import re
from functools import partial
from typing import Any

from replab.launchers.model.errors import STOPPED, ReplabError
from replab.launchers.model.options import LONG_FORM, OPTION_KEYS

#: A launcher's key with a word for its value.
ADVICE = re.compile(rf"(?<![\w.])((?:{re.escape(LONG_FORM)})?(?:{'|'.join(OPTION_KEYS)}))=([a-z]+)\b")


def in_python(message: str) -> str:
    def spelled(found: re.Match[str]) -> str:
        key, word = found.groups()
        value = word.capitalize() if word in ("true", "false") else f'"{word}"'
        return f'**{{"{key}": {value}}}' if "." in key else f"{key}={value}"

    return ADVICE.sub(spelled, message)


def in_brief(error: ReplabError | KeyboardInterrupt) -> BaseException:
    """A new error of the same kind, which has none of replab's own stack behind it."""
    message = STOPPED.replace("command", "call") if isinstance(error, KeyboardInterrupt) else str(error)
    brief: Any = type(error).__new__(type(error))
    brief.args = (in_python(message),)
    brief._render_traceback_ = partial(list, [f"{type(error).__name__}: {brief}"])  # IPython shows just this.
    return brief
