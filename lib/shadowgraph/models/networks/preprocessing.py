"""A torch recipe's scikit-learn transformers. They are part of the model, so each shadow fits its own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.validation import check_is_fitted

from shadowgraph.data.examples import Examples
from shadowgraph.data.features.categories import spelled
from shadowgraph.data.references.reference import Reference
from shadowgraph.errors import InputError, in_brief
from shadowgraph.models.engine.hardware import best_device, describe
from shadowgraph.models.estimators import estimator_inputs
from shadowgraph.models.jobs import Checkpoints, Job, Trained
from shadowgraph.models.protocols import Trainer
from shadowgraph.models.recipe import STANDARD, Recipe
from shadowgraph.models.stock import stock_encoder
from shadowgraph.models.trained.known_columns import Categories, known_categories
from shadowgraph.progress import log
from shadowgraph.records import Floats
from shadowgraph.storage.locations import check_size


@contextmanager
def _blamed() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, AttributeError, LookupError) as error:
        raise InputError(f"The recipe's preprocessing fails on this data. {in_brief(error)}") from error


def rows_to_transform(examples: Examples, shape: tuple[int, ...]) -> Any:
    """As an estimator gets them, but columns always have their names."""
    rows = estimator_inputs(examples.inputs, shape)
    is_unnamed = isinstance(rows, np.ndarray) and rows.ndim == 2 and examples.column_names
    return pd.DataFrame(rows, columns=examples.column_names) if is_unnamed else rows


@dataclass(frozen=True)
class Preprocessing:
    of_inputs: Any
    of_labels: Any
    """Either may be None."""

    @classmethod
    def of(cls, recipe: Recipe, kind: str) -> Self:
        standard = make_pipeline(stock_encoder(kind), FunctionTransformer(_as_numbers), StandardScaler())
        of_inputs = standard if recipe.preprocess == STANDARD else recipe.preprocess
        return cls(of_inputs, StandardScaler() if recipe.scale_labels == STANDARD else recipe.scale_labels)

    @_blamed()
    def fitted(self, rows: Any, labels: NDArray[Any], seed: int = 0) -> tuple[Self, NDArray[Any]]:
        """Also what the network trains on, which may not be what it is asked: a TargetEncoder cross-fits."""
        np.random.seed(seed)  # What a `random_state` of None draws from.
        of_labels = self.of_labels and clone(self.of_labels).fit(labels[:, None])
        if self.of_inputs is None:
            return type(self)(None, of_labels), rows
        of_inputs = clone(self.of_inputs)
        return type(self)(of_inputs, of_labels), _as_numbers(of_inputs.fit_transform(rows.copy(), labels))

    def of_the_target(self, reference: Reference, rows_of: Callable[[Examples], Any]) -> Self:
        """A transformer that comes fitted is the target's own. Any other is fitted to the target's members again."""
        own = {name: each for name, each in vars(self).items() if _is_ready(each)}
        if "of_inputs" in own and (spellings := known_categories(self.of_inputs, [])):
            own["of_inputs"] = make_pipeline(FunctionTransformer(partial(_respelled, spellings)), self.of_inputs)
        if own.keys() == vars(self).keys():
            return replace(self, **own)
        known = reference.membership()
        if known is None or not known.member.any() or reference.artifact.payload.get("sample"):
            raise InputError(
                "The target's preprocessing must be fitted to all the records that it trained on. Give them as the "
                "training file, with no `sample`, or give the recipe the fitted transformers themselves."
            )
        log.info("Fitting the recipe's preprocessing to the target's training records.")
        members = reference.load().examples.take(np.flatnonzero(known.member))
        return replace(self.fitted(rows_of(members), members.labels)[0], **own)

    def with_every_category(self, rows: Any, labels: NDArray[Any]) -> Self:
        """An encoder that refuses a new value is told them all, since a shadow's members may lack a rare one."""
        listed = dict(_strict_categories(self.fitted(rows, labels)[0].of_inputs))
        return replace(self, of_inputs=clone(self.of_inputs).set_params(**listed)) if listed else self

    @_blamed()
    def inputs(self, rows: Any) -> Any:
        """From a copy, as some steps work in place."""
        return rows if self.of_inputs is None else _as_numbers(self.of_inputs.transform(rows.copy()))

    @_blamed()
    def labels(self, labels: NDArray[Any]) -> NDArray[Any]:
        return np.ravel(self.of_labels.transform(labels[:, None])) if self.of_labels else labels

    @_blamed()
    def unscaled(self, outputs_NC: Floats) -> Floats:
        return np.asarray(self.of_labels.inverse_transform(outputs_NC.astype(float))) if self.of_labels else outputs_NC


class PreprocessingTrainer:
    """Each model has inputs of its own, and so an engine of its own."""

    at_once = 1

    def __init__(
        self, engine_for: Callable[[Any, Any], Trainer], steps: Preprocessing, rows: Any, labels: NDArray[Any]
    ) -> None:
        self._engine_for, self._rows, self._labels = engine_for, rows, labels
        self._steps = steps.with_every_category(rows, labels)
        self.description = describe(best_device())

    def train(self, jobs: Sequence[Job], kept: Checkpoints | None = None) -> Iterator[Trained]:
        asked = np.arange(len(self._labels))
        for job in jobs:
            fitted, trained_on = self._steps.fitted(self._rows[job.members], self._labels[job.members], job.seed)
            # Every record as it is asked about, and after them the members as they are trained on.
            inputs = np.concatenate([fitted.inputs(self._rows), trained_on])
            labels = fitted.labels(np.concatenate([self._labels, self._labels[job.members]]))
            later = replace(job, members=np.arange(len(inputs)) >= len(asked))
            (trained,) = self._engine_for(inputs, labels).train([later], kept)
            yield replace(
                trained,
                job=replace(trained.job, members=job.members),
                outputs_NC=fitted.unscaled(trained.outputs_NC[asked]),
                detail=trained.detail and trained.detail.take(asked),
            )

    def estimate_seconds(self, members: int, records: int) -> float | None:
        fitted, inputs = self._steps.fitted(self._rows, self._labels)
        return self._engine_for(inputs, fitted.labels(self._labels)).estimate_seconds(members, records + members)


def _as_numbers(rows: Any) -> Floats:
    if scipy.sparse.issparse(rows):
        check_size(4 * rows.shape[0] * rows.shape[1], "The output of the recipe's `preprocess`")
        rows = rows.astype(np.float32).toarray()
    if not np.isfinite(rows := np.asarray(rows, dtype=np.float32)).all():
        raise InputError("The recipe's `preprocess` leaves values that are empty or infinite. Add an imputer to it.")
    return rows


def _respelled(known: Categories, rows: pd.DataFrame) -> pd.DataFrame:
    """An encoder may silently ignore a value that it learned with other spaces, or as text and not as a number."""
    return rows.assign(**{name: spelled(rows[name], values, name) for name, values in known.items() if name in rows})


def _is_ready(transformer: Any) -> bool:
    """Of a Pipeline, scikit-learn asks only the last step, which may need no fitting."""
    if transformer is None or isinstance(transformer, str):
        return True
    if hasattr(transformer, "steps"):
        return all(_is_ready(step) for _, step in transformer.steps)
    with suppress(NotFittedError):
        check_is_fitted(transformer)
        return True
    return False


def _strict_categories(fitted: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Those of each encoder that would refuse any other, by the parameter that sets them."""
    if getattr(fitted, "handle_unknown", None) == "error" and hasattr(fitted, "categories_"):
        yield f"{path}categories", fitted.categories_
    for parts in ("steps", "transformer_list", "transformers_"):
        for name, part, *_ in getattr(fitted, parts, ()):
            yield from _strict_categories(part, f"{path}{name}__")
