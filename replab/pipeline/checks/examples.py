"""Which metrics are known to have examples, so that a test which counts only seeds is refused as early as can be."""

import ast
import contextlib
from collections.abc import Iterable, Iterator

from replab.launchers.evidence.attempt import Attempt
from replab.launchers.evidence.examples import CLUSTER, EXAMPLE, are_means, columns_in
from replab.launchers.evidence.store import Evidence
from replab.launchers.provenance.tree import Tree


def with_examples(attempt: Attempt) -> list[str]:
    """The metrics that are columns of its examples, or that it returned as the mean of one."""
    columns = columns_in(attempt.folder)
    means = [attempt.metrics[name] for name in columns if name in attempt.metrics]
    # A mean of 0 or 1 may equal another metric by chance. A verdict has all the units to tell that by.
    telling = [mean for mean in means if mean % 1]
    for name, value in attempt.metrics.items():
        if any(are_means([value], [mean], perhaps_rounded=False) for mean in telling):
            columns.append(name)
    return columns


def known_before_a_lock(tree: Tree, files: Iterable[str], evidence: Evidence) -> set[str]:
    """By the files that the lock covers, and by a stored result of each version of the code that still holds."""
    known: set[str] = set()
    for path in filter(None, map(tree.find, files)):
        known.update(columns_logged_by(path.read_bytes()))
    for attempt in {attempt.code_id: attempt for attempt in evidence.all_results}.values():
        if not tree.changed(attempt.code):
            known.update(with_examples(attempt))
    return known


def columns_logged_by(source: bytes) -> Iterator[str]:
    """The scores that a file names in its calls of `log_examples`. A file that is not Python has none."""
    if b"log_examples" not in source:
        return
    with contextlib.suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Call(func=ast.Attribute(attr="log_examples"), keywords=keywords):
                    yield from (word.arg for word in keywords if word.arg and word.arg not in (EXAMPLE, CLUSTER))
