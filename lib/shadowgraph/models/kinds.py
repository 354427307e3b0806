"""The kinds of model. This is the only place that asks which kind a recipe is."""

from shadowgraph.errors import InputError
from shadowgraph.models.estimators import EstimatorKind
from shadowgraph.models.networks import NetworkKind
from shadowgraph.models.protocols import ModelKind
from shadowgraph.models.settings import TrainingSettings

KINDS: list[type[ModelKind]] = [NetworkKind, EstimatorKind]


def kind_of(recipe: object, settings: TrainingSettings) -> ModelKind:
    for kind in KINDS:
        if kind.accepts(recipe):
            return kind(recipe, settings)
    titles = ", ".join(kind.title for kind in KINDS)
    raise InputError(f"Recipe {settings.recipe} must be {titles}, or a function that returns one.")
