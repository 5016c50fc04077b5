"""Finds secrets in text: by the names that they go under, and by their shapes. It never asks a service about one."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from replab.launchers.model import secrets
from replab.launchers.model.secrets import SHORTEST_SECRET, is_hidden
from replab.launchers.provenance import user_cache
from replab.launchers.provenance.environment import installed_versions

#: The name that a secret was found under, or else where it was found, and the secret.
Secret = tuple[str, str]

HIDDEN = "(a secret)"
SECRET_WORDS = sorted({*secrets.PASSWORDS, *secrets.AMBIGUOUS})
#: A name that may be a secret's, and the value that a script, a config file or a log gives it.
ASSIGNMENT = re.compile(
    rf"""(?<![\w-])(?P<name>[\w-]{{,60}}(?i:{"|".join(SECRET_WORDS)}))["'\]]* \ *
    (?: (?: :[\w\[\]|\ ]+= | =\s*field\(default= | [:=] | (?<=["']),(?:[^()]*?default=)? ) \s*
        (?P<quote>["'])(?P<quoted>[^\n"']{{6,}})(?P=quote)
      | [:=]\ * (?P<bare>[^\s"',;(){{}}\[\]]+) )""",
    re.VERBOSE,
)
#: Every ASSIGNMENT holds one of these, in lower case. A search for them is many times quicker.
ASSIGNED_WORDS = [re.compile(rf"""{word}["'\]]* *[:=,]""") for word in SECRET_WORDS]
#: The name of a variable, or a template.
REFERENCE = re.compile(r"[A-Z_]+|\$\w+|.*{.*}.*")
#: One by one, since a search leaps to the plain text that a pattern begins with, and not to one of several.
SHAPES = [
    re.compile(r"://([^/\s:@]*:[^/\s@{}$%]+)@"),
    re.compile(r"Bearer ([\w.~+/=-]{12,})"),
    *map(re.compile, secrets.TOKEN_PATTERNS),
]
PRIVATE_KEY = re.compile(r"PRIVATE KEY[A-Z ]*-----(.*?)-----END", re.DOTALL)
#: Near such a word in code, a random text is a key. Elsewhere, one in hexadecimal is a checksum or a commit.
LOGIN_WORDS = re.compile(rf"(?i)(?<![a-z])(login|api|client|authenticate|{'|'.join(SECRET_WORDS)})(?![a-z])")
CHECKSUM_WORDS = re.compile(r"(?i)sha\d*(?![a-z])|md5|hash|checksum|digest|commit|revision")
LINES_NEAR = 3
#: Letters and digits in turn, as no name in a program has them. A key in a shell's line or a comment has no quotes.
BARE_KEY = re.compile(r"(?<![\w-])(?=(?:[A-Za-z]*\d+(?!\d)){3})[A-Za-z0-9]{24,}(?![\w-])")
#: In bits for each character. The first is the scanner's own limit for base 64, and the second that for hexadecimal.
ENTROPY, ENTROPY_NEAR_LOGIN = 4.5, 3.0


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"(?i)[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?inf|nan", text))


def secrets_in_text(text: str, is_python: bool = False) -> Iterator[Secret]:
    """In Python, only quotes tell a value from the language's own words."""
    lowered = text.lower()
    for match in ASSIGNMENT.finditer(text) if any(word.search(lowered) for word in ASSIGNED_WORDS) else ():
        bare = match["bare"] or ""
        if is_python or len(bare) < SHORTEST_SECRET or is_number(bare) or re.fullmatch("[a-z_/.]+", bare):
            bare = ""
        value = match["quoted"] or bare
        if is_hidden(match["name"], value) and not REFERENCE.fullmatch(value):
            yield match["name"], value
    for shape in SHAPES:
        yield from ((f"a token that starts with {token[:3]}", token) for token in shape.findall(text))
    for body in PRIVATE_KEY.findall(text):
        yield from (("a private key", line) for line in re.findall(r"[A-Za-z0-9+/=]{16,}", body.replace("\\n", " ")))


def secrets_in_code(text: str, name: str) -> Iterator[Secret]:
    """What the rules of detect-secrets find, besides all that any text may hold."""
    yield from secrets_in_text(text, name.endswith(".py"))
    lines = text.split("\n")
    for rule in _rules_of_services():
        for match in rule.finditer(text):
            number = text.count("\n", 0, match.start()) + 1
            yield f"line {number} of {name}", _token_of(match)
    for index, line in enumerate(lines):
        near = " ".join(lines[max(0, index + 1 - LINES_NEAR) : index + 1])
        yield from ((f"line {index + 1} of {name}", token) for token in _random_texts(line, near))


def without_secrets(sources: Mapping[str, str], names: Mapping[str, str]) -> dict[str, str]:
    """Files of code as they may be shown. Both are by any one key. Each launch writes its report, so this is cached."""

    def hidden(code: str, name: str) -> str:
        for secret in sorted({secret for _, secret in secrets_in_code(code, name)}, key=len, reverse=True):
            code = code.replace(secret, HIDDEN)
        return code

    rules = [Path(__file__).read_text("utf-8"), Path(secrets.__file__).read_text("utf-8")]
    question = repr([rules, installed_versions().get("detect-secrets"), names])
    return user_cache.remembered(
        "shown", question, repr(sources).encode(), lambda: {key: hidden(sources[key], names[key]) for key in sources}
    )


def secrets_in_file(path: Path) -> Iterator[Secret]:
    """Of a file that is there to hold them, such as `.env` or `token.txt`."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    yield from secrets_in_text(text)
    if len(text.split()) == 1 and not secrets.is_env_file(path):
        yield path.name, text.strip()
    for name, value in secrets.env_file_values(text):
        if len(value) >= SHORTEST_SECRET and is_hidden(name, value):
            yield name, value


def named_in(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each text and number in some JSON, with its dotted name."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from named_in(item, f"{name}.{key}" if name else key)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from named_in(item, name)
        if all(isinstance(item, str) for item in value):  # They may be a command's words.
            yield from named_in_command(value)
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield name, value


def named_in_command(words: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each text that a command gives to an override or an option, with that name. Other words have none."""
    option = ""
    for word in words:
        key, equals, given = word.lstrip("+").partition("=")
        name, values = (key, given.split(",")) if equals else (option, [word])
        for value in values:
            if not is_number(value) and not value.startswith("-") and "{" not in value:
                yield name.lstrip("-"), value.strip("'\"")
        option = word if word.startswith("--") and not equals else ""


def _rules_of_services() -> list[re.Pattern[str]]:
    """Only the patterns are taken, so no detector gets to verify what it found."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    # An address is no secret, and the other two are found whole in any text.
    unwanted = ("IPPublicDetector", "PrivateKeyDetector", "BasicAuthDetector")
    detectors: list[Any] = list(get_mapping_from_secret_type_to_class().values())
    return [rule for kind in detectors if kind.__name__ not in unwanted for rule in getattr(kind(), "denylist", ())]


def _token_of(match: re.Match[str]) -> str:
    """A rule may match a key with its name, or only the start of a key."""
    groups = [group for group in match.groups() if group and len(group) >= 2 * SHORTEST_SECRET]
    if groups:
        return groups[-1]
    token = match[0].strip(' \t\r\n=:"')
    rest = re.compile(r"[\w.-]*").match(match.string, match.end())
    return token + rest[0] if rest and match[0].endswith(token) else token


def _random_texts(line: str, near: str) -> Iterator[str]:
    """The texts that no person would have made up."""
    from detect_secrets.filters.heuristic import is_sequential_string
    from detect_secrets.plugins.high_entropy_strings import Base64HighEntropyString

    if not secrets.RANDOM.search(line):
        return
    if LOGIN_WORDS.search(line) and not CHECKSUM_WORDS.search(line):
        yield from BARE_KEY.findall(line)
    detector = Base64HighEntropyString()
    is_login = LOGIN_WORDS.search(near) and not CHECKSUM_WORDS.search(line)
    for text in detector.analyze_string(line):
        is_alphabet = len(set(text)) == len(text) and "abcdef" in text.lower()
        if not secrets.RANDOM.search(text) or is_alphabet or is_sequential_string(text):
            continue
        if detector.calculate_shannon_entropy(text) > (ENTROPY_NEAR_LOGIN if is_login else ENTROPY):
            yield text
