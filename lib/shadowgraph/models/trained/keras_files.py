"""A .keras file: a zip of the model's config and its weights. The config shows whether loading it would run code."""

import importlib
import io
import json
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shadowgraph.errors import InputError
from shadowgraph.models.keras_networks.design import keras_library
from shadowgraph.models.trained.model import Loading

_CONFIG, _FIT = "config.json", "fit.json"
_HOLDING_CODE = ("__lambda__", "Lambda", "TorchModuleWrapper", "TFSMLayer", "FlaxLayer", "JaxLayer")
# Keras's other modules have functions that read, write and fetch files.
_MODELLING = (
    *("layers", "models", "ops", "activations", "initializers", "regularizers", "constraints"),
    *("losses", "metrics", "optimizers", "dtype_policies"),
)


def read(data: bytes, where: str, loading: Loading) -> tuple[Any, dict[str, int]]:
    """Also returns the epochs and the batch size, if `as_bytes` noted them."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        raise InputError(f"{where} is not in Keras 3's format. Save the model with model.save('model.keras').")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names, objects = archive.namelist(), list(_objects_in(json.loads(archive.read(_CONFIG))))
        noted = json.loads(archive.read(_FIT)) if _FIT in names else {}
    foreign = [each for each in objects if _is_foreign(each)]
    if dangers := sorted({*map(_name_of, foreign), *(name for name in names if name.endswith(".npz"))}):
        loading.need_trust(f"{where} can run code when it is loaded, through: {', '.join(dangers)}.")
    keras = keras_library()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.keras")).write_bytes(data)
        return keras.saving.load_model(path, _users_own(foreign), safe_mode=not loading.trust_pickle), noted


def as_bytes(model: Any) -> bytes:
    """With a note of how it was fitted, which Keras ignores and which spares the next audit its trial fits."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.keras"))
        if steps := getattr(getattr(model, "history", None), "params", {}).get("steps"):
            with zipfile.ZipFile(path, "a") as archive:
                archive.writestr(_FIT, json.dumps({"steps_each_epoch": steps}))
        return path.read_bytes()


def _objects_in(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict) and "class_name" in value:
        yield value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _objects_in(each)


def _name_of(saved: dict[str, Any]) -> str:
    return str(saved.get("config") if saved["class_name"] == "function" else saved["class_name"])


def _is_foreign(saved: dict[str, Any]) -> bool:
    package, *inner = str(saved.get("module") or "keras").split(".")
    config = saved.get("config")
    reads_a_file = isinstance(config, dict) and isinstance(config.get("vocabulary"), str)
    is_for_modelling = bool({*inner} & {*_MODELLING}) if inner else saved["class_name"] != "function"
    is_keras = (package == "keras" and is_for_modelling) or package == "builtins"  # As it calls its own functions.
    return saved["class_name"] in _HOLDING_CODE or reads_a_file or not is_keras


def _users_own(foreign: list[dict[str, Any]]) -> dict[str, Any]:
    """The classes and functions that are in modules of the user's, under the names that the config gives them."""
    found: dict[str, Any] = {}
    for saved in foreign:
        if (module := saved.get("module") or "keras").partition(".")[0] != "keras":
            name = _name_of(saved)
            own = getattr(importlib.import_module(module), name.rpartition(">")[2])
            found |= {name: own} if saved["class_name"] == "function" else {saved.get("registered_name") or name: own}
    return found
