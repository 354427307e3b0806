"""A Keras 3 model. Its shadows are built from its config, and compiled as it was."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone

from shadowgraph.data.examples import Examples
from shadowgraph.data.features.expected import Expected
from shadowgraph.data.labels.classes import numbered
from shadowgraph.errors import InputError, did_you_mean, in_brief
from shadowgraph.models import pixel_scales
from shadowgraph.models.estimators import estimator_inputs
from shadowgraph.models.keras_networks import ends
from shadowgraph.models.keras_networks.design import Design, keras_library, layers_of
from shadowgraph.models.keras_networks.ends import Feed
from shadowgraph.models.keras_networks.estimators import KerasClassifier, KerasNetwork, KerasRegressor
from shadowgraph.models.keras_networks.schedules import Schedule, nearest_schedule, possible_schedules, unsettledness
from shadowgraph.models.trained.clones import identity_of
from shadowgraph.models.trained.functions import as_predictions
from shadowgraph.models.trained.model import Contents, Fitting
from shadowgraph.progress import log
from shadowgraph.provenance.source import LiveRecipe
from shadowgraph.records import Floats, Predictions
from shadowgraph.storage import artifacts
from shadowgraph.tasks import task_of_labels
from shadowgraph.tasks.classifiers import summing_to_one

_OPTIONS = ("batch_size", "learning_rate")
_TRIAL_SEED = 20_011  # Any that a training script is unlikely to have used.


@dataclass(frozen=True)
class KerasModel:
    model: Any
    noted: dict[str, int] = field(default_factory=dict)
    """What its file says of its fit."""

    def __post_init__(self) -> None:
        if not self.model.built:
            raise InputError("This Keras model has no weights yet. Give the trained model.")
        ends.output_width(self.model)

    @property
    def task(self) -> str | None:
        """A sigmoid that was fitted by its squared error may give a share or a quantity."""
        if ends.has_a_classifying_loss(self.model):
            return "classification"
        is_a_number = ends.output_width(self.model) in (1, None) and ends.output_kind(self.model) != "probabilities"
        return "regression" if ends.loss_name(self.model) and is_a_number else None

    @property
    def expected(self) -> Expected:
        shapes, width = ends.input_shapes(self.model), ends.output_width(self.model)
        may_be_labels = width != 1 and "binary" in ends.loss_name(self.model)
        has_classes = width and ends.has_a_classifying_loss(self.model) and not may_be_labels
        classes = numbered(max(width or 0, 2)) if has_classes else None
        if len(shapes) > 1:
            return Expected(columns=list(shapes), classes=classes)
        sizes = [size for shape in shapes.values() for size in shape if size != 1] or [*shapes.values(), (None,)][0]
        return Expected(feature_count=sizes[0] if len(sizes) == 1 else None, classes=classes)

    def predict(self, examples: Examples) -> Predictions:
        return self._predict(self.model, examples, self._feed(examples))

    def contents(self) -> Contents:
        layers = list(layers_of(self.model))
        optimiser = getattr(getattr(self.model, "optimizer", None), "variables", [])
        as_array = keras_library().ops.convert_to_numpy
        held: dict[str, Any] = {each.path: as_array(each) for each in (*self.model.weights, *optimiser)}
        held |= {f"{each.name}/vocabulary": each.get_vocabulary() for each in layers if hasattr(each, "get_vocabulary")}
        return Contents(held, is_network=True)

    def own_recipe(self) -> None:
        """It takes the records to tell: see `recipe_from`."""

    def recipe_from(self, fitting: Fitting) -> LiveRecipe | None:
        learns_words = any(hasattr(each, "get_vocabulary") for each in layers_of(self.model))
        if not (ends.loss_name(self.model) and self.model.trainable_weights) or learns_words:
            log.info("The Keras model can't be cloned: it is not compiled, is frozen whole, or has a vocabulary.")
            return None
        for name in fitting.options.keys() - _OPTIONS:
            raise InputError(f"A Keras model's shadows have no option '{name}'. {did_you_mean(name, _OPTIONS)}")
        for name, value in fitting.options.items():
            if isinstance(value, str | bool) or value <= 0 or (name == "batch_size" and not isinstance(value, int)):
                raise InputError(f"The option {name} must be a number above 0, and whole if it is a size.")
        try:
            network = self._network(fitting)
            network.design.build(0, {})
        except Exception as error:  # The user's own layers may raise anything.
            raise InputError(
                f"The Keras model can't be built again from its config. Give its own layers a `get_config`, or give a "
                f"recipe for the shadows. {in_brief(error)[:300]}"
            ) from None
        schedule = self._schedule(network, fitting)
        log.info("The shadows train for %d epochs in batches of %d.", schedule.epochs, schedule.batch_size)
        network.set_params(epochs=schedule.epochs, batch_size=schedule.batch_size)
        return LiveRecipe(network, identity=_identity(network))

    def _feed(self, examples: Examples) -> Feed:
        shape = examples.inputs.usual_shape()
        if not examples.inputs.has_pixels:
            return Feed(tuple(examples.inputs.as_array(shape).shape[1:]))
        shape = ends.image_shape(self.model, shape)
        scales_itself = any(type(each).__name__ == "Rescaling" for each in layers_of(self.model))
        usual = pixel_scales.AS_THEY_ARE if scales_itself else pixel_scales.TO_ONE

        def predict(few: Examples, scale: str) -> Predictions:
            return self._predict(self.model, few, Feed(shape, scale))

        return Feed(shape, pixel_scales.best_scale(examples, predict, shape[-1], usual))

    @staticmethod
    def _predict(model: Any, examples: Examples, feed: Feed) -> Predictions:
        outputs_NC: Floats = feed.ask(model, estimator_inputs(examples.inputs, feed.shape))
        kind = ends.output_kind(model)
        is_one_of_several = examples.labels.ndim == 1 and outputs_NC.shape[1] > 1
        if kind == "probabilities" and is_one_of_several and not ends.sum_to_one(outputs_NC):
            outputs_NC = summing_to_one(outputs_NC)
        return as_predictions(examples, outputs_NC, kind=kind)

    @property
    def _history(self) -> dict[str, list[float]]:
        """Of its only call of `fit`, if it is still in the process that made it."""
        history: Any = getattr(self.model, "history", None)
        is_whole = history and len(history.epoch) * (history.params.get("steps") or 0) == self._steps
        return dict(history.history) if is_whole else {}

    @property
    def _steps(self) -> int:
        return int(keras_library().ops.convert_to_numpy(self.model.optimizer.iterations))

    def _network(self, fitting: Fitting) -> KerasNetwork:
        design, examples = Design.of(self.model), fitting.examples
        # A callback leaves the optimiser with its last rate, and only the history has the earlier ones.
        rates, compiled = self._history.get("learning_rate", []), design.optimiser.get("learning_rate")
        first = rates[0] if rates else compiled if isinstance(compiled, float) else None
        given = fitting.options.get("learning_rate", first)
        return (KerasClassifier if examples.class_names else KerasRegressor)(
            design,
            self._feed(examples),
            learning_rate=None if given is None else float(given),
            weight_decay=design.optimiser.get("weight_decay"),
            rates=tuple(rate / rates[0] for rate in rates) if len(set(rates)) > 1 and rates[0] else (),
        )

    def _schedule(self, network: KerasNetwork, fitting: Fitting) -> Schedule:
        members, size = fitting.members, fitting.options.get("batch_size")
        if fitting.epochs and size:
            return Schedule(int(size), fitting.epochs)
        if members is None:
            raise InputError("Say how the Keras model was fitted, with shadows.epochs and shadows.options.batch_size.")
        history = getattr(self.model, "history", None)
        each_epoch = history.params.get("steps") if history else self.noted.get("steps_each_epoch")
        possible = possible_schedules(
            self._steps, len(members), fitting.epochs, int(size) if size else None, each_epoch
        )
        best_epoch = int(np.argmin(losses)) + 1 if (losses := self._history.get("val_loss")) else None
        may_have_stopped = not fitting.epochs and (best_epoch or fitting.validation)
        if len(possible) == 1 and not (may_have_stopped or possible[0].holds_out):
            return possible[0]
        trials = _Trials(self.model, network, members, None if best_epoch else fitting.validation)
        given = [self.model.get_weights(), possible, best_epoch, _identity(network) or np.random.default_rng().random()]
        key = artifacts.Key("models", {"keras_schedule": joblib.hash(given), **fitting.key_fields})
        if not (found := artifacts.find(fitting.store, key.folder)):
            schedule = nearest_schedule(possible, trials.lead)
            schedule = trials.last_or_best(schedule, best_epoch) if may_have_stopped else schedule
            found = artifacts.commit(fitting.scratch or fitting.store, key.folder, {}, key.payload, vars(schedule))
        return Schedule(**found.facts)


@dataclass
class _Trials:
    """Clones that are fitted to the target's training records, to see which schedule leaves one most like it."""

    target: Any
    network: KerasNetwork
    members: Examples
    validation: Examples | None
    _fitted: dict[Schedule, Any] = field(default_factory=dict)

    def lead(self, schedule: Schedule) -> float:
        trial = self._fit(schedule)
        return unsettledness(trial, self._loss(trial)) - unsettledness(self.target, self._loss(self.target))

    def last_or_best(self, schedule: Schedule, best_epoch: int | None) -> Schedule:
        """Early stopping may or may not have gone back to the weights of its best epoch."""
        best_epoch = best_epoch or int(np.argmin(self._fit(schedule).history.history["val_loss"])) + 1
        both = {schedule, Schedule(schedule.batch_size, best_epoch)}
        own = self._loss(self.target)
        return min(both, key=lambda each: abs(self._loss(self._fit(each)) - own)) if len(both) > 1 else schedule

    def _fit(self, schedule: Schedule) -> Any:
        if schedule not in self._fitted:
            log.info("Trying %d epochs in batches of %d.", schedule.epochs, schedule.batch_size)
            rows = partial(estimator_inputs, shape=self.network.feed.shape)
            held_out = self.validation and (rows(self.validation.inputs), self.validation.labels)
            trial = clone(self.network).set_params(epochs=schedule.epochs, batch_size=schedule.batch_size)
            trial.set_params(random_state=_TRIAL_SEED)
            trial.fit(rows(self.members.inputs), self.members.labels, self.members.weights, held_out)
            self._fitted[schedule] = trial.model_
        return self._fitted[schedule]

    def _loss(self, model: Any) -> float:
        return task_of_labels(self.members).mean_loss(KerasModel._predict(model, self.members, self.network.feed))


def _identity(network: KerasNetwork) -> dict[str, str] | None:
    settings = network.get_params(deep=False) | {"design": network.design.for_a_key()}
    found = identity_of(settings)
    return found and found | {"estimator": type(network).__name__}
