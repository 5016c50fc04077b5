"""Keeps an attempt's record small: where it used very many files, each large folder stands for those in it."""
# Paths stay text here: `pathlib` is several times slower, which counts with 100,000 files.
# ruff: noqa: PTH122

import glob
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable

#: An attempt's record names this many files one by one. Beyond that, each large folder gets one hash.
MOST_NAMED, LARGE_FOLDER = 400, 100
#: A folder with more types of files than this counts with all of its files.
MOST_TYPES = 8

#: A folder, and a glob below it. An empty glob stands for all files below the folder.
Group = tuple[str, str]


def like(path: str) -> str:
    """A glob for the files of the same type."""
    name = path.rpartition("/")[2]
    stem, _, suffix = name.rpartition(".")
    return f"*.{glob.escape(suffix)}" if stem else glob.escape(name)


def folded(paths: Collection[str], holds_project: Callable[[str], bool]) -> tuple[list[str], dict[Group, list[str]]]:
    """The paths that stay named, and the groups that stand for the rest, each with its paths."""
    if len(paths) <= MOST_NAMED:
        return list(paths), {}
    by_folder = defaultdict(list)
    for path in paths:
        by_folder[path.rpartition("/")[0]].append(path)
    tops = _large_folders({folder: len(inside) for folder, inside in by_folder.items()}, holds_project)
    named: list[str] = []
    below: dict[str, list[str]] = defaultdict(list)
    groups: dict[Group, list[str]] = {}
    for folder, inside in by_folder.items():
        if top := _outermost(folder, tops):
            below[top] += inside
        elif len(inside) > LARGE_FOLDER:  # Anything may join a folder that holds the project, and all that is below it.
            groups |= {(folder, pattern): alike for pattern, alike in _by_type(inside).items()}
        else:
            named += inside
    for top, inside in below.items():
        types = _by_type(inside)
        if len(types) <= MOST_TYPES and all(pattern.startswith("*") for pattern in types):
            groups |= {(top, f"**/{pattern}"): alike for pattern, alike in types.items()}
        else:
            groups[top, ""] = inside
    return named, groups


def _large_folders(sizes: dict[str, int], holds_project: Callable[[str], bool]) -> set[str]:
    """From the deepest upward. A folder that has been found large counts as one file in the folder above it."""
    counts, large = Counter(sizes), set()
    for depth in range(max(folder.count("/") for folder in counts), 0, -1):
        for folder in [folder for folder in counts if folder.count("/") == depth]:
            if counts[folder] > LARGE_FOLDER and not holds_project(folder):
                large.add(folder)
                counts[folder] = 1
            counts[folder.rpartition("/")[0]] += counts[folder]
    return large


def _outermost(folder: str, among: Collection[str]) -> str:
    found = ""
    while folder:
        found = folder if folder in among else found
        folder = folder.rpartition("/")[0]
    return found


def _by_type(paths: Iterable[str]) -> dict[str, list[str]]:
    by_suffix = defaultdict(list)
    for path in paths:
        by_suffix[os.path.splitext(path)[1] or path.rpartition("/")[2]].append(path)
    return {like(alike[0]): alike for alike in by_suffix.values()}
