"""A packaged study's shared warm-up: what `Cell.preload` names is imported or called once, before the workers fork."""

import contextlib
import os
import pkgutil
import sys

from replab.launchers.execution.local.orphans import die_with_parent
from replab.launchers.provenance.environment import usable_cores


def _call(name: str) -> None:
    with contextlib.suppress(Exception):
        if callable(loaded := pkgutil.resolve_name(name)):
            loaded()


def _has_compiled() -> bool:
    return (jit := sys.modules.get("replab.simd.jit")) is not None and jit.has_compiled()


def _compile_side_by_side(warm_ups: list[str]) -> None:
    """Fill the kernels' cache on every core. Each helper takes the next warm-up, as one byte from a pipe."""
    if (count := min(len(warm_ups), usable_cores())) < 2:
        return
    tickets, writer = os.pipe()
    os.write(writer, bytes(range(min(len(warm_ups), 256))))
    os.close(writer)
    helpers = []
    for _ in range(count):
        if not (pid := os.fork()):
            try:
                die_with_parent()
                while ticket := os.read(tickets, 1):
                    _call(warm_ups[ticket[0]])
            finally:
                os._exit(0)
        helpers.append(pid)
    for pid in helpers:
        os.waitpid(pid, 0)
    os.close(tickets)


def warm_up(preload: list[str]) -> None:
    """In order. Once one has had to compile, so will the rest."""
    rest = list(preload)
    while rest:
        _call(rest.pop(0))
        if _has_compiled():
            break
    _compile_side_by_side([name for name in rest if ":" in name])
    for name in rest:
        _call(name)
