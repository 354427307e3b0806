"""The kinds of model that a recipe can be. This is the only place that asks which kind one is."""

import pkgutil
from collections.abc import Iterator

from shadowgraph.errors import InputError
from shadowgraph.models.protocols import ModelKind
from shadowgraph.models.settings import TrainingSettings

# By name, so that a kind's libraries are imported only if no earlier kind takes the recipe.
_KINDS = (
    "keras_networks.kind:KerasKind",
    "estimators:EstimatorKind",
    "loss_functions:LossKind",
    "networks.kind:NetworkKind",
    "hugging_face.fine_tuning:FineTuningKind",
    "language.tuning:LanguageTuningKind",
)


def kinds() -> Iterator[type[ModelKind]]:
    return (pkgutil.resolve_name(f"shadowgraph.models.{name}") for name in _KINDS)


def kind_of(recipe: object, settings: TrainingSettings) -> ModelKind:
    for kind in kinds():
        if kind.accepts(recipe):
            return kind(recipe, settings)
    titles = ", ".join(kind.title for kind in kinds())
    raise InputError(f"Recipe {settings.recipe} must be {titles}, or a function that returns one.")
