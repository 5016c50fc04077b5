"""A refusal or an interrupt as a caller in Python meets it: a few lines, with the advice in Python's spelling."""

import contextlib
import re
from collections.abc import Iterator
from functools import partial

from replab.launchers.model.errors import FROM_THE_UNIT, STOPPED, ReplabError
from replab.launchers.model.options import LONG_FORM, OPTION_KEYS

#: A launcher's key with a word for its value.
ADVICE = re.compile(rf"(?<![\w.])((?:{re.escape(LONG_FORM)})?(?:{'|'.join(OPTION_KEYS)}))=([a-z]+)\b")


def in_python(message: str) -> str:
    def spelled(found: re.Match[str]) -> str:
        key, word = found.groups()
        value = word.capitalize() if word in ("true", "false") else f'"{word}"'
        return f'**{{"{key}": {value}}}' if "." in key else f"{key}={value}"

    return ADVICE.sub(spelled, message)


@contextlib.contextmanager
def briefly() -> Iterator[None]:
    """Errors that the user can act on leave without replab's own stack."""
    try:
        yield
    except (ReplabError, KeyboardInterrupt) as error:
        if FROM_THE_UNIT not in getattr(error, "__notes__", []):
            message = STOPPED.replace("command", "call") if isinstance(error, KeyboardInterrupt) else str(error)
            error.args, error.__traceback__, error.__cause__ = (in_python(message),), None, None
            error.__suppress_context__ = True
            lines = [f"{type(error).__name__}: {error}"]
            error._render_traceback_ = partial(list, lines)  # type: ignore[union-attr]  # IPython shows just this.
        raise
