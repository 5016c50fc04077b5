"""Refuses a sweep whose caller has changed one of the study's modules, since units import those afresh.

A change is known in two ways. A constant no longer has the value that its file gives it, and none of the study's code
can have set it. Or a statement of the caller that has certainly run assigns to something in such a module.
"""

import ast
import functools
import inspect
import linecache
import logging
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import psutil

from replab.launchers.model.errors import InputError
from replab.launchers.model.source import Source
from replab.launchers.provenance.tree import Tree, files_of, imports_in, is_library

#: Code that has one of these names may set any global.
SETS_ANY_NAME = {"*", "globals", "locals", "exec"}
SCALARS = (bool, int, float, str, bytes, type(None))


@dataclass
class NameUses:
    """What one file of code does with names."""

    imports: list[str] = field(default_factory=list)
    #: The globals that it binds once, to a literal.
    literals: dict[str, Any] = field(default_factory=dict)
    reads: Counter[str] = field(default_factory=Counter)
    #: The attributes that it sets, on any object.
    sets: set[str] = field(default_factory=set)
    #: Each function that declares globals, with those names and with what it reads.
    setters: list[tuple[ast.FunctionDef | ast.AsyncFunctionDef, list[str], Counter[str]]] = field(default_factory=list)


def refuse_assignments(source: Source) -> None:
    """Raises InputError if this process has given the study's modules a value that its units would not see."""
    files = _files_reached(source)
    modules = {module: files[path] for module, path in _loaded(files)}
    reads = sum((usage.reads for usage in files.values()), Counter[str]())
    changed = [*_changed_constants(modules, list(files.values()), reads), *_assigned_by_callers(modules, files, reads)]
    if changed:
        module, name = changed[0]
        raise InputError(
            f"{module.__name__}.{name} was changed in this process, but each unit imports {module.__name__} afresh and "
            "would not see that. Make it a key of the config, or set it inside the study's function. Then start "
            "Python again, or reload the module"
        )


def _files_reached(source: Source) -> dict[Path, NameUses]:
    tree, files = Tree.of(source), dict[Path, NameUses]()
    waiting = set(source.by_name if source.pickled else [source.file, *source.by_name])
    asked = set[str]()
    while waiting:
        name = waiting.pop()
        asked.add(name)
        path = tree.find(name)
        if path and path.suffix == ".py" and not is_library(str(path)):
            usage = files[path] = _usage_of(path.read_bytes(), name)
            waiting |= {file for module in usage.imports for file in files_of(module)} - asked
    return files


def _loaded(files: Mapping[Path, NameUses]) -> Iterator[tuple[ModuleType, Path]]:
    paths = {str(path): path for path in files}
    for name, module in list(sys.modules.items()):
        if type(module) is ModuleType and name != "__main__" and vars(module).get("__file__") in paths:
            yield module, paths[vars(module)["__file__"]]


@functools.lru_cache(maxsize=1024)
def _usage_of(text: bytes, name: str) -> NameUses:
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return NameUses()  # The unit will report it.
    usage = NameUses(imports=list(imports_in(tree, name)), reads=_reads(tree))
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(attr=attribute, ctx=ast.Store() | ast.Del()):
                usage.sets.add(attribute)
            case ast.Constant(value=str(attribute)):  # As for `setattr`.
                usage.sets.add(attribute)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                declared = [key for inner in ast.walk(node) if isinstance(inner, ast.Global) for key in inner.names]
                if declared:
                    usage.setters.append((node, declared, _reads(node)))
    if SETS_ANY_NAME.isdisjoint(usage.reads):
        usage.literals = _literals(tree)
    return usage


def _reads(tree: ast.AST) -> Counter[str]:
    reads = Counter[str]()
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Load()) | ast.Attribute(attr=name, ctx=ast.Load()) | ast.alias(name=name):
                reads[name] += 1
    return reads


def _literals(tree: ast.Module) -> dict[str, Any]:
    bindings = Counter(name for statement in tree.body for name in _bound(statement))
    literals = {}
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), value=ast.expr() as value):
                try:
                    literal = ast.literal_eval(value)
                except (ValueError, TypeError):
                    continue
                if bindings[name] == 1:
                    literals[name] = literal
    return literals


def _bound(node: ast.AST) -> Iterator[str]:
    """The globals that a statement of a module may bind."""
    match node:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            yield name
            return
        case ast.Name(id=name, ctx=ast.Store() | ast.Del()):
            yield name
        case ast.alias(name=name, asname=alias):
            yield alias or name.partition(".")[0]
    for child in ast.iter_child_nodes(node):
        yield from _bound(child)


def _changed_constants(
    modules: Mapping[ModuleType, NameUses], usages: list[NameUses], reads: Counter[str]
) -> Iterator[tuple[ModuleType, str]]:
    for module, usage in modules.items():
        for name, literal in usage.literals.items():
            if not _is_constant(literal) or _has_value(module, name, literal):
                continue
            if any(name in other.sets for other in usages) or _was_edited(module):
                continue
            setters = [(function, own_reads) for function, declared, own_reads in usage.setters if name in declared]
            # A cache or a counter is set by a function that the study's code uses, or is read by no other.
            if any(reads[function.name] or _is_called_unnamed(function) for function, _ in setters):
                continue
            if reads[name] > sum(own_reads[name] for _, own_reads in setters):
                yield module, name


def _is_called_unnamed(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    return bool(function.decorator_list) or function.col_offset > 0


def _is_constant(literal: object) -> bool:
    return all(map(_is_constant, literal)) if isinstance(literal, tuple) else isinstance(literal, SCALARS)


def _has_value(module: ModuleType, name: str, literal: object) -> bool:
    value = vars(module).get(name)
    return type(value) is type(literal) and repr(value) == repr(literal)


def _was_edited(module: ModuleType) -> bool:
    """Whether its file may be another than this process imported, as while a notebook is open."""
    return Path(vars(module)["__file__"]).stat().st_mtime > psutil.Process().create_time() + 1


def _assigned_by_callers(
    modules: Mapping[ModuleType, NameUses], files: Mapping[Path, NameUses], reads: Counter[str]
) -> list[tuple[ModuleType, str]]:
    assigned: list[tuple[ModuleType, str]] = []
    for statement, names in _statements_run(files):
        match statement:
            case ast.Expr(ast.Call(ast.Name("reload") | ast.Attribute(attr="reload"))):
                assigned.clear()
            case ast.Expr(ast.Call(ast.Attribute(attr="update") as target)) | ast.AugAssign(target):
                assigned += _globals_behind(target, names, modules)
            case ast.Assign(targets):
                assigned += [found for target in targets for found in _globals_behind(target, names, modules)]
    return [(module, name) for module, name in assigned if reads[name] and _matters(module, name, modules[module])]


def _matters(module: ModuleType, name: str, usage: NameUses) -> bool:
    is_restored = name in usage.literals and _has_value(module, name, usage.literals[name])
    return not is_restored and not isinstance(vars(module).get(name), logging.Logger)


def _globals_behind(
    target: ast.expr, names: Mapping[str, Any], modules: Mapping[ModuleType, NameUses]
) -> list[tuple[ModuleType, str]]:
    """The module's global that an assignment changes, such as `CONFIG` for `utils.CONFIG["rate"] = 1`."""
    if not isinstance(target, ast.Attribute | ast.Subscript):
        return []
    owner = _looked_up(target.value, names)
    if isinstance(owner, ModuleType):
        return [(owner, target.attr)] if owner in modules and isinstance(target, ast.Attribute) else []
    if owner is None:
        return _globals_behind(target.value, names, modules)
    return [(module, name) for module in modules for name, value in vars(module).items() if value is owner]


def _looked_up(node: ast.expr, names: Mapping[str, Any]) -> Any:
    """What a variable or a module's attribute stands for, or else None."""
    if isinstance(node, ast.Name):
        return names.get(node.id)
    if isinstance(node, ast.Attribute) and isinstance(owner := _looked_up(node.value, names), ModuleType):
        return vars(owner).get(node.attr)
    return None


def _statements_run(files: Mapping[Path, NameUses]) -> Iterator[tuple[ast.stmt, Mapping[str, Any]]]:
    """Those of a notebook's earlier cells, and those that lead up to this call, each with its variables."""
    main = vars(sys.modules["__main__"])
    for cell in main.get("_ih", [])[:-1]:
        yield from ((statement, main) for statement in _parsed(cell))
    frames = []
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        frames.append(frame)
    for frame in reversed(frames):
        file = frame.f_code.co_filename
        is_imported = frame.f_code.co_name == "<module>" and Path(file) in files  # A unit runs these statements too.
        if not is_library(file) and not is_imported:
            names = frame.f_globals | dict(frame.f_locals)
            for statement in _leading_to(frame.f_lineno, _parsed("".join(linecache.getlines(file)))):
                yield statement, names


def _leading_to(line: int, block: list[ast.stmt]) -> list[ast.stmt]:
    """The statements before that line in its own block and in those around it, within one function."""
    for place, statement in enumerate(block):
        if statement.lineno <= line <= (statement.end_lineno or statement.lineno):
            blocks = [getattr(statement, name, []) for name in ("body", "orelse", "finalbody")]
            inner = [found for inner_block in blocks for found in _leading_to(line, inner_block)]
            return inner if isinstance(statement, ast.FunctionDef | ast.ClassDef) else [*block[:place], *inner]
    return []


@functools.lru_cache(maxsize=1024)
def _parsed(text: str) -> list[ast.stmt]:
    try:
        return ast.parse(text).body
    except (SyntaxError, ValueError):
        return []
