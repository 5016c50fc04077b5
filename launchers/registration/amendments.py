"""What an amendment changed, in words."""

import json
from collections import defaultdict

from replab.launchers.evidence.lock import Lock, locked_values
from replab.launchers.model.config import Config
from replab.launchers.model.protocol import Entry

LONGEST_VALUE = 60


def described_changes(lock: Lock, index: int) -> list[str]:
    """The files that the entry at that index changed, and then its keys, each with its old and its new value."""
    old, new = lock.entries[index - 1], lock.entries[index]
    before, now = locked_values(old), locked_values(new)
    keys = [name for name in new["changes"] if name in before or name in now]
    files = [name for name in new["changes"] if name not in before and name not in now]
    parts_before, parts_now = _parts(old), _parts(new)
    whole = {part: "new" for part in parts_now if part not in parts_before}
    whole |= {part: "removed" for part in parts_before if part not in parts_now}
    described = [f"{part} ({how})" for part, how in whole.items()]
    in_arms: dict[tuple[str, str], list[str]] = defaultdict(list)
    for key in keys:
        owners = [part for part in (*parts_before, *parts_now) if key.startswith(f"{part}.")]
        part = max(owners, key=len, default="")
        if part in whole:
            continue
        if part.startswith("arms."):
            in_arms[key.removeprefix(f"{part}."), _transition(key, before, now)].append(key)
        else:
            described.append(f"{key} ({_transition(key, before, now)})")
    for (name, transition), members in in_arms.items():
        if _follows_from(name, keys):
            continue
        if len(members) >= max(len(new["cells"]), 2):
            described.append(f"every arm's {name} ({transition})")
        elif name == "drawn_trials":
            described += members
        else:
            described += [f"{key} ({transition})" for key in members]
    return [*sorted(files, key=lambda name: name in new.get("code", {})), *described]


def _parts(entry: Entry) -> list[str]:
    """The start of the keys of each claim and of each arm."""
    protocol = entry.get("protocol", {})
    arms = dict.fromkeys([*protocol.get("arms", {}), *entry["cells"]])
    return [*(f"claims.{claim['name']}" for claim in protocol.get("claims", [])), *(f"arms.{arm}" for arm in arms)]


def _follows_from(name: str, keys: list[str]) -> bool:
    """Whether a key of an arm only repeats what one of the other changed keys says."""
    if name == "drawn_trials":
        return len(keys) > sum(key.endswith(".drawn_trials") for key in keys)
    return name.startswith("seeds.") and any(key.partition(".")[0] == "seeds" for key in keys)


def _transition(key: str, before: Config, now: Config) -> str:
    if key not in before:
        return f"new: {_text(now[key])}"
    if key not in now:
        return f"removed, was {_text(before[key])}"
    return f"from {_text(before[key])} to {_text(now[key])}"


def _text(value: object) -> str:
    text = value if isinstance(value, str) and value else json.dumps(value)
    return text if len(text) <= LONGEST_VALUE else f"{text[: LONGEST_VALUE - 1]}…"
