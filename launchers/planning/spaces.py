"""A tuned arm's space, read from Hydra's grammar, and the trials that are drawn from it."""

import math
from typing import Any

from hydra.core.override_parser.types import IntervalSweep, QuotedString

from replab.launchers.model.config import Config, flatten
from replab.launchers.model.errors import require
from replab.launchers.model.protocol import Dimension
from replab.launchers.planning.overrides import as_text, parse, read

FORMS = "interval(0, 1), tag(log, interval(0.001, 1)), int(interval(1, 8)), range(1, 9) or choice(a, b)"


def read_space(written: Config) -> dict[str, Dimension]:
    return {key: _dimension(key, sweep) for key, sweep in sorted(flatten(written).items())}


def _dimension(key: str, written: Any) -> Dimension:
    text = f"{key}={written if isinstance(written, str) else as_text(written)}"
    override = read(text)
    require(override.is_sweep_override(), f"{text} is one value, so there is nothing to tune: write {FORMS}")
    sweep: Any = override.value()
    is_interval = isinstance(sweep, IntervalSweep)
    require(sweep.tags <= ({"log"} if is_interval else set()), f"{text}: the only tag is log, on an interval")
    require(not getattr(sweep, "shuffle", False), f"{text}: trials are drawn with a seed, so leave out shuffle")
    if not is_interval:
        [axis] = parse([text]).values()
        values = [read(choice).value() for choice in axis.overrides()]
        require(len(values) > 1, f"{text} is one value, so there is nothing to tune")
        return {"choices": [value.text if isinstance(value, QuotedString) else value for value in values]}
    low, high, log = sweep.start, sweep.end, "log" in sweep.tags
    require(low < high and math.isfinite(high - low), f"{text} is empty: it needs finite ends, the lower one first")
    require(low > 0 or not log, f"{text}: an interval with the tag log must be above 0")
    return {"low": low, "high": high, "log": log, "whole": isinstance(low, int)}


def draw(space: dict[str, Dimension], trials: int) -> list[Config]:
    """The first points of a seeded Sobol sequence. A trial is repeated only if the space holds too few."""
    from scipy.stats import qmc

    points = qmc.Sobol(len(space), rng=0).random_base2(math.ceil(math.log2(trials)) + 4)
    drawn = ({key: _value_at(space[key], share) for key, share in zip(space, point, strict=True)} for point in points)
    distinct = list({repr(values): values for values in drawn}.values())
    return [distinct[trial % len(distinct)] for trial in range(trials)]


def _value_at(dimension: Dimension, share: float) -> Any:
    if choices := dimension.get("choices"):
        return choices[int(share * len(choices))]
    low, high = dimension["low"], dimension["high"] + dimension["whole"]
    value = low * (high / low) ** share if dimension["log"] else low + (high - low) * share
    if dimension["whole"]:
        return math.floor(value)
    # Short enough to be read and typed: four digits, and more where the interval is narrow.
    digits = 4 + round(math.log10(max(abs(low), abs(high)) / (high - low)))
    return min(max(float(f"{value:.{digits}g}"), low), high)
