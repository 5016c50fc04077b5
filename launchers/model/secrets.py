"""The one policy for secrets: which values and files hold one, and what is stored in their place.

Hidden is not ignored. Only what both its name and its value show to be a credential is no input of a result.
Workers load this module, so it uses the standard library alone.
"""

import hashlib
import os
import re
from collections.abc import Collection, Iterator, Mapping
from enum import Enum
from functools import lru_cache
from itertools import pairwise
from pathlib import Path


class Secrecy(Enum):
    #: Shown, and it counts.
    PLAIN = "plain"
    #: Hidden, and it counts by its `fingerprint`.
    DOUBTFUL = "doubtful"
    #: Hidden, and no input.
    CREDENTIAL = "credential"


#: A name that ends in one of these is a credential's.
PASSWORDS = ("password", "passwd", "pwd", "passphrase", "apikey", "credential", "credentials")
#: These are often something else, as in `sort_key`, `pad_token` or the `secret` of a guessing game.
AMBIGUOUS = {"key", "keys", "token", "secret", "secrets", "pass", "auth", "pat"}
#: Right after one of these, they name a credential.
SERVICES = {
    *("api", "access", "auth", "bearer", "bot", "client", "refresh", "session", "tracking"),
    *("anthropic", "aws", "azure", "comet", "databricks", "gh", "github", "gitlab"),
    *("hf", "hub", "huggingface", "kaggle", "neptune", "openai", "slack", "wandb"),
}
#: A shorter value could be part of any text by chance.
SHORTEST_SECRET = 8

#: A switch, an interpolation, or a tokenizer's `<padding>`.
NEVER_SECRET = re.compile(r"(?i:|[01]|true|false|yes|no|on|off|none|null)|\$\{.*\}|[<\[].*[>\]]")
#: A key in base 64 may start with a slash too.
PATH = re.compile(r"(?![A-Za-z0-9/+]{40,}=*$)(~|\.{0,2})/.*")
#: Such as `val/loss`, a sentence or `42`. No service hands out a key that looks like this.
PLAIN_WORDS = re.compile(r"[a-z_/.]{,24}|[\d.]{,12}|(?s:.*\s.*)")
#: Such as `val/top5_accuracy` or `CartPole-v1`, which a `key` often is.
IDENTIFIER = re.compile(r"(?:(?:[A-Z]{1,5}|[a-z]{1,14})?(?:[A-Z][a-z]{2,14})*\d{,3}(?:[_/.-]|$)){1,6}")
#: Letters and digits in one long run, or a UUID.
RANDOM = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{16,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
#: The keys that researchers have most often: how each starts, and the pattern of its rest.
TOKEN_SHAPES = {
    **dict.fromkeys(["hf_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "gsk_", "dapi"], r"[A-Za-z0-9]{30,}"),
    **dict.fromkeys(["github_pat_", "glpat-", "AIza"], r"[\w-]{20,}"),
    **dict.fromkeys(["AKIA", "ASIA"], r"[A-Z0-9]{16}\b"),
    "xox": r"[abprs]-[\w-]{20,}",
    "sk-": r"(?=[\w-]*[A-Za-z0-9]{16})[\w-]{20,}",
    "eyJ": r"[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+",
}
#: Each begins with plain text, to which a search can leap, and only then looks back for the start of a word.
TOKEN_PATTERNS = [
    *(rf"{start}(?<=\b{start}){rest}" for start, rest in TOKEN_SHAPES.items()),
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----",
]
TOKEN = re.compile("|".join(TOKEN_PATTERNS))
PASSWORD_IN_URL = re.compile(r"(?P<before>://[^/\s:@]*:)(?P<password>[^/\s@]+)(?=@)")
FINGERPRINT = re.compile(r"\bhidden-[0-9a-f]{12}\b")

#: Where programs keep their logins.
CREDENTIAL_FILES = re.compile(
    r"""(?:^|/)(?:
        [._]netrc | \.pgpass | \.git-credentials | \.pypirc | \.npmrc | \.databrickscfg | \.s3cfg | \.boto
      | \.comet\.config | kaggle\.json | id_(?:rsa|dsa|ecdsa|ed25519) | \.docker/config\.json | \.kube/config
      | \.?huggingface/(?:token|stored_tokens) | (?:\.ssh|\.gnupg|\.aws|\.azure|\.config/gcloud|\.config/gh)/.+
    )$""",
    re.VERBOSE,
)
#: In bytes. A larger file holds more than a key.
LARGEST_KEY_FILE = 8192
#: A line of a `.env` file. A value in quotes may span several.
ENV_LINE = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?(?P<name>[\w.-]+)[ \t]*=[ \t]*
    (?: "(?P<double>(?:\\.|[^"\\])*)" | '(?P<single>[^']*)' | (?P<bare>.*?) ) (?:[ \t]+\#.*|[ \t]*)$""",
    re.VERBOSE | re.MULTILINE,
)


def secrecy(name: str, value: str) -> Secrecy:
    """How to treat the value of a variable, or of a config's dotted key."""
    if NEVER_SECRET.fullmatch(value) or PATH.fullmatch(value):
        return Secrecy.PLAIN
    words = _words(name)
    if _names_a_credential(words):
        return Secrecy.CREDENTIAL if TOKEN.match(value) or _is_random(value) else Secrecy.DOUBTFUL
    if words and words[-1] in AMBIGUOUS:
        if TOKEN.match(value):
            return Secrecy.CREDENTIAL
        is_word = PLAIN_WORDS.fullmatch(value) or (words[-1].startswith("key") and IDENTIFIER.fullmatch(value))
        if "secret" in words[-2:] or (len(value) >= SHORTEST_SECRET and not is_word):
            return Secrecy.DOUBTFUL
    return Secrecy.DOUBTFUL if TOKEN.search(value) or PASSWORD_IN_URL.search(value) else Secrecy.PLAIN


def is_hidden(name: str, value: str) -> bool:
    return secrecy(name, value) is not Secrecy.PLAIN


@lru_cache(maxsize=256)
def fingerprint(name: str, value: str) -> str:
    """Stands for a doubtful value. It is the same on every machine, and slow to make so that guessing is slow too.

    A URL counts without its password, which may be renewed.
    """
    counted = PASSWORD_IN_URL.sub(r"\g<before>", value)
    digest = hashlib.pbkdf2_hmac("sha256", os.fsencode(counted), os.fsencode(f"replab:{name}"), iterations=100_000)
    return f"hidden-{digest.hex()[:12]}"


def as_input(name: str, value: str) -> str | None:
    """What a result depends on, in a form that may be stored: the value, its fingerprint, or nothing."""
    kind = secrecy(name, value)
    if kind is Secrecy.CREDENTIAL:
        return None
    return fingerprint(name, value) if kind is Secrecy.DOUBTFUL else value


def secrecy_of_file(path: str | Path) -> Secrecy:
    """A credential is no input. A doubtful file, such as `.env`, counts and is never given away.

    It reads only a small file that is named like a secret, such as `hf_token.txt`.
    """
    path = Path(path)
    if CREDENTIAL_FILES.search(path.as_posix()):
        return Secrecy.CREDENTIAL
    if is_env_file(path):
        return Secrecy.DOUBTFUL
    name = path.name if path.suffix in (".key", ".token", ".secret") else path.stem
    words = _words(name)
    if not words or not (_names_a_credential(words) or words[-1] in AMBIGUOUS):
        return Secrecy.PLAIN
    try:
        if path.suffix == ".py" or not path.is_file() or path.stat().st_size > LARGEST_KEY_FILE:
            return Secrecy.PLAIN
        content = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError:
        return Secrecy.DOUBTFUL
    if len(content.split()) == 1 and not content.startswith(("{", "[")):
        return secrecy(name, content)
    return Secrecy.DOUBTFUL if _names_a_credential(words) or words[-1].startswith("secret") else Secrecy.PLAIN


def is_env_file(path: str | Path) -> bool:
    name = Path(path).name
    return name == ".envrc" or name.startswith(".env.") or name.endswith(".env")


def env_file_values(text: str) -> Iterator[tuple[str, str]]:
    """Each name that a `.env` file sets, with its value."""
    for line in ENV_LINE.finditer(_with_plain_lines(text)):
        yield line["name"], _value_of(line)


def without_credentials(text: str) -> str:
    """What counts of a `.env` file: no comments and no credentials, and each doubtful value by its fingerprint."""

    def counted(line: re.Match[str]) -> str:
        value = as_input(line["name"], _value_of(line))
        return "" if value is None else f"{line['name']}={value!r}"

    lines = [line.strip() for line in ENV_LINE.sub(counted, _with_plain_lines(text)).splitlines()]
    return "".join(f"{line}\n" for line in lines if line and not line.startswith("#"))


def in_environment(variables: Collection[str] = ()) -> dict[str, str]:
    """The secrets in this process's environment: these variables, and any other that looks like one."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in variables or (len(value) >= SHORTEST_SECRET and is_hidden(name, value))
    }


def credentials_in(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if secrecy(name, value) is Secrecy.CREDENTIAL}


def placeholder(variable: str) -> str:
    """What is stored in a secret's place."""
    return f"${{oc.env:{variable}}}"


def concealed(text: str, secrets: Mapping[str, str]) -> str:
    """`secrets` has the value of each environment variable that holds one."""
    for variable, value in secrets.items():
        if value and (text == value or len(value) >= SHORTEST_SECRET):
            text = text.replace(value, placeholder(variable))
    return text


def revealed(text: str, secrets: Mapping[str, str]) -> str:
    for variable, value in secrets.items():
        text = text.replace(placeholder(variable), value)
    return text


def concealed_override(override: str) -> str:
    """An override that gives `hydra.job.env_set` a secret, as it may be stored. Any other stays as it is."""
    key, _, value = override.partition("=")
    variable = key.lstrip("+").removeprefix("hydra.job.env_set.")
    if "hydra.job.env_set." in key and is_hidden(variable, value.strip("'\"")):
        return f"{key}={placeholder(variable)}"
    return override


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*", name)]


def _names_a_credential(words: list[str]) -> bool:
    if words and words[-1].endswith(PASSWORDS):
        return True
    return any(first in SERVICES and second in AMBIGUOUS - {"auth"} for first, second in pairwise(words))


def _is_random(value: str) -> bool:
    return len(value.split()) == 1 and "://" not in value and bool(RANDOM.search(value))


def _with_plain_lines(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def _value_of(line: re.Match[str]) -> str:
    return line["double"] or line["single"] or line["bare"] or ""
