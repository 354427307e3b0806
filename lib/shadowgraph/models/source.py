"""A recipe as source text: what is hashed into a shadow's key is exactly what the workers run."""

import ast
import importlib
import importlib.util
import inspect
import sys
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

from shadowgraph.errors import AuditError, InputError, did_you_mean
from shadowgraph.models.estimators import Estimator, is_estimator
from shadowgraph.models.fingerprints import built_in_fingerprint, digest_of_code
from shadowgraph.models.recipe import Recipe

Options = Mapping[str, bool | int | float | str]

BUILT_IN = {
    "bilstm": "shadowgraph.experiments.bilstm",
    "dense": "shadowgraph.models.recipes.dense",
    "partition-cnn": "shadowgraph.models.recipes.partition_cnn",
    "small-cnn": "shadowgraph.models.recipes.small_cnn",
    "two-layer": "shadowgraph.models.recipes.two_layer",
    "vgg16-transfer": "shadowgraph.experiments.vgg16_transfer",
}

# A file's own name may clash with a library's, or not be a module name at all.
_FILE_MODULE = "shadowgraph_recipe"
_TYPES_LIKE: dict[type, list[type]] = {bool: [bool], int: [int], float: [int, float]}
_LIBRARY_FOLDERS = ("site-packages", "dist-packages")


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

    def fingerprint(self) -> dict[str, str]:
        """Changes with the code, but not with its comments, its layout or its place on disk."""
        if self.name in BUILT_IN:
            return built_in_fingerprint(self.name, *self.files.values())
        digests = {path: digest_of_code(text) for path, text in (self.files | self.elsewhere).items()}
        return {"entry": f"{self.module}:{self.attribute}", **digests}

    def load(self, options: Options | None = None) -> Recipe | Estimator:
        found = self._find()
        _check_options(found, options or {}, self.name)
        with self._explained():
            return _checked(found(**options or {}) if callable(found) else found, self.name)

    def option_names(self) -> list[str]:
        found = self._find()
        return list(inspect.signature(found).parameters) if callable(found) else []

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
        root = Path(tempfile.mkdtemp(dir=_scratch().name))
        for path, text in self.files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text, encoding="utf-8")
        # Forget an earlier version of the same modules.
        packages = {Path(path).parts[0].removesuffix(".py") for path in self.files}
        for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
            del sys.modules[name]
        sys.path.insert(0, str(root))


@dataclass(frozen=True)
class LiveRecipe:
    """An object from a notebook. It has no source to hash, so its shadows are never reused."""

    recipe: object

    def fingerprint(self) -> dict[str, str]:
        return {"never_reused": uuid.uuid4().hex}

    def load(self, options: Options | None = None) -> Recipe | Estimator:
        return _checked(self.recipe, type(self.recipe).__name__)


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


def _checked(recipe: object, name: str) -> Recipe | Estimator:
    if isinstance(recipe, Recipe) or is_estimator(recipe):
        return recipe
    raise InputError(
        f"Recipe {name} must be a Recipe, a scikit-learn classifier with predict_proba, or a function that returns one."
    )


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="shadowgraph-recipes-")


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
        return RecipeSource(name, _FILE_MODULE, attribute, files, False, _imported_from_elsewhere(files))

    package = where.partition(".")[0]
    root = _import_root(package)
    if root is None or not (paths := list(_module_files(where, root))):
        raise InputError(f"Recipe {name}: there is no module '{where}'.")
    if package == "shadowgraph":
        return RecipeSource(name, where, attribute, {paths[-1]: _read(root / paths[-1])}, installed=True)
    installed = root.name in _LIBRARY_FOLDERS
    files = {}
    _add_imports(files, f"import {where}", "", root, only=package if installed else None)
    return RecipeSource(name, where, attribute, files, installed, _imported_from_elsewhere(files))


def portable_name(name: str) -> str:
    """One that holds in any working directory."""
    where, _, attribute = name.rpartition(":")
    return f"{Path(where).expanduser().resolve()}:{attribute}" if where.endswith(".py") else name


def _imported_from_elsewhere(files: dict[str, str]) -> dict[str, str]:
    found: dict[str, str] = {}
    ours = {Path(path).parts[0].removesuffix(".py") for path in files} | {"shadowgraph", *sys.stdlib_module_names}
    for text in files.values():
        for package in {name.partition(".")[0] for name in _imported_names(text, "")} - ours:
            if (root := _import_root(package)) and root.name not in _LIBRARY_FOLDERS:
                _add_imports(found, text, "", root, only=None)
    return found


def _import_root(package: str) -> Path | None:
    # Our own copies from earlier loads must not hide the user's current code.
    search = [entry for entry in (str(Path.cwd()), *sys.path) if not entry.startswith(_scratch().name)]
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
