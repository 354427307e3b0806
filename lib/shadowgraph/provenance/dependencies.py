"""What a model depends on besides its recipe's code and settings: the files that are read, and libraries' versions.

Those that are known before training go into the key. A file that is read only in training, which a worker is the
first to see, is kept in a note beside it. When something in a note changes, it joins the key. Nothing is overwritten,
so undoing a change finds the old models.
"""

import json
import sys
from collections.abc import Iterable

from shadowgraph.provenance.file_reads import digest_of_file
from shadowgraph.provenance.recipe_files import RecipeFiles, in_words
from shadowgraph.storage.artifacts import CorruptError, Key
from shadowgraph.storage.migration import has_first_release_models
from shadowgraph.storage.store import MissingError, Store

Dependencies = dict[str, str]
"""A file's digest or a library's version, by a name that starts with FILE or _LIBRARY."""

IN_KEY = "depends_on"
FILE, _LIBRARY = "file:", "library:"


def of_libraries(packages: Iterable[str]) -> Dependencies:
    versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in sorted(packages)}
    return {_LIBRARY + name: str(version) for name, version in versions.items() if version}


def file_names(dependencies: Iterable[str]) -> list[str]:
    return [name.removeprefix(FILE) for name in dependencies if name.startswith(FILE)]


def describe(name: str) -> str:
    if name.startswith(FILE):
        return f"the file {in_words(name.removeprefix(FILE))}"
    return f"the version of {name.removeprefix(_LIBRARY)}"


def current_key(store: Store, key: Key, files: RecipeFiles, read_only: bool = False) -> Key:
    """The key whose models, stored or still to be trained, match today's files and libraries."""
    known: Dependencies = key.payload.get(IN_KEY, {})
    bare = _depending_on(key, {})
    if known and has_first_release_models(store, bare, known, read_note(store, bare), bool(file_names(known))):
        key = bare
        if not read_only:
            add_to_note(store, bare, known)
    while True:
        noted = read_note(store, key) or {}
        now = {FILE + name: digest_of_file(files.path(name)) for name in file_names(noted.keys() - known.keys())}
        changed = {name: digest for name, digest in now.items() if digest != noted[name]}
        if not changed:
            return key
        known = known | changed
        key = _depending_on(key, known)


def read_note(store: Store, key: Key) -> Dependencies | None:
    try:
        return dict(json.loads(store.get(_note(key))))
    except MissingError:
        return None
    except (ValueError, TypeError):
        raise CorruptError(f"{store.uri(_note(key))} is damaged. Use another store, or restore the file.") from None


def add_to_note(store: Store, key: Key, dependencies: Dependencies) -> None:
    """Even an empty note is written, since it shows that the key's models were watched as they trained."""
    noted = read_note(store, key)
    if noted is None or dependencies.keys() - noted.keys():
        store.put(_note(key), json.dumps(dependencies | (noted or {}), indent=1).encode())


def _note(key: Key) -> str:
    return f"dependencies/{key.digest}.json"


def _depending_on(key: Key, dependencies: Dependencies) -> Key:
    payload = {name: value for name, value in key.payload.items() if name != IN_KEY}
    return Key(key.kind, payload | {IN_KEY: dependencies} if dependencies else payload)
