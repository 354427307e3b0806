"""The files of the checkout that one audit needs, so that nothing else is sent to the cluster."""

import ast
import os
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

ENTRY_POINT = Path("jobs/audit.py")
_FOLDER_SETTINGS = ("dataset", "pool", "predictions", "model", "base")
_BUILT_IN_DATASETS = ("cifar100", "noisy-digits")


def needed_files(config: str, arguments: Sequence[str], also: Sequence[str]) -> set[Path]:
    """Relative to the working folder. `arguments` go to the audit, and `also` are paths that the user named."""
    settings = [*_settings_in(_read_config(config)), *_settings_among(arguments)]
    named = {Path(config), *map(Path, also)}
    for key, value in settings:
        if key == "recipe":
            named |= _recipe_files(value)
        elif os.path.isfile(value) or (key in _FOLDER_SETTINGS and value not in _BUILT_IN_DATASETS):  # noqa: PTH113
            named.add(Path(value))
    files = {ENTRY_POINT, *(file for path in named for file in _files_at(path))}

    unread = [file for file in files if file.suffix == ".py"]
    import_roots = {Path(), *(file.parent for file in unread if file in named)}
    while unread:
        found = set(_used_by(unread.pop(), import_roots)) - files
        files |= found
        unread += [file for file in found if file.suffix == ".py"]
    return {file for file in files if file in map(Path, also) or not _may_be_secret(file)}


def _read_config(config: str) -> dict[str, Any]:
    """Empty for one in S3 or on the head. The audit itself reports one that is malformed."""
    with suppress(OSError, ValueError):
        return tomllib.loads(Path(config).read_text(encoding="utf-8-sig"))
    return {}


def _settings_in(section: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in section.items():
        if isinstance(value, dict):
            yield from _settings_in(value)
        elif isinstance(value, str):
            yield key, value


def _settings_among(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    for argument in arguments:
        key, equals, value = argument.removeprefix("--set=").partition("=")
        if equals:
            yield key.rpartition(".")[2], value


def _recipe_files(recipe: str) -> set[Path]:
    where = recipe.rpartition(":")[0]
    return {Path(where)} if where.endswith(".py") else set(_module_files(where, Path()))


def _module_files(module: str, root: Path) -> Iterator[Path]:
    """Those that importing it would run, if they exist."""
    for part in filter(None, module.split(".")):
        root /= part
        yield from (root / "__init__.py", root.with_name(f"{part}.py"))


def _used_by(source: Path, import_roots: set[Path]) -> Iterator[Path]:
    """The modules that it imports, and the files whose names it spells out."""
    try:
        nodes = list(ast.walk(ast.parse(source.read_bytes())))
    except (SyntaxError, ValueError):
        return
    candidates: list[Path] = []
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            base, level = (node.module or "", node.level) if isinstance(node, ast.ImportFrom) else ("", 0)
            roots = source.parents[level - 1 : level] if level else import_roots
            modules = (f"{base}.{alias.name}" for alias in node.names)
            candidates += [file for module in modules for root in roots for file in _module_files(module, root)]
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    # A path may be put together from a folder's name and a file's.
    folders = [root / text for root in (Path(), source.parent) for text in ("", *texts)]
    candidates += [folder / text for folder in filter(os.path.isdir, folders) for text in texts]
    for candidate in filter(os.path.isfile, candidates):
        yield from _files_at(candidate)


def _files_at(path: Path) -> Iterator[Path]:
    """A path outside the working folder is one on the cluster."""
    path = Path(os.path.normpath(path))
    if not (path.is_absolute() or ".." in path.parts):
        yield from filter(os.path.isfile, [path, *(path.rglob("*") if path.parts and os.path.isdir(path) else ())])  # noqa: PTH112


def _may_be_secret(file: Path) -> bool:
    return file.suffix == ".env" or any(part.startswith(".") for part in file.parts)
