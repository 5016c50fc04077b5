"""Which files are a study's own code, what they are called, and what counts as a change to them."""

import ast
import contextlib
import hashlib
import os
import sys
import sysconfig
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from replab.launchers.model.source import Code, Source, same_meaning
from replab.launchers.provenance import user_cache

#: A checkout, or the folder that the wheel was installed into.
ROOT = Path(__file__).parents[3]
OURS = ("replab", "hydra_plugins", "chebyshev_exp", "dyck_exp", "analysis", "launchers")
NOT_OWN = (sysconfig.get_path("stdlib") + os.sep, *(f"{ROOT / name}{os.sep}" for name in OURS))
#: The one part of replab that decides the numbers of a study which uses it, and so counts as that study's code.
ARITHMETIC = "replab/simd/"


def is_library(path: str) -> bool:
    return f"{path}{os.sep}".startswith(NOT_OWN) or _is_installed(path)


def _is_installed(path: str) -> bool:
    return "/site-packages/" in f"{path}/" or "/dist-packages/" in f"{path}/"


def own_search_path() -> list[str]:
    """The folders that this process imports from, and a fresh interpreter might not."""
    entries = [os.path.abspath(entry) for entry in [*sys.path, ""]]  # noqa: PTH100
    return [entry for entry in dict.fromkeys(entries) if Path(entry).is_dir() and not is_library(entry)]


def behind_libraries() -> list[str]:
    """Those of these folders that this process searches after its installed libraries, or not at all."""
    # IPython puts the working directory between the standard library and the installed ones.
    ahead = set(takewhile(lambda entry: not _is_installed(entry), map(os.path.abspath, sys.path)))
    return [entry for entry in own_search_path() if entry not in ahead]


@dataclass
class Tree:
    #: A file is named by its path below the nearest of these, or else from the first.
    roots: list[str]
    #: These are the study's own even where they are installed like libraries.
    packages: list[str]
    #: See `Source.analysis_at`.
    analysis_at: Collection[str] = ()
    #: Where files were found. Only a tree that lasts no longer than a batch may keep that.
    found: dict[str, Path] | None = None

    @classmethod
    def of(cls, source: Source) -> "Tree":
        searched = map(os.path.normpath, source.search_path(list(filter(is_library, sys.path))))
        return cls([*source.path[:1], *searched], source.packages, source.analysis_at)

    def name_of(self, path: str) -> str | None:
        """None for a file of replab or of a library."""
        root = max((root for root in self.roots if path.startswith(root + os.sep)), key=len, default="")
        # Every import asks this, and `relpath` is slow.
        name = os.path.normpath(path[len(root) + 1 :]) if root else os.path.relpath(path, self.roots[0])
        own = name.partition(os.sep)[0].removesuffix(".py") in self.packages or not is_library(path)
        if not (own or name.startswith(ARITHMETIC)):
            return None
        found = self.find(name) if name.endswith(".py") and root != self.roots[0] else None
        # That name may lead to another file, as where two folders each have a `utils.py`.
        return os.path.relpath(path, self.roots[0]) if found and found != Path(os.path.normpath(path)) else name

    def find(self, name: str) -> Path | None:
        if self.found and name in self.found:
            return self.found[name]
        paths = (os.path.join(root, name) for root in self.roots)  # noqa: PTH118
        path = next(map(Path, filter(os.path.isfile, paths)), None)
        if path and self.found is not None:
            self.found[name] = path
        return path

    def changed(self, code: Code) -> list[str]:
        """Those of the files that are gone, or mean something else now."""
        return [name for name, known in code.items() if not _still(self.find(name), known)]

    def reached_from(self, names: Iterable[str]) -> Code:
        """Those files, and each own file that they import, without running any."""
        code: Code = {}
        waiting, asked = set(names), set[str]()
        while waiting:
            name = waiting.pop()
            asked.add(name)
            path = self.find(name)
            # An import may reach a file by another way than the one that attempts name it by.
            own_name = self.name_of(os.path.normpath(path)) if path else None
            if path and own_name and _is_spelt_so(path, name):
                source = path.read_bytes()
                code[own_name] = digests(source, name)
                modules = modules_in(source, name, self.analysis_at) if _is_python(name, source) else ()
                waiting |= {file for module in modules for file in files_of(module)} - asked
        return dict(sorted(code.items()))

    def renamed(self, code: Code) -> Code:
        """The same files by the names that attempts give them. A lock may have one by the way of an import."""
        paths = {name: self.find(name) for name in code}
        return {(path and self.name_of(os.path.normpath(path))) or name: code[name] for name, path in paths.items()}


def _is_python(name: str, source: bytes) -> bool:
    """A command that pip has installed has no suffix."""
    first_line = source.partition(b"\n")[0]
    return name.endswith(".py") or (first_line.startswith(b"#!") and b"python" in first_line)


def _is_spelt_so(path: Path, name: str) -> bool:
    """A disk that ignores case finds `models/model.py` as `models/Model.py`, and Python's importer does not."""
    ends = [path, *path.parents][: len([part for part in Path(name).parts if part != ".."])]
    return all(end.name in os.listdir(end.parent) for end in ends if end.name)  # noqa: PTH208


def files_of(module: str) -> list[str]:
    """The files that importing a module may run."""
    parts = module.split(".")
    return [
        f"{'/'.join(parts[:end])}{suffix}" for end in range(1, len(parts) + 1) for suffix in (".py", "/__init__.py")
    ]


def imports_in(node: ast.AST, name: str, analysis_at: Collection[str] = ()) -> Iterator[str]:
    match node:
        case ast.FunctionDef(lineno=line) if f"{name}:{line}" in analysis_at:
            return
        case ast.Import(names=aliases):
            yield from (alias.name for alias in aliases)
        case ast.ImportFrom(module=module, names=aliases, level=level):
            package = [*(name.split("/")[:-level] if level else []), *([module] if module else [])]
            yield from (".".join([*package, alias.name]) for alias in aliases)
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):  # No expression holds a statement.
            yield from imports_in(child, name, analysis_at)


def _still(path: Path | None, known: dict[str, str]) -> bool:
    if path is None:
        return False
    source = path.read_bytes()
    same_bytes = hashlib.sha256(source).hexdigest() == known["sha256"]
    return same_bytes or same_meaning(digests(source, path.name), known)


@cache
def digests(source: bytes, name: str = ".py") -> dict[str, str]:
    """Only in Python can comments and formatting be told from meaning. In other files, every byte counts."""
    sha256 = hashlib.sha256(source).hexdigest()
    if name.endswith(".py") or name.startswith("<"):
        with contextlib.suppress(SyntaxError, ValueError, RecursionError):
            return {"sha256": sha256, **_from_syntax(source, "digests", _hashes_of)}
    return {"sha256": sha256, "fingerprint": sha256[:16]}


def _hashes_of(tree: ast.Module) -> dict[str, str]:
    return {"fingerprint": _short(_meaning(tree)), "docstrings": _short(_docstrings(tree))}


def modules_in(source: bytes, name: str, analysis_at: Collection[str] = ()) -> list[str]:
    question = repr((name, sorted(analysis_at)))
    return _from_syntax(source, question, lambda tree: list(imports_in(tree, name, analysis_at)))


def _from_syntax(source: bytes, question: str, answer: Callable[[ast.Module], Any]) -> Any:
    """Parsing a project of fifty files would delay each launch by a third of a second."""
    return user_cache.remembered("syntax", _own_version() + question, source, lambda: answer(ast.parse(source)))


@cache
def _own_version() -> str:
    return hashlib.sha256(Path(__file__).read_bytes()).hexdigest()


def _short(value: object) -> str:
    return hashlib.sha256(repr(value).encode(errors="backslashreplace")).hexdigest()[:16]


def _docstrings(tree: ast.Module) -> list[str]:
    """Each with the name of what it belongs to. A program may use them, as prompts for example."""
    holders = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
    texts = ((node, ast.get_docstring(node, clean=False)) for node in ast.walk(tree) if isinstance(node, holders))
    return [ascii((getattr(node, "name", ""), text)) for node, text in texts if text is not None]


def _meaning(node: object) -> object:
    """The syntax tree without docstrings. Unlike `ast.dump`, it is the same in every version of Python."""
    if isinstance(node, list):
        return [_meaning(item) for item in node if not _is_idle(item)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        return (
            "f",
            [_meaning(part) for part in node.values if not (isinstance(part, ast.Constant) and not part.value)],
        )
    if not isinstance(node, ast.AST):
        return node
    fields = {name: _meaning(value) for name, value in ast.iter_fields(node)}
    return type(node).__name__, sorted((name, value) for name, value in fields.items() if value not in (None, []))


def _is_idle(node: object) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
