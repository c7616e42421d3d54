"""Measuring a Python rule without running it: the columns that it reads, and the modules and files that it needs."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path

from muniment.model.names import Attribute
from muniment.model.rules import Code
from muniment.store.blobs import Blobs
from muniment.support.errors import InputError, suggest


def files_of(reference: str, project: Path) -> dict[Path, bytes]:
    """The file of `file.py:function`, and then the project's modules and files that it needs, with their bytes."""
    name = reference.rpartition(":")[0]
    root = project.resolve()
    path = (root / name).resolve()
    if not name.endswith(".py") or not path.is_file() or not path.is_relative_to(root):
        advice = 'Write `python = "file.py:function"`, with the file inside the project folder.'
        raise InputError(f'there is no Python file for "{reference}".', advice)
    contents: dict[Path, bytes] = {}
    _gather(path, root, (path.parent, root), contents)
    return contents


def measure(reference: str, project: Path, blobs: Blobs) -> tuple[Code, tuple[Attribute, ...]]:
    """Store the code that `file.py:function` needs, and say which attributes it takes."""
    name, _, function = reference.rpartition(":")
    contents = files_of(reference, project)
    root, path = project.resolve(), next(iter(contents))
    functions = {node.name: node for node in ast.parse(contents[path]).body if isinstance(node, ast.FunctionDef)}
    if function not in functions:
        raise InputError(f"{name} defines no function {function}.", suggest(function, functions))
    arguments = functions[function].args
    positional = [argument.arg for argument in (*arguments.posonlyargs, *arguments.args)]
    parameters = positional[: max(1, len(positional) - len(arguments.defaults))]
    if not parameters:
        raise InputError(f"{reference} takes no columns.", "Name a parameter after each column that it reads.")
    keys = _keys_read(functions[function], parameters[0]) if len(parameters) == 1 else None
    # A parameter cannot hold a space, so sale_price also finds "SALE PRICE".
    spellings = [tuple(dict.fromkeys((parameter, parameter.replace("_", " ")))) for parameter in parameters]
    if keys:
        spellings = [(key,) for key in keys]
    files = {file.relative_to(root).as_posix(): blobs.put(data) for file, data in sorted(contents.items())}
    return Code(path.relative_to(root).as_posix(), function, files, keys), tuple(spellings)


def _gather(path: Path, root: Path, bases: tuple[Path, Path], contents: dict[Path, bytes]) -> None:
    if path in contents:
        return
    contents[path] = path.read_bytes()
    if path.suffix != ".py":
        return
    try:
        tree = ast.parse(contents[path])
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path.relative_to(root)} is not valid Python: {error}.", "Mend it.") from None
    for candidate in _named_files(tree, path.parent, bases):
        with suppress(OSError, ValueError):
            if candidate.is_file() and candidate.resolve().is_relative_to(root):
                _gather(candidate.resolve(), root, bases, contents)


def _named_files(tree: ast.AST, folder: Path, bases: tuple[Path, Path]) -> Iterator[Path]:
    """Where a module's imports, and texts in it that may be file names, would lead."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias, base in product(node.names, bases):
                yield from _module_files(base, alias.name)
        elif isinstance(node, ast.ImportFrom):
            starts: tuple[Path, ...] = bases
            if node.level:  # each dot after the first is one folder up
                starts = (folder / ("../" * (node.level - 1)),)
            for alias, base in product(node.names, starts):
                yield from _module_files(base, f"{node.module or ''}.{alias.name}")
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from (base / node.value for base in (folder, bases[1]))


def _module_files(base: Path, dotted: str) -> Iterator[Path]:
    for part in filter(None, dotted.split(".")):
        base /= part
        yield from (base / "__init__.py", base.with_name(f"{part}.py"))


def _keys_read(function: ast.FunctionDef, parameter: str) -> tuple[str, ...] | None:
    """The keys, if the parameter is only ever used as `record["NAME"]` or `record.get("NAME")`."""
    keys, uses = [], 0
    for node in ast.walk(function):
        match node:
            case ast.Subscript(ast.Name(name), ast.Constant(str(key))) | ast.Call(
                ast.Attribute(ast.Name(name), "get"), [ast.Constant(str(key)), *_]
            ) if name == parameter:
                keys.append(key)
            case ast.Name(name) if name == parameter:
                uses += 1
    if not keys or len(keys) != uses:
        return None
    return tuple(dict.fromkeys(keys))
