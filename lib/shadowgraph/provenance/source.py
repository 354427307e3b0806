"""A recipe as source text: what is hashed into a shadow's key is exactly what the workers run."""

import ast
import atexit
import importlib
import importlib.util
import inspect
import pickle
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.machinery import FileFinder, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from shadowgraph.errors import AuditError, InputError, did_you_mean
from shadowgraph.provenance.file_reads import LIBRARY_FOLDERS
from shadowgraph.provenance.fingerprints import (
    PLUMBING,
    built_in_fingerprint,
    digest_of_code,
    digest_of_our_code,
    is_ours,
)
from shadowgraph.storage.scratch import temporary_folder

Options = Mapping[str, bool | int | float | str]

BUILT_IN = {
    "bilstm": "shadowgraph.experiments.bilstm",
    "dense": "shadowgraph.models.recipes.dense",
    "partition-cnn": "shadowgraph.models.recipes.partition_cnn",
    "small-cnn": "shadowgraph.models.recipes.small_cnn",
    "small-resnet": "shadowgraph.models.recipes.small_resnet",
    "two-layer": "shadowgraph.models.recipes.two_layer",
    "vgg16-transfer": "shadowgraph.experiments.vgg16_transfer",
}

OWN_CODE = "code:"
"""Starts the keys of a LiveRecipe's identity that name a file of the user's code."""

# A file's own name may clash with a library's, or not be a module name at all.
_FILE_MODULE = "shadowgraph_recipe"
_TYPES_LIKE: dict[type, list[type]] = {bool: [bool], int: [int], float: [int, float]}
_OUR_ROOT = Path(__file__).resolve().parents[__name__.count(".")]


@dataclass(frozen=True)
class RecipeSource:
    name: str
    module: str
    attribute: str
    files: dict[str, str] = field(repr=False)
    """The module and the local modules that it imports, by their path below the import root."""
    installed: bool
    """An installed package is imported where it is; other code travels to the workers in `files`."""
    elsewhere: dict[str, str] = field(default_factory=dict, repr=False)
    """The user's code that it imports from other folders on the path. Hashed, but not sent."""
    folder: Path | None = None
    """Where `files` came from. Their code is told that it is there, so that it finds the data files beside it."""

    def fingerprint(self) -> dict[str, str]:
        """Changes with the code, ours included, but not with its comments, its layout or its place on disk."""
        code = self.files | self.elsewhere
        ours = {f"shadowgraph:{Path(path).stem}": digest_of_our_code(text) for path, text in self._ours().items()}
        if self.name in BUILT_IN:
            return built_in_fingerprint(self.name, *code.values()) | ours
        digests = {path: digest_of_code(text) for path, text in code.items()}
        return {"entry": f"{self.module}:{self.attribute}", **digests, **ours}

    def modules(self) -> set[str]:
        """The names of all the modules that the fingerprint covers."""
        return _module_names(self.files | self.elsewhere | self._ours())

    def strings(self) -> set[str]:
        """Every string that is written in that code."""
        texts = (self.files | self.elsewhere | self._ours()).values()
        nodes = (node for text in texts for node in ast.walk(ast.parse(text)))
        return {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}

    def _ours(self) -> dict[str, str]:
        """The modules of this package that the recipe builds on."""
        found: dict[str, str] = {}
        waiting = [*self.files.values(), *self.elsewhere.values()]
        while waiting:
            for name in filter(is_ours, _imported_names(waiting.pop(), "")):
                path = [*_module_files(name, _OUR_ROOT)][-1]
                if not (path in found or path == "shadowgraph/__init__.py" or name.rpartition(".")[2] in PLUMBING):
                    found[path] = _read(_OUR_ROOT / path)
                    waiting.append(found[path])
        return found

    def load(self, options: Options | None = None) -> Any:
        found = self._find()
        _check_options(found, options or {}, self.name)
        with self._explained():
            return found(**options or {}) if callable(found) else found

    def option_defaults(self) -> dict[str, Any]:
        parameters = inspect.signature(found).parameters if callable(found := self._find()) else {}
        return {name: None if each.default is each.empty else each.default for name, each in parameters.items()}

    def _find(self) -> object:
        if not self.installed:
            self._make_importable()
        with self._explained():
            module = importlib.import_module(self.module)
            found = getattr(module, self.attribute, None)
        if found is None:
            names = (name for name in vars(module) if not name.startswith("_"))
            raise InputError(f"Recipe {self.name}: no such name. {did_you_mean(self.attribute, names)}")
        return found

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except AuditError:
            raise
        except Exception as error:  # The user's code may raise anything.
            raise InputError(f"Recipe {self.name} failed to load: {type(error).__name__}: {error}") from error

    def _make_importable(self) -> None:
        root = Path(tempfile.mkdtemp(dir=scratch_folder()))
        originals = {}
        for path, text in self.files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text, encoding="utf-8")
            own_name = Path(self.name.rpartition(":")[0]).name if path == f"{_FILE_MODULE}.py" else path
            originals[str(root / path)] = str((self.folder or root) / own_name)
        loader: Any = partial(_CopyLoader, originals)
        for folder in {str(root / parent) for path in self.files for parent in Path(path).parents}:
            sys.path_importer_cache[folder] = FileFinder(folder, (loader, [".py"]))
        # Forget an earlier version of the same modules.
        packages = {Path(path).parts[0].removesuffix(".py") for path in self.files}
        for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
            del sys.modules[name]
        sys.path.insert(0, str(root))


class _CopyLoader(SourceFileLoader):
    """Runs a copy of a module, with the original's `__file__`."""

    def __init__(self, originals: dict[str, str], name: str, path: str) -> None:
        super().__init__(name, path)
        self._original = originals.get(path, path)

    def exec_module(self, module: ModuleType) -> None:
        module.__file__ = self._original
        super().exec_module(module)


@dataclass(frozen=True)
class LiveRecipe:
    """An object, in place of source text."""

    recipe: object
    folder: Path | None = None
    identity: dict[str, str] | None = None
    """All that decides what it learns. Without it, as for code in a notebook, its shadows are never reused."""

    def fingerprint(self) -> dict[str, str]:
        return self.identity or {"never_reused": uuid.uuid4().hex}

    def __reduce__(self) -> tuple[Any, ...]:
        """The user's own modules travel with it, as a worker may not have them."""
        import cloudpickle

        own = [sys.modules[name] for name in self.modules() if name in sys.modules]
        with ExitStack() as undo:
            for module in own:
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
            return _received, (cloudpickle.dumps(self.recipe), self.folder, self.identity)

    def modules(self) -> set[str]:
        return _module_names(key.removeprefix(OWN_CODE) for key in self.identity or () if key.startswith(OWN_CODE))

    def strings(self) -> set[str]:
        return set()

    def option_defaults(self) -> dict[str, Any]:
        return {}

    def load(self, options: Options | None = None) -> Any:
        if options and hasattr(self.recipe, "get_params"):
            raise InputError("These shadows take no options. To train them another way, give a recipe of your own.")
        return self.recipe


def _received(pickled: bytes, folder: Path | None, identity: dict[str, str] | None) -> LiveRecipe:
    return LiveRecipe(pickle.loads(pickled), folder, identity)


def _module_names(paths: Iterable[str]) -> set[str]:
    return {path.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for path in paths}


def _check_options(found: object, options: Options, name: str) -> None:
    if not options:
        return
    parameters = inspect.signature(found).parameters if callable(found) else {}
    if not parameters:
        raise InputError(f"Recipe {name} takes no options.")
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    for option, value in options.items():
        if option not in parameters and not takes_any:
            raise InputError(f"Recipe {name} has no option '{option}'. {did_you_mean(option, parameters)}")
        # As "no" is true in Python, a value of the wrong type could pass for its opposite.
        default = parameters[option].default if option in parameters else None
        allowed = _TYPES_LIKE.get(type(default))
        if allowed and type(value) not in allowed:
            raise InputError(f"Recipe {name}: {option} takes a value like {str(default).lower()}, not {value!r}.")


@cache
def scratch_folder() -> str:
    """Lasts as long as the process."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(temporary_folder())


def find_recipe(name: str) -> RecipeSource:
    """`name` is a built-in recipe, `path/to/file.py:name` or `package.module:name`."""
    where, _, attribute = (f"{BUILT_IN[name]}:recipe" if name in BUILT_IN else name).rpartition(":")
    if not where:
        raise InputError(f"Unknown recipe '{name}'. {did_you_mean(name, BUILT_IN)} Give your own as file.py:name.")

    if where.endswith(".py"):
        path = Path(where).expanduser().resolve()
        if not path.is_file():
            raise InputError(f"Recipe file {where} does not exist.")
        files = {f"{_FILE_MODULE}.py": _read(path)}
        _add_imports(files, files[f"{_FILE_MODULE}.py"], "", path.parent, only=None)
        return RecipeSource(name, _FILE_MODULE, attribute, files, False, _imported_from_elsewhere(files), path.parent)

    package = where.partition(".")[0]
    root = _import_root(package)
    if root is None or not (paths := list(_module_files(where, root))):
        raise InputError(f"Recipe {name}: there is no module '{where}'.")
    if package == "shadowgraph":
        return RecipeSource(name, where, attribute, {paths[-1]: _read(root / paths[-1])}, installed=True)
    installed = root.name in LIBRARY_FOLDERS
    files = {}
    _add_imports(files, f"import {where}", "", root, only=package if installed else None)
    return RecipeSource(
        name, where, attribute, files, installed, _imported_from_elsewhere(files), None if installed else root
    )


def portable_name(name: str) -> str:
    """One that holds in any working directory."""
    where, _, attribute = name.rpartition(":")
    return f"{Path(where).expanduser().resolve()}:{attribute}" if where.endswith(".py") else name


def _imported_from_elsewhere(files: dict[str, str]) -> dict[str, str]:
    found: dict[str, str] = {}
    ours = {Path(path).parts[0].removesuffix(".py") for path in files} | {"shadowgraph", *sys.stdlib_module_names}
    for text in files.values():
        for package in {name.partition(".")[0] for name in _imported_names(text, "")} - ours:
            if (root := _import_root(package)) and root.name not in LIBRARY_FOLDERS:
                _add_imports(found, text, "", root, only=None)
    return found


def _import_root(package: str) -> Path | None:
    # Our own copies from earlier loads must not hide the user's current code.
    search = [entry for entry in (str(Path.cwd()), *sys.path) if not entry.startswith(scratch_folder())]
    spec = PathFinder.find_spec(package, search) if package != "shadowgraph" else None
    spec = spec or (importlib.util.find_spec(package) if package.isidentifier() else None)
    if spec is None:
        return None
    place = next(iter(spec.submodule_search_locations or []), spec.origin)
    return Path(place).resolve().parent if place else None


def _module_files(module: str, root: Path) -> Iterator[str]:
    """The files below `root` that importing `module` runs."""
    parts = module.split(".")
    for depth in range(1, len(parts) + 1):
        stem = "/".join(parts[:depth])
        yield from (path for path in (f"{stem}/__init__.py", f"{stem}.py") if (root / path).is_file())


def _add_imports(files: dict[str, str], text: str, package: str, root: Path, only: str | None) -> None:
    for module in _imported_names(text, package):
        top = module.partition(".")[0]
        if top in sys.stdlib_module_names or top == "shadowgraph" or only not in (None, top):
            continue
        for path in _module_files(module, root):
            if path not in files:
                files[path] = _read(root / path)
                _add_imports(files, files[path], ".".join(Path(path).parts[:-1]), root, only)


def _imported_names(text: str, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package.split(".") if package else []):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def _read(path: Path) -> str:
    try:
        text = importlib.util.decode_source(path.read_bytes())
        ast.parse(text)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path} is not valid Python: {error}") from None
    return text
