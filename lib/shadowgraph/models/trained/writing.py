"""Writes a newly fitted model in the format that the audited one came in."""

import copy
import gzip
import io
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from shadowgraph.models.keras_networks.design import is_keras
from shadowgraph.models.keras_networks.estimators import KerasNetwork
from shadowgraph.models.trained import catboost_files, keras_files
from shadowgraph.models.trained.boosters import Booster
from shadowgraph.models.trained.mlflow_folders import ANY_PYTHON, MlflowFolder
from shadowgraph.models.trained.mlflow_models import MlflowModel, native_of
from shadowgraph.models.trained.model import TrainedModel
from shadowgraph.models.trained.parts import visit_parts
from shadowgraph.models.trained.wrappers import Wrapper

NAME = "model"


@dataclass(frozen=True)
class WrittenModel:
    name: str
    """Of its file or folder."""
    files: dict[str, bytes]
    """By their paths, each of which begins with the name."""
    is_like_the_original: bool = True


def write_like(location: str | None, target: TrainedModel | None, fitted: Any) -> WrittenModel:
    """`fitted` is an estimator, a booster or a network's weights. `location` is the target's, unless that is in memory.

    A format that can't hold the new model, as ONNX can't an estimator, gives way to the usual one for its kind.
    """
    model = as_its_library_has_it(fitted)
    folder = target.folder if isinstance(target, MlflowModel) and target.folder.flavour != ANY_PYTHON else None
    if folder and _is_weights(model) and (data := _in_a_module(native_of(target), model)):
        return _in_a_folder(folder, data, {})
    wanted = (folder.model_file.name if folder else location or "").lower()
    suited = [(suffix, write) for suffixes, (suits, write) in _FORMATS.items() if suits(model) for suffix in suffixes]
    same = next(((suffix, write) for suffix, write in suited if wanted.endswith(suffix)), None)
    # An estimator in memory stays one, and a booster stays a booster.
    suffix, write = same or (suited[0] if isinstance(target, Booster) else _usual(suited))
    data, same = write(model, suffix), None if folder and _is_weights(model) else same
    if folder and same:
        changes = {"skops_trusted_types": _skops_types(data)} if suffix == ".skops" else {}
        return _in_a_folder(folder, data, changes)
    return WrittenModel(NAME + suffix, {NAME + suffix: data}, is_like_the_original=bool(same or not location))


def _in_a_folder(like: MlflowFolder, data: bytes, changes: dict[str, Any]) -> WrittenModel:
    return WrittenModel(NAME, {f"{NAME}/{path}": each for path, each in like.with_model(data, changes).items()})


def _in_a_module(target: Any, weights: Any) -> bytes | None:
    """None unless the target is a whole module, and of the network that the weights are for."""
    with suppress(RuntimeError):
        return target.saved_with(weights) if hasattr(target, "saved_with") else None
    return None


def as_its_library_has_it(fitted: Any) -> Any:
    """Without the wrappers that its recipe needed, so that it loads where shadowgraph is not installed."""
    if isinstance(fitted, Wrapper | KerasNetwork):
        return fitted.unwrapped()
    inner: dict[int, Any] = {}

    def note(part: Any) -> None:
        if isinstance(part, Wrapper):
            inner[id(part)] = part.unwrapped()

    if hasattr(fitted, "get_params"):
        visit_parts(fitted, note, skips_code=True)
    return copy.deepcopy(fitted, inner) if inner else fitted


Write = Callable[[Any, str], bytes]


def _usual(suited: list[tuple[str, Write]]) -> tuple[str, Write]:
    return next((each for each in suited if each[0] == ".joblib"), suited[0])


def _is_of(library: str) -> Callable[[Any], bool]:
    return lambda model: type(model).__module__.partition(".")[0] == library


def _is_weights(model: Any) -> bool:
    return isinstance(model, dict)


def _can_be_pickled(model: Any) -> bool:
    return not (_is_weights(model) or is_keras(model))


def _in_memory(save: Callable[[Any, io.BytesIO], object], model: Any) -> bytes:
    save(model, buffer := io.BytesIO())
    return buffer.getvalue()


def _pickle(model: Any, suffix: str) -> bytes:
    """joblib reads a plain pickle too. This one also holds code that has no module, such as a notebook's."""
    data = cloudpickle.dumps(model)
    return gzip.compress(data) if suffix.endswith(".gz") else data


def _skops(model: Any, suffix: str) -> bytes:
    import skops.io

    return bytes(skops.io.dumps(model))


def _skops_types(data: bytes) -> list[str]:
    import skops.io

    return list(skops.io.get_untrusted_types(data=data))


def _lightgbm(model: Any, suffix: str) -> bytes:
    booster: Any = getattr(model, "booster_", model)
    return str(booster.model_to_string()).encode()


def _xgboost(model: Any, suffix: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(path := Path(folder, "model.json" if suffix == ".json" else "model.ubj"))
        return path.read_bytes()


def _weights(weights: Any, suffix: str) -> bytes:
    import safetensors.torch
    import torch

    own = {name: each.detach().cpu().contiguous().clone() for name, each in weights.items()}
    return safetensors.torch.save(own) if suffix == ".safetensors" else _in_memory(torch.save, own)


# Which models each format can hold, and how it is written. A library's own format comes before a general one.
_FORMATS: dict[tuple[str, ...], tuple[Callable[[Any], bool], Write]] = {
    (".txt", ".lgb", ".model", ".bst"): (
        _is_of("lightgbm"),
        _lightgbm,
    ),
    (".ubj", ".json", ".xgb", ".model", ".bst"): (_is_of("xgboost"), _xgboost),
    (".cbm", ".cb"): (_is_of("catboost"), lambda model, suffix: catboost_files.as_bytes(model)),
    (".keras",): (is_keras, lambda model, suffix: keras_files.as_bytes(model)),
    (".onnx",): (_is_of("onnx"), lambda model, suffix: model.SerializeToString()),
    (".joblib", ".pkl", ".pickle", ".sav", ".joblib.gz", ".pkl.gz"): (_can_be_pickled, _pickle),
    (".skops",): (_can_be_pickled, _skops),
    (".safetensors", ".pt", ".pth", ".ckpt"): (_is_weights, _weights),
}
