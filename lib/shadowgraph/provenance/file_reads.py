"""Sees which files a recipe's code reads, through Python's audit hooks."""

import hashlib
import importlib
import os
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache, lru_cache, wraps
from itertools import pairwise
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

LIBRARY_FOLDERS = ("site-packages", "dist-packages")
ABSENT = "absent"

# These open a file outside Python, where no hook fires.
_NATIVE_READERS = (
    ("safetensors", "safe_open"),
    ("torch.jit", "load"),
    ("pyarrow.parquet", "read_table"),
    ("pyarrow.csv", "read_csv"),
)
# What these modules read is their own business: code, caches, credentials and facts about the machine.
_HOUSEKEEPING = (
    *("importlib._", "importlib.metadata", "linecache", "inspect", "ctypes", "platform", "multiprocessing"),
    *("torch._", "triton", "joblib.externals", "threadpoolctl", "ray.", "botocore", "netrc", "huggingface_hub.utils"),
    *("huggingface_hub.file_download", __name__),
)
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/etc/")


@dataclass(frozen=True)
class Read:
    path: Path
    digest: str
    """Of the content at that moment."""
    is_new: bool
    """Written since the watch was made, so probably by the recipe itself."""


class Watch:
    """Notes each file that is read, in any thread, by the named modules or by what they call."""

    def __init__(self, modules: Collection[str]) -> None:
        self.modules = modules
        self.reads: set[Read] = set()
        self._made = time.time_ns()

    @contextmanager
    def active(self) -> Iterator[None]:
        _add_hook()
        # A recipe that is an object has no modules to watch, and wrapping would import torch for nothing.
        with _native_readers_wrapped() if self.modules else nullcontext():
            _active.append(self)
            try:
                yield
            finally:
                _active.remove(self)

    def note(self, file: str | bytes | os.PathLike[str], frame: FrameType | None) -> None:
        while frame and (module := str(frame.f_globals.get("__name__"))) not in self.modules:
            if module.startswith(_HOUSEKEEPING):
                return
            frame = frame.f_back
        if frame is None:
            return
        with suppress(OSError, ValueError):  # The reader reports its own failure.
            path = Path(os.path.normpath(Path(os.fsdecode(file)).absolute()))
            if path.is_file() and not self._belongs_to_the_system(path):
                self.reads.add(Read(path, digest_of_file(path), path.stat().st_mtime_ns > self._made))

    def _belongs_to_the_system(self, path: Path) -> bool:
        packages = (inner for outer, inner in pairwise(path.parts) if outer in LIBRARY_FOLDERS)
        return str(path).startswith(_SYSTEM_FOLDERS) or any(package not in self.modules for package in packages)


_active: list[Watch] = []


def digest_of_file(path: Path) -> str:
    try:
        found = path.stat()
        return _digest(path, (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns))
    except OSError:
        return ABSENT


@lru_cache(maxsize=4096)
def _digest(path: Path, version: tuple[int, ...]) -> str:
    """Cached, as every shadow may read the same large file of weights."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _tell_watches(file: object, frame: FrameType) -> None:
    if isinstance(file, str | bytes | os.PathLike):
        for watch in list(_active):
            watch.note(file, frame)


@cache
def _add_hook() -> None:
    """Once, as Python can't remove a hook."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if not _active:
            return
        if event == "sqlite3.connect" or (event == "open" and not arguments[2] & (os.O_WRONLY | os.O_TRUNC)):
            _tell_watches(arguments[0], sys._getframe(1))

    sys.addaudithook(hook)


@contextmanager
def _native_readers_wrapped() -> Iterator[None]:
    with ExitStack() as undo:
        for home, name in _NATIVE_READERS:
            reader = getattr(importlib.import_module(home), name)
            wrapped = _telling(reader)
            for module in list(sys.modules.values()):  # Any of them may have imported it by name.
                if _names_in(module).get(name) is reader:
                    setattr(module, name, wrapped)
                    undo.callback(setattr, module, name, reader)
        yield


def _names_in(module: object) -> dict[str, Any]:
    """Not `vars`, which would make a lazy module load."""
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}


def _telling(reader: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(reader, updated=())
    def wrapped(*arguments: Any, **options: Any) -> Any:
        for file in arguments[:1] or options.values():
            _tell_watches(file, sys._getframe(1))
        return reader(*arguments, **options)

    return wrapped
