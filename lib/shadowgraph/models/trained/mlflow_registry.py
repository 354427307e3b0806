"""Reaches the user's MLflow: its registry, and its runs. A model's folder needs none of this."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from shadowgraph.errors import AuditError, InputError, in_brief, optional_library

_MODELS, _RUNS = "models:/", "runs:/"
_DEFAULT_STORES = ("mlflow.db", "mlruns")  # In the working folder. MLflow would make an empty one to look in.
_USERS_MISTAKES = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE", "NOT_FOUND", "BAD_REQUEST")


def is_mlflow_uri(location: str) -> bool:
    return location.startswith((_MODELS, _RUNS))


@contextmanager
def reaching_mlflow(purpose: str) -> Iterator[ModuleType]:
    """Gives the library, and turns its failures into ours. `purpose` ends the sentence "MLflow failed to ..."."""
    mlflow = mlflow_library()
    if not (mlflow.is_tracking_uri_set() or any(Path(each).exists() for each in _DEFAULT_STORES)):
        raise InputError(f"To {purpose}, set MLFLOW_TRACKING_URI to your MLflow server or database.")
    try:
        yield mlflow
    except AuditError:
        raise
    except Exception as error:  # Each of its stores has errors of its own.
        kind = InputError if getattr(error, "error_code", None) in _USERS_MISTAKES else AuditError
        raise kind(f"MLflow failed to {purpose}. {in_brief(error)[:600]}") from None


def mlflow_library() -> ModuleType:
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")  # An audit contacts only what its user names.
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")  # It draws one even in a log.
    return optional_library("mlflow", "This MLflow model", "mlflow")


def download(uri: str, folder: str) -> tuple[Path, str | None]:
    """The model's folder, and its run if the address or the registry names one."""
    with reaching_mlflow(f"fetch {uri}") as mlflow:
        pinned, run_id = _pinned(mlflow, uri)
        return Path(mlflow.artifacts.download_artifacts(pinned, dst_path=folder)), run_id


def _pinned(mlflow: ModuleType, uri: str) -> tuple[str, str | None]:
    """An alias is looked up once, as it may move to another version meanwhile."""
    if uri.startswith(_RUNS):
        return uri, uri.removeprefix(_RUNS).partition("/")[0]
    name, slash, version = uri.removeprefix(_MODELS).rstrip("/").partition("/")
    if "@" in name and not slash:
        found = mlflow.MlflowClient().get_model_version_by_alias(*name.rsplit("@", 1))
    elif version.isdigit():
        found = mlflow.MlflowClient().get_model_version(name, version)
    else:  # A stage, the latest version, or a logged model's id.
        return uri, None
    return f"{_MODELS}{found.name}/{found.version}", found.run_id or None
