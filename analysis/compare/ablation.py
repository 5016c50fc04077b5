"""Which keys matter, where the groups form a full grid."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from replab.analysis import statistics
from replab.analysis.compare.columns import listed
from replab.analysis.compare.observations import Results
from replab.analysis.compare.samples import Samples
from replab.analysis.statistics.effects import Effect, example_effects, grid_effects
from replab.analysis.statistics.means import fold_factor

MOST_TERMS_NAMED = 6


def effects_of(samples: Samples, results: Mapping[str, Results], tested: bool) -> tuple[pd.DataFrame, str]:
    """The table of effects.csv, largest share first, and the sentence on it. Both are empty without a full grid."""
    settings = samples.settings.loc[:, samples.settings.nunique(dropna=False) > 1]
    places = [pd.factorize(settings[key], use_na_sentinel=False)[0] for key in settings]
    shape = tuple(int(each.max()) + 1 for each in places)
    if len(shape) < 2 or math.prod(shape) != len(settings) or not all(len(each.values) for each in results.values()):
        return pd.DataFrame(), ""
    cells = [results[name] for name in settings.index[np.argsort(np.ravel_multi_index(places, shape))]]
    effects = _effects(cells, shape, samples.folds)
    table = pd.DataFrame(
        [(" × ".join(settings.columns[list(e.keys)]), e.share, e.f, e.p, e.p_by_seed) for e in effects],
        columns=["term", "share", "F", "p", "p_by_seed"],
    )
    # Pooled over all terms, the error is too small for a key whose effect varies from seed to seed.
    p_values = table[["p", "p_by_seed"]].max(axis=1).dropna()
    table["p_holm"] = (
        pd.Series(statistics.holm(p_values.to_numpy(), len(p_values)), p_values.index) if tested else math.nan
    )
    table = table.sort_values("share", ascending=False, kind="stable", ignore_index=True)
    return table, _which_keys(table, list(settings), samples.metric)


def _effects(cells: Sequence[Results], shape: tuple[int, ...], folds: int | None) -> list[Effect]:
    sizes = [len(cell.values) for cell in cells]
    shared = sorted(set(cells[0].places).intersection(*(cell.places for cell in cells[1:])))
    blocked = len(shared) > max(max(sizes) / 2, 1)
    if blocked:
        cells = [cell.at(list(map(cell.places.__getitem__, shared))) for cell in cells]
    runs = len(shared) if blocked else max(sizes)
    like, scores = next(iter(cells[0].scores), None), [run for cell in cells for run in cell.scores]
    if like and (blocked or runs == 1) and all(map(like.has_examples_of, scores)):
        return example_effects(np.reshape([run.values for run in scores], (*shape, runs, -1)), like)
    values = np.full((len(cells), runs), math.nan)
    for row, cell in zip(values, cells, strict=True):
        row[: len(cell.values)] = cell.values
    effects = grid_effects(values.reshape(*shape, runs), blocked, runs * fold_factor(runs, folds) if folds else 1)
    if like and not _have_examples_of_their_own(cells, blocked):
        return [Effect(effect.keys, effect.share) for effect in effects]  # A test over seeds would be too sure.
    return effects


def _have_examples_of_their_own(cells: Sequence[Results], blocked: bool) -> bool:
    seeds = cells[0].scores if blocked else [run for cell in cells for run in cell.scores]
    clusters = np.concatenate([np.unique(run.clusters) for run in seeds])
    return len(np.unique(clusters)) == len(clusters)


def _which_keys(effects: pd.DataFrame, keys: Sequence[str], metric: str) -> str:
    def with_shares(rows: pd.DataFrame) -> str:
        shares = (f"{share:.0%}" if share >= 0.01 else "under 1%" for share in rows["share"])
        return listed(map("{} ({})".format, rows["term"], shares), MOST_TERMS_NAMED)

    if effects["share"].isna().all():
        return f"No key changes {metric}."
    if effects["p_holm"].isna().all():
        return f"The keys cannot be tested. Their shares of the variance of {metric} are: {with_shares(effects)}."
    found = effects[effects["p_holm"] < statistics.ALPHA]
    if found.empty:
        return (
            f"No key is shown to matter for {metric}; the largest share of its variance has {with_shares(effects[:1])}."
        )
    involved = {key for term in found["term"] for key in term.split(" × ")}
    idle = [key for key in keys if key not in involved]
    rest = f"; no effect of {listed(idle, MOST_TERMS_NAMED)} is shown" if idle else ""
    return f"What matters for {metric}, with its share of the variance: {with_shares(found)}{rest}."
