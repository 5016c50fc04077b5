"""The paired tests, each with the role that the protocol gives it."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import asdict, fields

from dyck_exp.results.pairs import DISCOVERY, POOLED, REPLICATION, Comparison, Scores, counted
from dyck_exp.schema import BUCKETS, CHECKPOINTS
from replab.results import Row, Table, statistics

METRICS = ("exact_match", "balanced_exact_match")
#: Checkpoint, bucket and metric.
Endpoint = tuple[str, str, str]
PRIMARY = ("selected", "far", "exact_match")
SECONDARY = (("selected", "far", "balanced_exact_match"), *(("selected", b, "exact_match") for b in BUCKETS[:3]))
ENDPOINTS = tuple(dict.fromkeys([PRIMARY, *SECONDARY, *itertools.product(CHECKPOINTS, BUCKETS, METRICS)]))
KEYS = ("cohort", "checkpoint", "bucket", "metric", "role")
POWER_EFFECTS = (0.02, 0.05, 0.1, 0.15, 0.2)


def role_of(cohort: str, endpoint: Endpoint) -> str:
    if endpoint != PRIMARY and endpoint not in SECONDARY:
        return "exploratory"
    if cohort != REPLICATION:
        return "descriptive"
    return "confirmatory" if endpoint == PRIMARY else "secondary"


def compare(pairs: Iterable[tuple[Scores, Scores]], endpoint: Endpoint) -> statistics.PairedTest:
    checkpoint, bucket, metric = endpoint
    control, treated = ([float(run[checkpoint, bucket][metric]) for run in arm] for arm in zip(*pairs, strict=True))
    return statistics.paired_test(control, treated)


def paired_tests(found: list[Comparison]) -> Table:
    replication, discovery = counted(found, REPLICATION), counted(found, DISCOVERY)
    rows = [row for comparison in (replication, discovery) if comparison for row in _protocol_rows(comparison)]
    both = replication and discovery and replication.complete and discovery.complete
    if replication and discovery and both and replication.hardware == discovery.hardware:
        pairs = [*discovery.pairs.values(), *replication.pairs.values()]
        for endpoint in ENDPOINTS:
            # Seeds were added after a look at the first cohort, so the pool supports estimates and no test.
            estimate = asdict(compare(pairs, endpoint)) | {"t": None, "p_value": None}
            rows.append(_labels(replication, endpoint, role_of(POOLED, endpoint)) | estimate | {"cohort": POOLED})
    for comparison in found:
        # A cohort that is still running gets no interim test.
        spoken_for = comparison in (replication, discovery) and comparison.complete
        if comparison.pairs and not spoken_for and (comparison.settled or not comparison.declared):
            rows += [
                _labels(comparison, endpoint, "exploratory") | asdict(compare(comparison.pairs.values(), endpoint))
                for endpoint in ENDPOINTS
            ]
    return Table([*KEYS, *(field.name for field in fields(statistics.PairedTest)), "treated", "grade"], rows)


def power(tests: Table) -> Table:
    """How often the protocol's rule would pass, were the spread the observed one and the true effect as stated."""
    rows = []
    for test in tests.rows:
        if (test["checkpoint"], test["bucket"], test["metric"]) == PRIMARY and test.get("t") is not None:
            effects = [("observed", test["mean_difference"]), *(("supposed", effect) for effect in POWER_EFFECTS)]
            for kind, effect in effects:
                chance = statistics.paired_power(effect, test["sd_difference"], test["n"])
                rows.append(test | {"role": "exploratory", "effect_kind": kind, "effect": effect, "power": chance})
    return Table(["cohort", "treated", "role", "n", "sd_difference", "effect_kind", "effect", "power"], rows)


def _protocol_rows(comparison: Comparison) -> Iterator[Row]:
    for endpoint in ENDPOINTS:
        labels = _labels(comparison, endpoint, role_of(comparison.cohort, endpoint))
        if comparison.complete:
            yield labels | asdict(compare(comparison.pairs.values(), endpoint))
        elif labels["role"] != "exploratory":
            yield labels | {"n": len(comparison.pairs)}


def _labels(comparison: Comparison, endpoint: Endpoint, role: str) -> Row:
    keys = dict(zip(KEYS, (comparison.cohort, *endpoint, role), strict=True))
    return keys | {"treated": comparison.name, "grade": comparison.grade}
