"""An MLflow model's folder, as its MLmodel file describes it. Reading that runs no code, and needs no MLflow."""

import json
import uuid
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse
import yaml

from shadowgraph.errors import InputError
from shadowgraph.models.trained.mlflow_registry import download, is_mlflow_uri
from shadowgraph.storage.locations import File, open_store
from shadowgraph.storage.scratch import temporary_folder

MANIFEST, ANY_PYTHON = "MLmodel", "python_function"

# The files that may hold each flavour's model, from its entry in the manifest. The first that exists is the one.
_FLAVOURS: dict[str, Callable[[dict[str, Any]], list[str]]] = {
    "sklearn": lambda entry: [entry["pickled_model"]],
    "lightgbm": lambda entry: [entry["data"]],
    "xgboost": lambda entry: [entry["data"]],
    "catboost": lambda entry: [entry["data"]],
    "onnx": lambda entry: [entry["data"]],
    "keras": lambda entry: [f"{entry['data']}/model.keras"],
    "tensorflow": lambda entry: [f"{entry.get('data')}/model.keras"],
    "pytorch": lambda entry: [f"{entry['model_data']}/model.{each}" for each in ("pth", "pt2")],
}
# What a new model keeps of its folder and manifest. The rest is the old model's history, or may hold its records.
_KEPT_FILES = (
    *("conda.yaml", "python_env.yaml", "requirements.txt", "constraints.txt"),
    *("keras_module.txt", "save_format.txt", "pickle_module_info.txt"),
)
_KEPT_KEYS = ("flavors", "signature", "mlflow_version", "metadata")


def is_mlflow_model(location: str) -> bool:
    return is_mlflow_uri(location) or (_may_be_a_folder(location) and open_store(location).exists(MANIFEST))


def _may_be_a_folder(location: str) -> bool:
    return "://" in location or Path(location).expanduser().is_dir()


@dataclass(frozen=True, eq=False)
class MlflowFolder:
    location: str
    path: Path
    """On this machine."""
    manifest: dict[str, Any]
    run_id: str | None

    @classmethod
    def at(cls, location: str) -> Self:
        """A copy of one that is kept elsewhere lasts as long as this object, since the model's code may be in it."""
        with ExitStack() as stack:
            path, run_id = Path(location).expanduser().resolve(), None
            if is_mlflow_uri(location):
                path, run_id = download(location, stack.enter_context(temporary_folder()))
            elif "://" in location:
                path, remote = Path(stack.enter_context(temporary_folder())), open_store(location)
                for key in remote.keys():
                    _within(path, key, location)
                    open_store(str(path)).put(key, File(remote, key).read())
            manifest = _read_manifest(path, location)
            folder = cls(location, path.resolve(), manifest, run_id or manifest.get("run_id"))
            weakref.finalize(folder, stack.pop_all().close)
        return folder

    @property
    def flavour(self) -> str:
        flavours = self.manifest["flavors"]
        if found := next((name for name in (*_FLAVOURS, ANY_PYTHON) if name in flavours), None):
            return found
        raise InputError(
            f"{self.location} has only the flavours {', '.join(flavours)}. It needs one of: {', '.join(_FLAVOURS)}."
        )

    @property
    def model_file(self) -> Path:
        names = _FLAVOURS[self.flavour](self._entry)
        for path in (_within(self.path, name, self.location) for name in names):
            if path.is_file():
                return path
        raise InputError(f"{self.location} lacks {names[0]}, where an MLflow {self.flavour} model is read from.")

    @property
    def code(self) -> Path | None:
        """The modules that were logged with the model."""
        return _within(self.path, name, self.location) if (name := self._entry.get("code")) else None

    @property
    def columns(self) -> dict[str, str]:
        """Each input column's type, in their order. Empty unless the signature names columns."""
        inputs = json.loads((self.manifest.get("signature") or {}).get("inputs") or "[]")
        is_a_table = all(each["type"] != "tensor" and "name" in each for each in inputs)
        return {each["name"]: each["type"] for each in inputs} if is_a_table else {}

    @property
    def example_files(self) -> list[Path]:
        """The input example's, and its copy in the form that a server takes. Empty if the first is missing."""
        noted = self.manifest.get("saved_input_example_info") or {}
        names = filter(None, map(noted.get, ("artifact_path", "serving_input_path")))
        return [_within(self.path, name, self.location) for name in names] if self.input_examples() else []

    def input_examples(self) -> dict[str, Any]:
        """The records that were logged to show what the model takes, by their file's name."""
        name = (self.manifest.get("saved_input_example_info") or {}).get("artifact_path")
        if not (name and (path := _within(self.path, name, self.location)).is_file()):
            return {}
        saved = json.loads(path.read_bytes())
        if not isinstance(saved, dict):
            return {name: np.array(saved) if all(isinstance(each, list) for each in saved) else saved}
        if "indptr" in saved:
            matrix = (
                scipy.sparse.csc_array
                if "csc" in str(self.manifest["saved_input_example_info"])
                else scipy.sparse.csr_array
            )
            return {name: matrix((saved["data"], saved["indices"], saved["indptr"]), saved["shape"]).tocsr()}
        return {name: pd.DataFrame(saved["data"], columns=saved.get("columns")) if "data" in saved else saved}

    def with_model(self, data: bytes, changes: dict[str, Any]) -> dict[str, bytes]:
        """The files of a folder like this for another model. `changes` go in its flavour's entry."""
        code = [each for each in self.code.rglob("*") if "__pycache__" not in each.parts] if self.code else []
        beside = [folder / name for folder in (self.path, self.model_file.parent) for name in _KEPT_FILES]
        files = {each: each.read_bytes() for each in (*code, *beside) if each.is_file() and not each.is_symlink()}
        entry = {name: value for name, value in self._entry.items() if name != "extra_files"} | changes
        manifest = {name: self.manifest[name] for name in _KEPT_KEYS if name in self.manifest} | {
            "flavors": self.manifest["flavors"] | {self.flavour: entry},
            "model_uuid": uuid.uuid4().hex,
            "utc_time_created": str(datetime.now(UTC).replace(tzinfo=None)),
        }
        files |= {self.model_file: data, self.path / MANIFEST: yaml.safe_dump(manifest).encode()}
        return {path.relative_to(self.path).as_posix(): content for path, content in files.items()}

    @property
    def _entry(self) -> dict[str, Any]:
        return dict(self.manifest["flavors"][self.flavour])


def _read_manifest(folder: Path, where: str) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{where} is not an MLflow model: it has no {MANIFEST} file.")
    manifest = yaml.safe_load((folder / MANIFEST).read_bytes())
    if not (isinstance(manifest, dict) and isinstance(manifest.get("flavors"), dict)):
        raise InputError(f"The {MANIFEST} file of {where} lists no flavours.")
    return manifest


def _within(folder: Path, name: str, where: str) -> Path:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise InputError(f"{where} names '{name}', which is outside its own folder.")
    return folder / name
