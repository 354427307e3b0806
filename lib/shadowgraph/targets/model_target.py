"""A target that is a trained model, in a file or in memory, which is asked about every record here."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import PrivateAttr

from shadowgraph.data.features.expected import TreeShape
from shadowgraph.data.references.reference import Reference
from shadowgraph.data.subject import Subject
from shadowgraph.errors import InputError
from shadowgraph.models.trained.mlflow_registry import is_mlflow_uri
from shadowgraph.models.trained.model import Contents, Loading, TrainedModel, contents_of
from shadowgraph.provenance.source import LiveRecipe, find_recipe
from shadowgraph.settings import option
from shadowgraph.shadows.settings import AUTO, ShadowSettings
from shadowgraph.storage.store import Store
from shadowgraph.targets.file_target import IN_MEMORY, FileSettings, FileTarget
from shadowgraph.targets.language_target import LanguageTarget
from shadowgraph.targets.settings import LoadingSettings
from shadowgraph.targets.target import Forecast, Runner, Target, TargetAnswers, subject_of
from shadowgraph.tasks import TASKS
from shadowgraph.tasks.language import Language

# By whether the records are sparse.
_ZEROS = {
    False: "{name} was fitted on sparse rows, whose zeros XGBoost takes for missing values, and these records are "
    "dense. Give `shadowgraph.check` each side as a pair (scipy.sparse.csr_matrix(X), y).",
    True: "{name} was fitted on dense rows, and these records are sparse, so XGBoost would take their zeros for "
    "missing values. Give `shadowgraph.check` each side as a pair (X.toarray(), y).",
}


class ModelSettings(FileSettings, LoadingSettings):
    model: str = option(
        ..., "A trained model's file, folder or MLflow URI. Torch weights go under `weights`.", min_length=1
    )

    _loaded: tuple[TrainedModel, str] | None = PrivateAttr(None)
    _object: Any = PrivateAttr(None)
    _recipe: object = PrivateAttr(None)

    @classmethod
    def in_memory(cls, model: Any) -> Self:
        settings = cls(model=getattr(model, "__name__", type(model).__name__))
        settings._object = model
        return settings

    @property
    def input_files(self) -> list[str]:
        return [self.model] if self._object is None and not is_mlflow_uri(self.model) else []

    def note_recipe(self, shadows: ShadowSettings | None, live: LiveRecipe | None) -> None:
        if self._loaded is None and shadows and (live or shadows.recipe != AUTO):
            self._recipe = live.recipe if live else find_recipe(shadows.recipe).load(shadows.options)

    def trained_model(self) -> TrainedModel:
        return self._load()[0]

    @property
    def has_file(self) -> bool:
        return True

    def contents(self) -> Contents | None:
        return contents_of(self.trained_model())

    def open(self, shadows: ShadowSettings | None, store: Store, runner: Runner) -> Target:
        model, source = self._load(shadows)
        return _TARGETS.get(model.task, ModelTarget).of(self.model, model, source, store, runner)

    def forecast(self, store: Store, reference: Reference, last_scrape: Mapping[str, Any] | None) -> Forecast:
        """Loading it is the proof that it exists, as it may be a folder or a name on a hub."""
        return _TARGETS.get(self._load()[0].task, ModelTarget).forecast(self.model)

    def _load(self, shadows: ShadowSettings | None = None) -> tuple[TrainedModel, str]:
        from shadowgraph.models.trained.loading import from_location, from_object

        if self._loaded is None and self._object is not None:
            self._loaded = from_object(self._object, recipe=self._recipe), IN_MEMORY
        elif self._loaded is None:
            options = shadows.options if shadows else {}
            loading = Loading(self.trust_pickle, self.base, options, self.trust_remote_code, self._recipe)
            self._loaded = from_location(self.model, loading)
        return self._loaded


@dataclass(frozen=True, kw_only=True)
class OfTrees(Subject):
    """The answers of a model whose file shows its trees, which narrows the choice of a stock learner."""

    trees: TreeShape


@dataclass(frozen=True)
class ModelTarget(FileTarget):
    model: TrainedModel
    source: str

    @classmethod
    def of(cls, location: str, model: TrainedModel, source: str, store: Store, runner: Runner) -> Self:
        return cls(location, model, source)

    @staticmethod
    def forecast(location: str) -> Forecast:
        return Forecast([f"Target: read {location}. No requests."], 0.0)

    def predictor(self, reference: Reference) -> TrainedModel:
        return self.model

    def observe(self, reference: Reference) -> TargetAnswers:
        records = reference.load().examples
        name = self.location if is_mlflow_uri(self.location) else self.location.rstrip("/").rpartition("/")[2]
        try:
            given = self.model.predict(records)
        except InputError:
            raise
        except Exception as error:  # The user's model may raise anything.
            raise InputError(f"{name} fails on these records: {type(error).__name__}: {str(error)[:600]}") from error
        given = TASKS[reference.task].checked(given, f"The outputs of {name}")
        expected = self.model.expected
        if expected.misreads_zeros and expected.misreads_zeros(records.inputs):
            raise InputError(_ZEROS[records.inputs.is_sparse].format(name=name))
        subject = subject_of(given, reference, records, np.arange(len(records)))
        return TargetAnswers(
            name, self.source, OfTrees(**vars(subject), trees=expected.trees) if expected.trees else subject
        )


_TARGETS: dict[str | None, type[LanguageTarget]] = {Language.name: LanguageTarget}
"""For the tasks whose models are not simply asked here."""
