"""A Keras model's clones, with scikit-learn's interface, so that they are trained and swept as any estimator is."""

from typing import Any, Self

import numpy as np
import scipy.special
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from shadowgraph.models.keras_networks import ends
from shadowgraph.models.keras_networks.design import Design, keras_library
from shadowgraph.models.keras_networks.ends import Feed
from shadowgraph.records import Floats
from shadowgraph.tasks.classifiers import summing_to_one


class KerasNetwork(BaseEstimator):
    def __init__(
        self,
        design: Design,
        feed: Feed,
        epochs: int = 1,
        batch_size: int = 32,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        rates: tuple[float, ...] = (),
        random_state: int | None = None,
    ) -> None:
        """None leaves a setting as it was compiled. `rates` has each epoch's learning rate, over the first's."""
        self.design, self.feed, self.epochs, self.batch_size = design, feed, epochs, batch_size
        self.learning_rate, self.weight_decay, self.rates = learning_rate, weight_decay, rates
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, held_out: tuple[Any, Any] | None = None) -> Self:
        """The loss on `held_out` records is noted after each epoch, and steers nothing."""
        changes = {name: value for name in ("learning_rate", "weight_decay") if (value := getattr(self, name))}
        self.model_ = model = self.design.build(self.random_state or 0, changes)
        self._width = ends.output_width(model) or self.feed.ask(model, X[:1]).shape[1]
        labels, callbacks = self._first_labels(np.asarray(y)), []
        if self.rates:
            first, last = float(model.optimizer.learning_rate), len(self.rates) - 1
            schedule = lambda epoch, now: first * self.rates[min(epoch, last)]  # noqa: E731
            callbacks.append(keras_library().callbacks.LearningRateScheduler(schedule))
        model.fit(
            self.feed(model, X),
            labels,
            sample_weight=sample_weight,
            epochs=self.epochs,
            batch_size=self.batch_size,
            validation_data=held_out and (self.feed(model, held_out[0]), self._labels(np.asarray(held_out[1]))),
            callbacks=callbacks,
            verbose=0,
        )
        return self

    def unwrapped(self) -> Any:
        """The fitted Keras model, compiled as the target was."""
        self.design.restore_metrics(self.model_)
        return self.model_

    def _first_labels(self, labels: NDArray[Any]) -> NDArray[Any]:
        return self._labels(labels)

    def _labels(self, labels: NDArray[Any]) -> NDArray[Any]:
        return labels.astype(np.float32).reshape(len(labels), -1)


class KerasRegressor(RegressorMixin, KerasNetwork):
    def predict(self, X: Any) -> Floats:
        return self.feed.ask(self.model_, X)[:, 0]


class KerasClassifier(ClassifierMixin, KerasNetwork):
    def predict_proba(self, X: Any) -> Floats:
        outputs_NC, is_a_row_of_labels = self.feed.ask(self.model_, X), self._has_several_labels
        kind = ends.output_kind(self.model_)
        are_logits = kind == "logits" or outputs_NC.min() < 0 or outputs_NC.max() > 1
        if is_a_row_of_labels:
            return scipy.special.expit(outputs_NC) if are_logits else outputs_NC
        if self._width == 1:
            outputs_NC = np.column_stack([0 * outputs_NC if are_logits else 1 - outputs_NC, outputs_NC])
        if are_logits:
            return np.asarray(scipy.special.softmax(outputs_NC, axis=1))
        return outputs_NC if ends.sum_to_one(outputs_NC) else summing_to_one(outputs_NC)

    def predict(self, X: Any) -> NDArray[Any]:
        shares_NC = self.predict_proba(X)
        return (shares_NC > 0.5).astype(int) if self._has_several_labels else self.classes_[shares_NC.argmax(axis=1)]

    def _first_labels(self, labels: NDArray[Any]) -> NDArray[Any]:
        """Numbers are places among the outputs, even if some class has no record here. Names go in sorted order."""
        self._has_several_labels, places = labels.ndim > 1, np.arange(max(self._width, 2))
        are_places = labels.dtype.kind in "biuf" and np.isin(labels, places).all()
        self.classes_ = places if are_places else np.unique(labels)
        return self._labels(labels)

    def _labels(self, labels: NDArray[Any]) -> NDArray[Any]:
        return ends.labels_for(self.model_, np.searchsorted(self.classes_, labels), self._width)
