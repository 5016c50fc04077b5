"""Which names are those of secrets, and how a secret from the environment stays out of what is stored."""

import re
from collections.abc import Mapping

#: The last word of a secret's name. So `hf_token` is one, and `token_mixer` is not.
SECRET_WORDS = {"key", "apikey", "token", "secret", "password", "passwd", "passphrase", "credential", "credentials"}
#: A shorter value could be part of any text by chance.
SHORTEST_SECRET = 8


def is_secret(name: str) -> bool:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*", name)
    return bool(words) and words[-1].lower() in SECRET_WORDS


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
