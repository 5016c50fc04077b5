"""The imports of libraries that a script begins with. A fork server makes them once, for all its units.

They are what plain Python would do first, so a unit that is forked afterwards only finds them done.
"""

import ast
import contextlib
import importlib.util
import os
import random
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any, NamedTuple

from replab.launchers.provenance.tree import Tree


class Import(NamedTuple):
    module: str
    #: What `from module import ...` asks for. Each may be a submodule.
    names: tuple[str, ...] = ()


class _OtherCodeError(Exception):
    """Python would now do something else than import a library."""


class Opening:
    """Follows a script from its top, and into the user's own modules, without running any of them."""

    def __init__(self, tree: Tree, read: Callable[[str], bytes]) -> None:
        """`read` gives the content of one of the user's files."""
        self.tree, self.read = tree, read
        self.entered: set[str] = set()
        #: The packages whose `__init__` has a statement, and so may define any name.
        self.with_names: set[str] = set()

    def imports(self, runs_first: Sequence[str]) -> Iterator[Import]:
        """See `Source.runs_first`. Each import is to be made before the next is asked for, as it may add a finder."""
        with contextlib.suppress(_OtherCodeError, ImportError, OSError, SyntaxError, ValueError):
            for name in runs_first:
                if path := self.tree.find(name):
                    yield from self._of_file(str(path), package=".".join(Path(name).parent.parts))
                else:
                    yield from self._of_import(Import(name))

    def _of_file(self, path: str, package: str) -> Iterator[Import]:
        module = ast.parse(self.read(path))
        statements = module.body if ast.get_docstring(module) is None else module.body[1:]
        if statements and Path(path).name == "__init__.py":
            self.with_names.add(package)
        for statement in statements:
            if isinstance(statement, ast.Import):
                for alias in statement.names:
                    yield from self._of_import(Import(alias.name))
            elif isinstance(statement, ast.ImportFrom):
                name = importlib.util.resolve_name("." * statement.level + (statement.module or ""), package)
                yield from self._of_import(Import(name, tuple(alias.name for alias in statement.names)))
            else:
                raise _OtherCodeError

    def _of_import(self, wanted: Import) -> Iterator[Import]:
        top, *below = wanted.module.split(".")
        spec = importlib.util.find_spec(top)
        if spec and not self._is_own(spec):
            yield wanted
            return
        for name in below:
            yield from self._of_own(spec)
            spec = _submodule(spec, name)
        yield from self._of_own(spec)
        for name in wanted.names:
            if (submodule := _submodule(spec, name)) and submodule.name not in self.entered:
                if wanted.module in self.with_names:
                    raise _OtherCodeError
                yield from self._of_own(submodule)

    def _of_own(self, spec: ModuleSpec | None) -> Iterator[Import]:
        if spec is None or (spec.origin and not spec.origin.endswith(".py")):
            raise _OtherCodeError
        if spec.origin and spec.name not in self.entered:
            self.entered.add(spec.name)
            yield from self._of_file(spec.origin, spec.parent or "")

    def _is_own(self, spec: ModuleSpec) -> bool:
        places = [str(spec.origin)] if spec.has_location else spec.submodule_search_locations or []
        return any(map(self.tree.name_of, places))


def _submodule(package: ModuleSpec | None, name: str) -> ModuleSpec | None:
    if package is None or package.submodule_search_locations is None:
        return None
    # By its last name alone: the path of a namespace package would look for its parent among the loaded modules.
    found = PathFinder.find_spec(name, list(package.submodule_search_locations))
    if found is None:
        return None
    spec = ModuleSpec(f"{package.name}.{name}", None, origin=found.origin)
    if found.submodule_search_locations is not None:
        spec.submodule_search_locations = list(found.submodule_search_locations)
    return spec


def make(imports: Iterator[Import], tree: Tree, own_variables: Collection[str]) -> int | None:
    """Makes the imports, and returns None if units may be forked from this process.

    Otherwise it returns how many of them did no harm. `own_variables` differ from unit to unit.
    """
    random.gauss()  # See `_has_seeded`.
    with _silenced(), _noting_reads(own_variables) as reads:
        descriptors = _descriptors()
        for count, wanted in enumerate(imports):
            before = set(sys.modules)
            try:
                __import__(wanted.module, fromlist=wanted.names)
            except BaseException:  # Each unit will meet the error, and put it on record.
                return count
            if reads or _has_own_code(sys.modules.keys() - before, tree) or _has_seeded() or _has_threads():
                return count
            if _descriptors() - descriptors:  # Forks would have one place in that file, or one piece of memory.
                return count
    return None


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """The launch has made the same imports, and has shown what they print."""
    kept = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with Path(os.devnull).open("wb") as nowhere:
        for descriptor in kept:
            os.dup2(nowhere.fileno(), descriptor)
    try:
        yield
    finally:
        for descriptor, copy in kept.items():
            os.dup2(copy, descriptor)
            os.close(copy)


@contextlib.contextmanager
def _noting_reads(variables: Collection[str]) -> Iterator[list[str]]:
    """Gives a list of the reads of what differs between units: these variables, and the script's arguments."""
    reads: list[str] = []
    usual: Any = type(os.environ)

    class Environment(usual):
        def __getitem__(self, name: str) -> str:
            if name in variables:
                reads.append(name)
            return super().__getitem__(name)

    class Arguments(list[str]):
        def __getitem__(self, index: Any) -> Any:
            if index != 0:
                reads.append("sys.argv")
            return super().__getitem__(index)

        def __iter__(self) -> Iterator[str]:
            reads.append("sys.argv")
            return super().__iter__()

        def __contains__(self, word: object) -> bool:
            return word in list(self)

    arguments = sys.argv
    os.environ.__class__, sys.argv = Environment, Arguments(arguments)
    try:
        yield reads
    finally:
        os.environ.__class__, sys.argv = usual, arguments


def _descriptors() -> set[Path]:
    """The listing's own is closed by the time that it is looked for."""
    return {path for path in list(Path("/proc/self/fd").iterdir()) if path.is_symlink()}


def _has_own_code(modules: Collection[str], tree: Tree) -> bool:
    files = (getattr(sys.modules.get(name), "__dict__", {}).get("__file__") for name in modules)
    return any(isinstance(file, str) and file.startswith(os.sep) and tree.name_of(file) for file in files)


def _has_seeded() -> bool:
    """Whether an import has seeded a global generator. After a fork it would have fresh entropy instead."""
    if random.getstate()[2] is None:  # `gauss` keeps a second number in the state, and a seed drops it.
        return True
    numpy_random, torch = sys.modules.get("numpy.random"), sys.modules.get("torch")
    if numpy_random and getattr(numpy_random.get_bit_generator(), "seed_seq", True) is None:
        return True
    return torch is not None and torch.initial_seed() < 2**32  # From entropy, it has 53 bits or more.


def _has_threads() -> bool:
    """Whether an import has started threads, which a fork would lack."""
    if _thread_count() == 1:
        return False
    # BLAS ends its threads before a fork, and starts them again when it needs them.
    child = os.fork()
    if child == 0:
        os._exit(0)
    os.waitpid(child, 0)
    return _thread_count() > 1


def _thread_count() -> int:
    """Those of jemalloc are left out, since it prepares for a fork."""
    names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
    return max(threading.active_count(), sum(not name.startswith("jemalloc") for name in names))
