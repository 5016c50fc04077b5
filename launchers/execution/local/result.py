"""What a unit returned, as its `result.json`. The launcher adds what it logged."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from replab.launchers.evidence.files import RESULT_FILE
from replab.launchers.evidence.run import Run, plain, to_json
from replab.launchers.model.attempt import Metrics
from replab.launchers.model.config import flatten
from replab.launchers.model.values import encode


def write_result(run: Run, returned: Any, is_application: bool) -> None:
    metrics, facts = metrics_and_facts(returned, run.facts)
    result: dict[str, Any] = {"metrics": metrics, "facts": facts}
    if is_application:
        result["returned"] = encode(returned)  # For its sweeper.
    if (theirs := run.folder / RESULT_FILE).exists():
        theirs.rename(run.folder / f"own-{RESULT_FILE}")
    (run.folder / RESULT_FILE).write_text(to_json(result) + "\n")


def metrics_and_facts(returned: Any, facts: Mapping[str, Any]) -> tuple[Metrics, dict[str, str]]:
    """Numbers become metrics, and whatever else was returned is kept as a fact. Text stays text."""
    if dataclasses.is_dataclass(returned) and not isinstance(returned, type):
        returned = {field.name: getattr(returned, field.name) for field in dataclasses.fields(returned)}
    elif type(returned).__name__ == "Series" and len(returned) > 1:  # Of pandas.
        returned = returned.to_dict()
    if isinstance(returned, Mapping):
        named = flatten(returned)
    elif isinstance(returned, list | tuple):
        named = {f"value_{index}": value for index, value in enumerate(returned)}
    else:
        named = {} if returned is None else {"value": returned}
    metrics, others = {}, dict(facts)
    for name, value in named.items():
        try:
            metrics[name] = float(_number(value))
        except (TypeError, ValueError, RuntimeError, OverflowError):
            others[name] = value
    return metrics, {name: value if isinstance(value, str) else to_json(value) for name, value in others.items()}


def _number(value: Any) -> Any:
    number = plain(value)
    return None if isinstance(number, str | bytes) else number
