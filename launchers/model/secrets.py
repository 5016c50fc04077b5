"""Which names are those of secrets, and how a secret from the environment stays out of what is stored."""

import os
import re
from collections.abc import Collection, Mapping

#: The last word of a secret's name. So `hf_token` is one, and `token_mixer` is not.
SECRET_WORDS = {"key", "apikey", "token", "secret", "password", "passwd", "passphrase", "credential", "credentials"}
#: A `key` or a `token` is often something else, as in `sort_key` or `pad_token`. After one of these it is a secret.
SERVICES = {"api", "access", "auth", "private", "secret", "hf", "hub", "wandb", "comet", "neptune", "openai", "github"}
#: Such as `val/loss` or `<padding>`. No service hands out a key that looks like this.
PLAIN_WORDS = re.compile(r"[a-z_/. ]{,24}|[<\[].*[>\]]")
#: A shorter value could be part of any text by chance.
SHORTEST_SECRET = 8


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*", name)]


def is_secret(name: str) -> bool:
    return any(word in SECRET_WORDS or word.endswith(("password", "apikey")) for word in _words(name)[-1:])


def holds_secret(name: str, value: str) -> bool:
    """Whether a value under this name looks like a secret. `pad_token="<padding>"` does not."""
    words = _words(name.rpartition(".")[2])
    if not value or value.startswith("${"):
        return False
    of_service = not SERVICES.isdisjoint(_words(name))
    if is_secret(name) and (of_service or _words(name)[-1] not in ("key", "token")):
        return True
    # Here the name leaves room for doubt, as in `my_key` or `HF_TOKEN_WRITE`. A bare `key` is most often a word.
    named = is_secret(name) or (of_service and not SECRET_WORDS.isdisjoint(words))
    return named and len(value) >= SHORTEST_SECRET * (1 if len(words) > 1 else 2) and not PLAIN_WORDS.fullmatch(value)


def in_environment(variables: Collection[str] = ()) -> dict[str, str]:
    """The secrets in this process's environment: these variables, and any other that looks like one."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in variables or (holds_secret(name, value) and len(value) >= SHORTEST_SECRET)
    }


def all_at_hand(variables: Collection[str]) -> bool:
    """Whether these variables are set. A secret can be taken out of a text only by someone who knows it."""
    return all(name in os.environ for name in variables)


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
    key = override.partition("=")[0]
    variable = key.lstrip("+").removeprefix("hydra.job.env_set.")
    return f"{key}={placeholder(variable)}" if "hydra.job.env_set." in key and is_secret(variable) else override
