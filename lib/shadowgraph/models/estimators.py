"""A classifier or a regressor with scikit-learn's interface as a recipe."""

import copy
import time
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NoReturn

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from shadowgraph.data.examples import Examples
from shadowgraph.data.outputs.file_scores import FileScores
from shadowgraph.data.references.reference import Reference
from shadowgraph.errors import InputError
from shadowgraph.inputs import Inputs
from shadowgraph.models import estimator_settings
from shadowgraph.models.jobs import Checkpoints, Job, State, Trained
from shadowgraph.models.protocols import Identity, Inherited, Shortcut
from shadowgraph.models.remedies import Tunable
from shadowgraph.models.settings import TrainingSettings
from shadowgraph.records import Flags, Rows, each_label
from shadowgraph.tasks import TASKS, task_of_labels
from shadowgraph.tasks.classifiers import has_a_raw_objective
from shadowgraph.tasks.regression import Regression

_THREAD_COUNTS = ("n_jobs", "nthread", "num_threads", "thread_count")


def estimator_inputs(inputs: Inputs, shape: tuple[int, ...] | None = None) -> Any:
    """Images are flat rows of pixels from 0 to 1, with channels last. Texts, tables and matrices stay as they are."""
    data = inputs.as_array(inputs.usual_shape() if shape is None else shape)
    if not isinstance(data, np.ndarray) or data.dtype == object:
        return data
    rows = data.reshape(len(data), -1)
    return rows / np.float32(255) if data.dtype == np.uint8 else rows


class EstimatorTrainer:
    at_once = 1
    description = "CPU with scikit-learn"

    def __init__(
        self, estimator: Any, inputs: Any, examples: Examples, threads: int, column_names: list[str] | None = None
    ) -> None:
        self._estimator, self._inputs, self._threads, self._column_names = estimator, inputs, threads, column_names
        self._task, self._labels, self._class_names = task_of_labels(examples), examples.labels, examples.class_names
        self._weights, self._validation = examples.weights, examples.validation
        self._examples = examples

    def train(self, jobs: Sequence[Job], kept: Checkpoints | None = None) -> Iterator[Trained]:
        for job in jobs:
            started = time.monotonic()
            try:
                with threadpool_limits(self._threads):
                    model, places = self._fit_by_position_or_name(job)
                    inputs = self._inputs.copy()  # Some transformers work in place.
                    outputs_NC, kind = self._task.ask(model, inputs, self._class_names, places)
            except (ValueError, TypeError, AttributeError, LookupError, OSError) as error:
                raise InputError(f"The recipe's estimator fails on this data: {error}") from error
            file = self._attack_file(model, places, job)
            yield Trained(job, outputs_NC, {}, time.monotonic() - started, kind, file=file)

    def _attack_file(self, model: Any, places: Rows, job: Job) -> FileScores | None:
        """Here, as the model is not kept. The attack is told how many members there are, and not which."""
        if job.file_attack is None:
            return None
        from shadowgraph.models.leaves.attack import attack_file
        from shadowgraph.models.leaves.listing import candidates_of

        candidates = candidates_of(model, self._inputs, self._examples, float(job.members.mean()), places)
        return attack_file(model, candidates, job.file_attack)

    def fit_for_use(self, job: Job, values: Sequence[NDArray[Any]]) -> Any:
        """The model itself, as its owner would fit it. `values` has each label's own value for each position."""
        own, parameters = copy.copy(self), self._estimator.get_params()
        if values:
            columns = [each[places] for each, places in zip(values, each_label(self._labels), strict=True)]
            own._labels = np.column_stack(columns).reshape(self._labels.shape)
            own._estimator = estimator_settings.weighing_by_value(self._estimator, values)
        model = own._fit_by_position_or_name(job)[0]
        # Its threads were chosen for this machine.
        threads = {path: value for path, value in parameters.items() if path.rpartition("__")[2] == "n_jobs"}
        return model.set_params(**threads) if threads else model

    def estimate_seconds(self, members: int, records: int) -> None:
        """An estimator's cost may grow with any power of the records, so a small trial says little."""

    def _fit_by_position_or_name(self, job: Job) -> tuple[Any, Rows]:
        """A table of numbers is a plain array, unless the estimator turns out to pick its columns by name."""
        try:
            return self._fit(job)
        except (ValueError, TypeError, AttributeError, LookupError):
            if not (self._column_names and isinstance(self._inputs, np.ndarray)):
                raise
        import pandas as pd

        self._inputs = pd.DataFrame(self._inputs, columns=self._column_names)
        return self._fit(job)

    def _fit(self, job: Job) -> tuple[Any, Rows]:
        """The model, and the class that each number that it was fitted to stands for. A rare one may have no member."""
        try:  # The real labels come first, as a parameter such as class_weight may name them.
            return self._fitted(job, self._labels, self._validation), np.arange(len(self._class_names))
        except ValueError:
            seen = np.unique(self._labels[job.members])
            if not self._class_names or self._labels.ndim > 1 or np.array_equal(seen, range(len(self._class_names))):
                raise
        # XGBoost, for one, takes only labels from 0 with no gap.
        validation = None if self._validation is None else self._validation & np.isin(self._labels, seen)
        return self._fitted(job, np.searchsorted(seen, self._labels), validation), seen

    def _fitted(self, job: Job, every_label: NDArray[Any], validation: Flags | None) -> Any:
        from shadowgraph.models.validated_fit import fit  # It imports scikit-learn, which is slow.

        model, inputs, labels = self._clone(job.seed), self._inputs[job.members], every_label[job.members]
        rows = np.flatnonzero(job.members)
        if job.shuffled:
            from sklearn.utils import shuffle

            inputs, labels, rows = shuffle(inputs, labels, rows, random_state=job.seed)
        beside = None if validation is None else (self._inputs[validation], every_label[validation])
        fit(model, (inputs, labels), None if self._weights is None else self._weights[rows], beside)
        return model

    def _clone(self, seed: int) -> Any:
        from sklearn.base import clone  # Not at the top: it is slow to import, and a torch recipe does not need it.

        model = clone(self._estimator)
        parameters = model.get_params()
        changes: dict[str, object] = {}
        for path, value in parameters.items():
            owner, _, name = path.rpartition("__")
            if name.endswith("random_state"):
                changes[path] = seed % 2**31 if _package(type(parameters.get(owner, model))) == "lightgbm" else seed
            elif name == "decision_function_shape":  # Otherwise there is a score for each pair of classes.
                changes[path] = "ovr"
            elif name in _THREAD_COUNTS and value is None:
                # This means one thread to scikit-learn, but every core to the libraries that imitate it.
                if _package(type(parameters.get(owner, model))) != "sklearn":
                    changes[path] = self._threads
            elif name in _THREAD_COUNTS and not 0 < value <= self._threads:
                changes[path] = self._threads
        model.set_params(**changes)
        return model


class EstimatorKind:
    title: ClassVar[str] = "a scikit-learn regressor, a scikit-learn classifier with predict_proba or decision_function"
    can_use_gpu: ClassVar[bool] = False
    takes_weights: ClassVar[bool] = False

    @staticmethod
    def accepts(recipe: object) -> bool:
        is_estimator = hasattr(recipe, "get_params") and hasattr(recipe, "fit")
        return is_estimator and (_gives_scores(recipe) or Regression.is_learned_by(recipe))

    def __init__(self, recipe: Any, settings: TrainingSettings) -> None:
        if settings.epochs or settings.stop_after_epochs:
            raise InputError("Epochs don't apply to a scikit-learn estimator. Set its own parameters instead.")
        self._estimator = estimator_settings.changed(recipe, settings.changes) if settings.changes else recipe
        self._settings = settings

    def key_fields(self) -> dict[str, Any]:
        """A store may hold such shadows' margins as probabilities."""
        return {"outputs": "logits"} if has_a_raw_objective(self._estimator) else {}

    def tunable(self) -> Tunable:
        return estimator_settings.tunable(self._estimator)

    def libraries(self) -> set[str]:
        parts = [part for part in (self._estimator, *self._estimator.get_params().values()) if hasattr(part, "fit")]
        return {_package(base) for part in parts for base in type(part).__mro__}

    def try_out(self, reference: Reference) -> None:
        """Many sound estimators refuse a handful of records, so the first real fit is the trial."""
        role = "Regressor" if Regression.is_learned_by(self._estimator) else "Classifier"
        if TASKS[reference.task].estimator_role != role:
            tasks = " or ".join(name for name, task in TASKS.items() if task.estimator_role == role)
            raise InputError(f"Recipe {self._settings.recipe} is a {role.lower()}, so the task must be {tasks}.")

    def inherited(self) -> Inherited | None:
        from shadowgraph.models.fitted_parts import fitted_part  # It imports scikit-learn, which is slow.

        return Inherited(part) if (part := fitted_part(self._estimator)) else None

    def takes_sample_weights(self) -> bool:
        from shadowgraph.models.weighted_fit import takes_sample_weights

        return takes_sample_weights(self._estimator)

    def usual_views(self, reference: Reference) -> int:
        return 1

    def shortcuts(self, reference: Reference, members: int) -> list[Shortcut]:
        return []

    def trainer(
        self, reference: Reference, examples: Examples, threads: int, identity: Identity | None
    ) -> EstimatorTrainer:
        inputs = estimator_inputs(examples.inputs, reference.shape(self._settings.image_size))
        return EstimatorTrainer(self._estimator, inputs, examples, threads, reference.column_names)

    def predictor(self, reference: Reference, weights: State, identity: Identity | None) -> NoReturn:
        raise InputError("Weights need a torch recipe. Give a scikit-learn model's file as target.model.")

    def image_network(self, shape_HWC: tuple[int, ...], classes: int, weights: State) -> NoReturn:
        raise InputError("This needs gradients, which a scikit-learn model does not give.")


def _package(cls: type) -> str:
    return cls.__module__.partition(".")[0]


def _gives_scores(estimator: object) -> bool:
    return hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")
