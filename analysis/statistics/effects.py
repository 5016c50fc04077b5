"""Which keys of a full grid matter: an analysis of variance for each key and each pair of keys.

The results are an array with an axis for each key, and then one for the runs.
"""

import math
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from replab.analysis.statistics.examples import ExampleScores, VarianceParts, variance_parts
from replab.analysis.statistics.means import NO_SPREAD, Uncertainty


@dataclass(frozen=True)
class Effect:
    #: The axes of one key, or of two for their interaction.
    keys: tuple[int, ...]
    #: Of the variance of all results.
    share: float
    f: float = math.nan
    p: float = math.nan
    #: With shared seeds: the p against only the seeds' disagreement on this effect.
    p_by_seed: float = math.nan


def grid_effects(results: np.ndarray, shared_seeds: bool, inflation: float = 1) -> list[Effect]:
    """With `shared_seeds`, a place on the last axis is one seed, and a block. Without, NaN pads the smaller cells.

    Every cell has the same weight. `inflation` multiplies the error's variance, for runs that are not independent.
    """
    means, sizes = np.nanmean(results, axis=-1), np.isfinite(results).sum(axis=-1)
    runs = 1 / np.mean(1 / sizes)
    deviations = results - means[..., None]
    total = runs * np.square(means - means.mean()).sum() + np.nansum(np.square(deviations))
    error_degrees = int((sizes - 1).sum())
    if shared_seeds:
        deviations = deviations - deviations.mean(axis=tuple(range(means.ndim)))
        error_degrees -= results.shape[-1] - 1
    noise = (NO_SPREAD * np.nanmax(np.abs(results))) ** 2 * results.size
    effects = []
    for keys in _terms(means.ndim):
        degrees, term = _degrees(means.shape, keys), _term(means, means.ndim, keys)
        weight = means.size / term.size
        squares = runs * weight * np.square(term).sum()
        effect = Effect(keys, float(squares / total) if total > noise else math.nan)
        if (error := np.nansum(np.square(deviations))) > noise:
            f, p = _f_test(squares, degrees, error * inflation, error_degrees)
            effect = replace(effect, f=f, p=p)
            if shared_seeds:
                own = max(weight * np.square(_term(deviations, means.ndim, keys)).sum(), noise)
                _, p = _f_test(squares, degrees, own * inflation, degrees * (results.shape[-1] - 1))
                effect = replace(effect, p_by_seed=p)
        effects.append(effect)
    return effects


def example_effects(scores: np.ndarray, like: ExampleScores) -> list[Effect]:
    """The same for shared seeds and a further axis of shared examples, which are those of `like`.

    F is the ratio of an effect's squares to their variance over seeds and examples. For two values, it is t squared.
    """
    count, effects = scores.ndim - 2, []
    noise = (NO_SPREAD * np.abs(scores).max()) ** 2
    for plain in grid_effects(scores.mean(axis=-1), shared_seeds=True):
        degrees = _degrees(scores.shape, plain.keys)
        contrasts = _term(scores, count, plain.keys).reshape(-1, *scores.shape[-2:])
        parts = [variance_parts([replace(like, values=row) for row in contrast]) for contrast in contrasts]
        variance, error_degrees = VarianceParts(
            (_pooled([part.seeds[0] for part in parts], degrees),),
            (_pooled([part.residuals[0] for part in parts], degrees),),
            _pooled([part.examples for part in parts], degrees),
        ).total
        effect = Effect(plain.keys, plain.share)
        if variance > noise:
            f = float(np.square(contrasts.mean(axis=(1, 2))).sum() / variance)
            effect = replace(effect, f=f, p=_p_of(f, degrees, error_degrees))
        effects.append(effect)
    return effects


def _terms(keys: int) -> list[tuple[int, ...]]:
    return [*combinations(range(keys), 1), *combinations(range(keys), 2)]


def _degrees(shape: tuple[int, ...], keys: tuple[int, ...]) -> int:
    return math.prod(shape[key] - 1 for key in keys)


def _term(values: np.ndarray, count: int, keys: tuple[int, ...]) -> np.ndarray:
    """The means over the other of the `count` keys, less what fewer of these keys explain."""
    term = values.mean(axis=tuple(key for key in range(count) if key not in keys))
    for axis in range(len(keys)):
        term = term - term.mean(axis=axis, keepdims=True)
    return term


def _pooled(terms: list[Uncertainty], degrees: int) -> Uncertainty:
    return Uncertainty(sum(term.variance for term in terms), terms[0].degrees * degrees)


def _f_test(squares: float, degrees: int, error: float, error_degrees: int) -> tuple[float, float]:
    f = float(squares / degrees / (error / error_degrees))
    return f, _p_of(f, degrees, error_degrees)


def _p_of(f: float, degrees: float, error_degrees: float) -> float:
    from scipy.special import fdtrc

    return float(fdtrc(degrees, error_degrees, f))
