"""An MLflow model. Its native flavour is read as a lone file of that kind is, and its signature adds the columns."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from shadowgraph.data.examples import Examples
from shadowgraph.data.features.expected import Expected
from shadowgraph.errors import InputError
from shadowgraph.models.trained.folder_files import other_files
from shadowgraph.models.trained.functions import PlainFunction
from shadowgraph.models.trained.mlflow_folders import ANY_PYTHON, MlflowFolder
from shadowgraph.models.trained.mlflow_registry import mlflow_library
from shadowgraph.models.trained.model import Contents, Loading, TrainedModel, contents_of
from shadowgraph.models.trained.onnx_files import external_files
from shadowgraph.models.trained.onnx_models import OnnxModel
from shadowgraph.provenance.source import LiveRecipe
from shadowgraph.records import Predictions
from shadowgraph.storage.artifacts import digest

ReadFile = Callable[[str, Loading], tuple[TrainedModel, str]]
"""From a file's path to its model and its digest."""


@dataclass(frozen=True)
class MlflowModel:
    native: TrainedModel
    folder: MlflowFolder

    @property
    def task(self) -> str | None:
        return self.native.task

    @property
    def expected(self) -> Expected:
        """A model that was fitted on an array has no names of its own."""
        own, columns = self.native.expected, self.folder.columns
        if own.texts or own.images or not columns:
            return own
        if not own.columns and own.feature_count in (None, len(columns)):
            names = {str(place): name for place, name in enumerate(columns)}
            own = replace(
                own,
                columns=list(columns),
                feature_count=None,
                categories={names.get(name, name): values for name, values in own.categories.items()},
                text_columns=[names.get(name, name) for name in own.text_columns],
            )
        texts = [name for name, kind in columns.items() if kind == "string" and name not in own.categories]
        return replace(own, text_columns=list(dict.fromkeys([*own.text_columns, *texts])))

    def predict(self, examples: Examples) -> Predictions:
        return self.native.predict(examples)

    def own_recipe(self) -> LiveRecipe | None:
        return self.native.own_recipe()

    def contents(self) -> Contents | None:
        """Its input example is most often the first few training records."""
        if (contents := contents_of(self.native)) is None:
            return None
        examples, columns = self.folder.input_examples(), self.expected.columns or []
        in_order = {
            name: each[columns] if columns and {*columns} <= {*getattr(each, "columns", ())} else each
            for name, each in examples.items()
        }
        return replace(contents, beside=in_order, other_files=self._other_files())

    def _other_files(self) -> dict[str, Path | None]:
        folder, native = self.folder, self.native
        beside = external_files(native.proto, folder.location) if isinstance(native, OnnxModel) else []
        read = [folder.model_file, *(folder.model_file.parent / name for name in beside), *folder.example_files]
        return other_files(folder.path, read, metadata=["uv.lock", "poetry.lock"])


def native_of(model: TrainedModel | None) -> TrainedModel | None:
    return model.native if isinstance(model, MlflowModel) else model


def load(location: str, loading: Loading, read_file: ReadFile) -> tuple[MlflowModel, str]:
    folder = MlflowFolder.at(location)
    native: TrainedModel
    if folder.flavour == ANY_PYTHON:
        loading.need_trust(f"{location} has no native flavour, and so runs code of its own when it is loaded.")
        native = PlainFunction(mlflow_library().pyfunc.load_model(str(folder.path)).predict)
        digests = [digest(each.read_bytes()) for each in sorted(folder.path.rglob("*")) if each.is_file()]
        source = f"sha256:{digest(''.join(digests).encode())}"
    else:
        if loading.trust_pickle and folder.code and str(folder.code) not in sys.path:
            sys.path.insert(0, str(folder.code))
        try:
            native, source = read_file(str(folder.model_file), loading)
        except InputError as error:  # The path of a temporary copy would mean nothing to the user.
            raise InputError(str(error).replace(str(folder.path), location.rstrip("/"))) from None
    model = MlflowModel(native, folder)
    _ = folder.columns, folder.input_examples()  # A damaged one is refused now, with the other faults of loading.
    return model, source
