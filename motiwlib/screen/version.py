"""A fingerprint of the code and the shipped models behind a result, found by following imports."""

import ast
import functools
import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import resolve_name
from pathlib import Path

import platformdirs

from motiwlib.storage import atomic

PACKAGE = Path(__file__).parents[1]
# The wheel carries the notebooks and their params inside the package.
_NOT_MODELS = {".py", ".pyi", ".pyc", ".nbi", ".nbc", ".ipynb", ".yaml"}
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


@functools.cache
def code_version(module: str, package: Path = PACKAGE) -> str:
    """Changes with any statement or model that `module` can reach, but not with comments, docstrings or layout."""
    # Parsing takes half a second, so its result is kept under a checksum of the package's bytes.
    contents = hashlib.sha256(f"{module} {sys.version}".encode())
    for file in sorted(_package_files(package)):
        contents.update(os.fsencode(file.relative_to(package)) + file.read_bytes())
    known = platformdirs.user_cache_path("motiw") / f"code-{contents.hexdigest()[:24]}"
    with suppress(OSError):
        return known.read_text(encoding="utf-8")
    version = _fingerprint(module, package)
    with suppress(OSError), atomic(known) as partial:
        partial.write_text(version, encoding="utf-8")
    return version


def _package_files(package: Path) -> Iterator[Path]:
    for folder, below, names in os.walk(package):
        below[:] = [name for name in below if name != "__pycache__"]
        yield from (Path(folder, name) for name in names if not name.startswith("."))


def _fingerprint(module: str, package: Path) -> str:
    code: dict[Path, str] = {}
    waiting = list(_files_of(module, package))
    while waiting:
        if (file := waiting.pop()) not in code:
            code[file], imported = _read(file, package)
            waiting += [found for name in imported for found in _files_of(name, package)]
    version = hashlib.sha256("".join(code[file] for file in sorted(code)).encode())
    for model in sorted(model for folder in {file.parent for file in code} for model in _models(folder)):
        version.update(model.read_bytes())
    return version.hexdigest()


def _files_of(name: str, package: Path) -> Iterator[Path]:
    """What importing `name` runs: the module, the packages above it, and a lazy package's list of names."""
    top, *parts = name.split(".")
    if top == package.name:
        path = package.joinpath(*parts)
        above = [package.joinpath(*parts[:depth], "__init__.py") for depth in range(len(parts) + 1)]
        yield from filter(Path.is_file, [*above, path.with_suffix(".py"), path / "__init__.pyi"])


@functools.cache
def _read(file: Path, package: Path) -> tuple[str, list[str]]:
    """A module's syntax tree without its docstrings, and the names that it imports, in functions too."""
    tree, imported = ast.parse(file.read_bytes()), []
    for node in _statements(tree):
        if isinstance(node, _DOCUMENTED) and ast.get_docstring(node, clean=False) is not None:
            del node.body[0]
        elif isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            here = ".".join(file.parent.relative_to(package.parent).parts)
            source = resolve_name("." * node.level + (node.module or ""), here)
            imported += [source, *(f"{source}.{alias.name}" for alias in node.names)]
    return ast.dump(tree, annotate_fields=False), imported


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, but several times faster for passing over the expressions."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _statements(child)


def _models(folder: Path) -> Iterator[Path]:
    """The data files beside some code, and those of its folders that hold no code."""
    for path in folder.iterdir():
        if path.name.startswith((".", "__")) or path.name.endswith("~"):
            continue
        if path.is_file() and path.suffix not in _NOT_MODELS:
            yield path
        elif path.is_dir() and not (path / "__init__.py").exists():
            yield from _models(path)
