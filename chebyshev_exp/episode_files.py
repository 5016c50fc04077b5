"""Writes a unit's episodes, and reads them back as the rows of `episodes.csv`.

Pendulum's 2,500 grid episodes are most of a unit's evidence, so they are compressed, without the starts that the config
gives. Format 1 has them in `episodes.csv`, like all others.
"""

import bz2
import io
import operator
from collections.abc import Iterable
from functools import cache

import numpy as np

from chebyshev_exp.episodes import Episodes
from chebyshev_exp.outputs import EPISODE_COLUMNS, EPISODES, GRID_OUTCOMES, OUTCOME_COLUMNS
from chebyshev_exp.tasks import PENDULUM, Task
from replab.packaged import Attempt, Run

DECIMALS = 6
#: For each episode set, its starts and what came of them.
Played = dict[str, tuple[np.ndarray, Episodes]]


def write_episodes(run: Run, task: Task, played: Played) -> None:
    lines: list[bytes] = []
    for name, (starts, episodes) in played.items():
        if task == PENDULUM and name == "grid":
            text = b"".join(_lines([OUTCOME_COLUMNS]) + _outcomes(task, episodes))
            (run.folder / GRID_OUTCOMES).write_bytes(bz2.compress(text))
        else:
            lines += map(operator.add, _openings(task, name, starts), _outcomes(task, episodes))
    if lines:
        (run.folder / EPISODES).write_bytes(b"".join(_lines([EPISODE_COLUMNS]) + lines))


def episode_lines(attempt: Attempt) -> bytes:
    """The attempt's rows, without a header."""
    plain = attempt.read(EPISODES).partition(b"\n")[2] if EPISODES in attempt.files else b""
    if GRID_OUTCOMES not in attempt.files:
        return plain
    _, *outcomes = bz2.decompress(attempt.read(GRID_OUTCOMES)).splitlines(keepends=True)
    openings = _grid_openings(attempt.unit.cell.config["env"]["starts"])
    return b"".join(map(b"".join, zip(openings, outcomes, strict=True))) + plain


def grid_column(attempt: Attempt, column: str) -> np.ndarray:
    grid = episode_lines(attempt).partition(b"selection,")[0]
    return np.loadtxt(io.BytesIO(grid), delimiter=",", usecols=EPISODE_COLUMNS.index(column), ndmin=1)


@cache
def _grid_openings(points: int) -> list[bytes]:
    return _openings(PENDULUM, "grid", PENDULUM.grid(points))


def _openings(task: Task, name: str, starts: np.ndarray) -> list[bytes]:
    states = starts.round(DECIMALS).tolist() if task.built_in else [("", "")] * len(starts)
    return _lines(((name, index, *state) for index, state in enumerate(states)), end=",")


def _outcomes(task: Task, episodes: Episodes) -> list[bytes]:
    velocities = episodes.terminal_velocities.astype(float).round(DECIMALS)
    columns = (
        episodes.returns.round(DECIMALS),
        episodes.lengths,
        velocities if task.built_in else np.full(len(velocities), ""),
        np.where(episodes.terminated, "true", "false"),
    )
    return _lines(zip(*(column.tolist() for column in columns), strict=True))


def _lines(rows: Iterable[Iterable[object]], end: str = "\n") -> list[bytes]:
    return [(",".join(map(str, row)) + end).encode() for row in rows]
