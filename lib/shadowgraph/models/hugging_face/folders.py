"""The folder that `save_pretrained` writes, found on disk, in S3 or on the Hugging Face hub."""

import json
import os
import re
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from shadowgraph.errors import AuditError, InputError
from shadowgraph.progress import log
from shadowgraph.provenance.file_reads import digest_of_file
from shadowgraph.provenance.source import scratch_folder
from shadowgraph.storage.artifacts import digest
from shadowgraph.storage.locations import File, open_store

CONFIG, CARD, TRAINING_ARGUMENTS = "config.json", "README.md", "training_args.bin"
ADAPTER = "adapter_config.json"

_SMALL_FILES = ("*.json", "*.jinja", "*.txt", "*.model", "*.codes", CARD, TRAINING_ARGUMENTS)
_WEIGHTS = ("*.safetensors", "pytorch_model*.bin", "adapter_model.bin")
_HUB_NAME = re.compile(r"\w[\w-]*|\w[\w.-]*/\w[\w.-]*")


@dataclass(frozen=True)
class ModelFolder:
    """A handle that is cheap to send to a worker."""

    name: str
    """As the user gave it."""
    path: Path
    digest: str
    """Of the config and the weights."""
    commit: str | None = None
    """For a model from the hub."""
    trusts_code: bool = False
    """Whether the user has allowed the code that comes with it to run."""

    @property
    def is_adapter(self) -> bool:
        return _is_adapter(self.path)

    @property
    def weights(self) -> list[Path]:
        return [self.path / name for name in _weights_among(file.name for file in self.path.iterdir())]

    @property
    def day_saved(self) -> datetime:
        """By the oldest of its files, so it holds only until they are copied."""
        oldest = min(file.stat().st_mtime for file in self.path.iterdir() if file.is_file())
        return datetime.fromtimestamp(oldest).replace(hour=0, minute=0, second=0, microsecond=0)

    @property
    def last_cut(self) -> dict[str, Any]:
        """A tokeniser is saved with the truncation of its last use, which may or may not be the fine-tuning."""
        return dict(self.read_json("tokenizer.json").get("truncation") or {})

    def names_at_source(self) -> list[str] | None:
        """Only some files are fetched from S3 or the hub. Empty for a folder on disk, and None if the hub won't say."""
        if "://" in self.name:
            return list(open_store(self.name).keys())
        if self.path == Path(self.name).expanduser().absolute() or not self.commit:
            return []
        from huggingface_hub import list_repo_files

        try:
            return list(list_repo_files(self.name, revision=self.commit))
        except Exception:  # The hub's client raises its HTTP library's errors as well as its own.
            return None

    def read_json(self, name: str) -> dict[str, Any]:
        """Empty if there is no such file."""
        try:
            return dict(json.loads((self.path / name).read_bytes())) if (self.path / name).is_file() else {}
        except (ValueError, TypeError) as error:
            raise InputError(f"{name} in {self.name} is damaged: {error}") from None

    def on_this_node(self) -> "ModelFolder":
        if _digest_of_model(self.path, self.trusts_code) == self.digest:
            return self
        if self.commit or self.name.startswith("s3://"):
            fetched = find_folder(self.name, self.commit, adapters=True, trusts_code=self.trusts_code)
            if fetched.digest == self.digest:
                return fetched
        raise InputError(
            f"A trainer can't find {self.name} as it was when the run began. Give it as a name on the Hugging Face hub "
            f"or as an s3:// folder, or put the same files at {self.path} on every node."
        )


def find_folder(name: str, commit: str | None = None, adapters: bool = False, trusts_code: bool = False) -> ModelFolder:
    """A folder on disk wins over a model of that name on the hub."""
    path = Path(name).expanduser().absolute()
    small_files = [*_SMALL_FILES, *["*.py"] * trusts_code]
    if "://" in name:
        path = _copy_from_store(name, small_files)
    elif not path.exists():
        if not _HUB_NAME.fullmatch(name) or ("/" in name and path.parent.is_dir()):
            raise InputError(f"{name} does not exist. Check the path.")
        path = _download(name, commit, small_files)
        commit = path.name
    described = (path / CONFIG).is_file() or (adapters and _is_adapter(path))
    if not described or not _weights_among(file.name for file in path.iterdir()):
        advice = "Give the folder that save_pretrained or Trainer.save_model wrote."
        if _is_adapter(path):
            advice = "It holds an adapter. Save the result of merge_and_unload(), and give that folder."
        elif inner := sorted(path.glob(f"*/{CONFIG}"), key=lambda file: file.stat().st_mtime):
            advice = f"Did you mean {Path(name) / inner[-1].parent.name}?"
        raise InputError(f"{name} is not a Hugging Face model, which has a {CONFIG} and a file of weights. {advice}")
    return ModelFolder(name, path, _digest_of_model(path, trusts_code), commit, trusts_code)


def _is_adapter(path: Path) -> bool:
    return (path / ADAPTER).is_file()


def _weights_among(names: Iterable[str]) -> list[str]:
    """In the first of the formats that is there, as transformers chooses."""
    names = sorted(names)
    return next(filter(None, ([name for name in names if fnmatch(name, pattern)] for pattern in _WEIGHTS)), [])


def _digest_of_model(path: Path, with_code: bool) -> str:
    names = [ADAPTER if _is_adapter(path) else CONFIG, *_weights_among(file.name for file in path.glob("*"))]
    names += sorted(file.name for file in path.glob("*.py")) if with_code else []
    return digest(" ".join(digest_of_file(path / name) for name in names).encode())


def _copy_from_store(location: str, small_files: list[str]) -> Path:
    store, path = open_store(location), Path(tempfile.mkdtemp(dir=scratch_folder()))
    if not (keys := store.keys()):
        raise InputError(f"{location} does not exist, or is empty.")
    names = [key for key in keys if "/" not in key]
    small = [name for name in names if any(fnmatch(name, pattern) for pattern in small_files)]
    for name in small + _weights_among(names):
        (path / name).write_bytes(File(store, name).read())
    return path


def _download(name: str, commit: str | None, small_files: list[str]) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import errors, snapshot_download

    log.info("Looking for %s on the Hugging Face hub.", name)
    try:
        for weights in _WEIGHTS:
            wanted = [*small_files, weights]
            path = Path(snapshot_download(name, revision=commit, allow_patterns=wanted, ignore_patterns="*/*"))
            if any(path.glob(weights)):
                break
        return path
    except Exception as error:  # The hub's client raises its HTTP library's errors as well as its own.
        is_wrong = isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError)
        raise (InputError if is_wrong else AuditError)(
            f"{name} does not exist here, and the Hugging Face hub does not give it ({type(error).__name__}). Check "
            "the path or the name. For a private model, set HF_TOKEN. Without a connection, give a folder."
        ) from None
