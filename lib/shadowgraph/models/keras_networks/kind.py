"""A Keras model's clones as a kind of model. They train as estimators do, but cost what networks cost."""

from typing import Any, ClassVar

from shadowgraph.data.examples import Examples
from shadowgraph.data.references.reference import Reference
from shadowgraph.models import estimator_settings
from shadowgraph.models.estimators import EstimatorKind, EstimatorTrainer, estimator_inputs
from shadowgraph.models.protocols import Identity, Inherited
from shadowgraph.models.remedies import Tunable
from shadowgraph.models.settings import TrainingSettings

_SETTINGS = ("epochs", "batch_size", "learning_rate", "weight_decay")


class KerasKind(EstimatorKind):
    title: ClassVar[str] = "the clone of a Keras model"
    can_use_gpu: ClassVar[bool] = True

    @staticmethod
    def accepts(recipe: Any) -> bool:
        return type(recipe).__module__ == f"{__package__}.estimators"  # By name, as that imports scikit-learn.

    def __init__(self, recipe: Any, settings: TrainingSettings) -> None:
        recipe = estimator_settings.changed(recipe, {"epochs": settings.epochs}) if settings.epochs else recipe
        super().__init__(recipe, settings.model_copy(update={"epochs": None}))

    def key_fields(self) -> dict[str, Any]:
        return {"epochs": self._estimator.epochs}

    def tunable(self) -> Tunable:
        return Tunable("network", {name: getattr(self._estimator, name) for name in _SETTINGS})

    def inherited(self) -> Inherited | None:
        return Inherited("the model's frozen or preset weights") if self._estimator.design.keeps_weights else None

    def libraries(self) -> set[str]:
        from shadowgraph.models.keras_networks.design import keras_library

        return {keras_library().__name__}

    def trainer(
        self, reference: Reference, examples: Examples, threads: int, identity: Identity | None
    ) -> EstimatorTrainer:
        inputs = estimator_inputs(examples.inputs, self._estimator.feed.shape)
        trainer = EstimatorTrainer(self._estimator, inputs, examples, threads, reference.column_names)
        trainer.description = "Keras"
        return trainer
