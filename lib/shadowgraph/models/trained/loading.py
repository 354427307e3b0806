"""The table of the files and objects that a trained model can be."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from shadowgraph.errors import AuditError, InputError, optional_library
from shadowgraph.models.hugging_face.folders import ADAPTER, CONFIG, ModelFolder, find_folder
from shadowgraph.models.keras_networks.design import is_keras
from shadowgraph.models.loss_functions import ANY_OTHER, LossRecipe, ModelWithLoss
from shadowgraph.models.trained import boosters, catboost_files, keras_files, mlflow_models, onnx_models
from shadowgraph.models.trained.fitted_estimators import FittedEstimator
from shadowgraph.models.trained.functions import PlainFunction
from shadowgraph.models.trained.keras_models import KerasModel
from shadowgraph.models.trained.mlflow_folders import is_mlflow_model
from shadowgraph.models.trained.model import Loading, TrainedModel
from shadowgraph.models.trained.recorded_runs import RecordedRun
from shadowgraph.models.trained.tree_checks import check_skops_texts, check_trees
from shadowgraph.storage.artifacts import digest
from shadowgraph.storage.locations import open_file

WEIGHTS_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors")

_CAUSAL_HEADS = ("ForCausalLM", "LMHeadModel")
_SAFE_LIBRARIES = ("sklearn", "xgboost", "lightgbm")
# Compiled code trusts its object's state. These hold trees, which `check_trees` covers, or else losses and distances.
_COMPILED_MODULES = ("._tree", "._kd_tree", "._ball_tree", "._dist_metrics", "_loss", "._sgd_fast")
_SAFE_TYPES = {
    *("numpy.dtype", "collections.OrderedDict", "collections.defaultdict"),
    # A pipeline names these to choose columns by their type.
    *(f"builtins.{name}" for name in ("int", "float", "bool", "str", "object")),
    *(f"numpy.{name}" for name in ("number", "integer", "floating")),
}


def from_object(model: Any, where: str = "The model", recipe: object = None) -> TrainedModel:
    if isinstance(recipe, LossRecipe):
        return ModelWithLoss(model, recipe)
    if booster := boosters.from_object(model):
        return booster
    if is_keras(model):
        return KerasModel(model)
    if hasattr(model, "get_params") and hasattr(model, "fit"):
        return FittedEstimator.of(catboost_files.as_estimator(model, where), where)
    if hasattr(model, "save_pretrained"):
        raise InputError(f"{where} is a Hugging Face model. Save it and its tokeniser to a folder, and give that.")
    if hasattr(model, "state_dict"):
        from shadowgraph.models.trained import torch_modules  # It imports torch, which is slow.

        return torch_modules.of_module(model, recipe)
    if callable(model):
        return PlainFunction(model)
    raise InputError(f"{where} is a {type(model).__name__}, and not an estimator, a booster or a function. {ANY_OTHER}")


def _from_pickle(data: bytes, where: str, loading: Loading) -> TrainedModel:
    loading.need_trust(
        f"{where} is a pickle, which can run any code when it is loaded.",
        "Otherwise ask for it as a skops or ONNX file.",
    )
    import joblib

    _import_from_working_directory()
    return from_object(joblib.load(io.BytesIO(data)), where, loading.recipe)


def _from_skops(data: bytes, where: str, loading: Loading) -> TrainedModel:
    skops = optional_library("skops.io", "A .skops file", "skops")
    named = skops.get_untrusted_types(data=data)
    if loading.trust_pickle:
        _import_from_working_directory()
    elif foreign := [name for name in named if not _is_a_model_class(name)]:
        loading.need_trust(f"{where} would run code that is not a model library's own: {', '.join(foreign)}.")
    check_skops_texts(data)
    model = skops.loads(data, trusted=named)
    if not loading.trust_pickle:
        check_trees(model)
    return from_object(model, where, loading.recipe)


def _from_catboost(data: bytes, where: str, loading: Loading) -> TrainedModel:
    return from_object(catboost_files.read(data, where), where, loading.recipe)


def _from_keras(data: bytes, where: str, loading: Loading) -> TrainedModel:
    if loading.trust_pickle:
        _import_from_working_directory()
    return KerasModel(*keras_files.read(data, where, loading))


def _from_whole_module(data: bytes, where: str, loading: Loading) -> TrainedModel:
    from shadowgraph.models.trained import torch_modules  # It imports torch, which is slow.

    _import_from_working_directory()
    return torch_modules.load(data, where, loading)


def _is_a_model_class(name: str) -> bool:
    """Classes only: a pipeline can be made to call any function that it names."""
    module, _, attribute = name.rpartition(".")
    if (library := module.partition(".")[0]) not in _SAFE_LIBRARIES or "__main__" in module:
        return name in _SAFE_TYPES
    found = getattr(optional_library(module, "This model", library), attribute, None)
    if not isinstance(found, type) or found.__module__.partition(".")[0] not in (*_SAFE_LIBRARIES, "_loss"):
        return False
    is_compiled = not str(getattr(sys.modules.get(found.__module__), "__file__", "")).endswith(".py")
    return not is_compiled or found.__module__.endswith(_COMPILED_MODULES)


def _import_from_working_directory() -> None:
    """As `python train.py` did, so that the model's own transformers are found."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


FILES: dict[tuple[str, ...], Callable[[bytes, str, Loading], TrainedModel]] = {
    (".skops",): _from_skops,
    (".joblib", ".pkl", ".pickle", ".sav", ".joblib.gz", ".pkl.gz"): _from_pickle,
    (".onnx",): onnx_models.load,
    (".json", ".ubj", ".txt", ".model", ".bst", ".xgb", ".lgb"): boosters.load,
    (".cbm", ".cb"): _from_catboost,
    (".keras",): _from_keras,
    (".pth", ".pt2"): _from_whole_module,  # As in an MLflow folder. `check` takes a lone .pth for weights.
}


def _from_hugging_face(location: str, loading: Loading) -> tuple[TrainedModel, str]:
    folder = find_folder(location, adapters=True, trusts_code=loading.trust_remote_code)
    # They import torch, which is slow.
    from shadowgraph.models.trained.language_models import LanguageModel
    from shadowgraph.models.trained.transformer_models import TransformerModel

    if _is_a_language_model(folder):
        return LanguageModel.load(folder, loading), f"sha256:{folder.digest}"
    if folder.is_adapter or folder.trusts_code:  # A classifier may have neither.
        folder = find_folder(location)
    return TransformerModel.load(folder, loading), f"sha256:{folder.digest}"


def _is_a_language_model(folder: ModelFolder) -> bool:
    if folder.is_adapter:
        return folder.read_json(ADAPTER).get("task_type") in ("CAUSAL_LM", None)
    return any(str(each).endswith(_CAUSAL_HEADS) for each in folder.read_json(CONFIG).get("architectures") or ())


def from_location(location: str, loading: Loading) -> tuple[TrainedModel, str]:
    """Also returns what pins the model down: the SHA-256 of its file, or of all of them if it has several."""
    if run := RecordedRun.at(location):
        return run.load(loading, _from_hugging_face)
    is_a_remote_file = "://" in location and _loader_of(location)  # A bucket's policy may forbid looking below it.
    if not is_a_remote_file and is_mlflow_model(location):
        with _blamed_on(location):
            return mlflow_models.load(location, loading, _from_file)
    file = open_file(location)
    is_missing = not (_loader_of(location) or (file.key and file.store.exists(file.key)))
    if Path(location).expanduser().is_dir() or is_missing:
        return _from_hugging_face(location, loading)
    return _from_file(location, loading)


def _loader_of(location: str) -> Callable[[bytes, str, Loading], TrainedModel] | None:
    return next((load for suffixes, load in FILES.items() if location.lower().endswith(suffixes)), None)


def _from_file(location: str, loading: Loading) -> tuple[TrainedModel, str]:
    if (load := _loader_of(location)) is None:
        known = ", ".join(dict.fromkeys(suffix for suffixes in (*FILES, WEIGHTS_SUFFIXES) for suffix in suffixes))
        raise InputError(f"{location} is not a known kind of model. Its name must end in one of: {known}.")
    data = open_file(location).read()
    with _blamed_on(location):
        model = load(data, location, loading)
    beside = model.digests_beside if isinstance(model, onnx_models.OnnxModel) else []
    return model, f"sha256:{digest(data + ''.join(beside).encode())}"


@contextmanager
def _blamed_on(location: str) -> Iterator[None]:
    try:
        yield
    except AuditError:
        raise
    except Exception as error:  # Each library has errors of its own, and a pickle may raise anything.
        advice = (
            "Check that the file is whole, and that the libraries that made it are installed, at the same versions."
        )
        if "__main__" in str(error):
            advice = (
                "It uses code from the script that made it. Move that into a module, or call shadowgraph.check there."
            )
        raise InputError(f"{location} can't be loaded: {type(error).__name__}: {str(error)[:400]}\n{advice}") from None
