"""A scikit-learn classifier as a recipe."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, Protocol, TypeGuard

import numpy as np
from numpy.typing import NDArray

from shadowgraph.errors import InputError
from shadowgraph.models.engine.checkpoints import Checkpoints
from shadowgraph.models.engine.engine import Trained
from shadowgraph.models.engine.learner import Job


class Estimator(Protocol):
    def get_params(self) -> dict[str, Any]: ...
    def fit(self, inputs: Any, labels: Any, /) -> Any: ...
    def predict_proba(self, inputs: Any, /) -> Any: ...


def is_estimator(value: object) -> TypeGuard[Estimator]:
    return all(hasattr(value, method) for method in ("get_params", "fit", "predict_proba"))


class EstimatorEngine:
    """Images reach the estimator as flat rows of pixels from 0 to 1, with channels last. Texts are strings."""

    at_once = 1
    description = "CPU with scikit-learn"

    def __init__(self, estimator: Estimator, data: NDArray[Any], labels: NDArray[np.int64], classes: int) -> None:
        self._estimator, self._labels, self._classes = estimator, labels, classes
        rows = data if data.dtype == object else data.reshape(len(data), -1)
        self._inputs = rows / np.float32(255) if data.dtype == np.uint8 else rows

    def train(self, jobs: Sequence[Job], kept: Checkpoints | None = None) -> Iterator[Trained]:
        from sklearn.base import clone  # Not at the top: the torch engine runs without scikit-learn.

        for job in jobs:
            started = time.monotonic()
            model = clone(self._estimator)
            model.set_params(**{name: job.seed for name in model.get_params() if name.endswith("random_state")})
            # A rare class may be absent from this half. It keeps its column, with probability 0.
            probabilities_NC = np.zeros((len(self._labels), self._classes))
            try:
                model.fit(self._inputs[job.members], self._labels[job.members])
                probabilities_NC[:, np.asarray(model.classes_)] = model.predict_proba(self._inputs.copy())
            except (ValueError, TypeError) as error:
                raise InputError(f"The recipe's estimator fails on this data: {error}") from error
            yield Trained(job, probabilities_NC, {}, time.monotonic() - started, "probabilities")
