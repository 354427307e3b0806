"""The records as each part of a model got them: as they are, and after each of the model's own steps."""

import copy
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from shadowgraph.data.examples import Examples
from shadowgraph.files.pieces import Holder
from shadowgraph.files.table import Table
from shadowgraph.models.estimators import estimator_inputs
from shadowgraph.models.trained.model import Contents
from shadowgraph.progress import log
from shadowgraph.records import sampled

_RECORDS_IN_A_TRIAL = 8
_MOST_KEPT = 6  # Views in memory at once. An ensemble of pipelines has some for each of its models.
_MOST_PIPELINES, _MOST_LEVELS = 3, 3  # Near a part. An ensemble has many, and each must run on all the records.
_MOST_STEPS = 12  # Beside a part, where their order is not known.


@dataclass(eq=False)
class View:
    trial: Any
    """Of a few records, which gives its width before all are worked out."""
    of_all: Callable[[], Any]

    @property
    def width(self) -> int:
        return int(np.prod(np.shape(self.trial)[1:]))


class Views:
    def __init__(self, examples: Examples, contents: Contents) -> None:
        inputs, shape = examples.inputs, examples.inputs.usual_shape()
        few = inputs.take(sampled(len(inputs), _RECORDS_IN_A_TRIAL))
        self._examples, self._contents = examples, contents
        self._data = lru_cache(_MOST_KEPT)(lambda view: view.of_all())
        self.table: Callable[[View], Table | None] = lru_cache(_MOST_KEPT)(self._table)
        self._by_holder: dict[Holder, list[View]] = {}
        self._near: dict[Holder, list[list[View]]] = {}
        self._after: dict[tuple[View, Holder], View | None] = {}
        self.raw = View(estimator_inputs(few, shape), partial(estimator_inputs, inputs, shape))
        self.given = [self.raw]
        if inputs.has_pixels:
            self.given.insert(0, self._derived(self.raw, partial(_channels_first, channels=shape[-1])) or self.raw)

    def data(self, view: View) -> Any:
        return self._data(view)

    def seen_by(self, holder: Holder) -> list[View]:
        """The nearest to it comes last."""
        line = [holder]
        while line[-1] not in self._by_holder and line[-1].parent:
            line.append(line[-1].parent)
        views = self._by_holder.get(line.pop()) or self._at_the_top
        for each in reversed(line):
            views = self._by_holder[each] = self._on_the_way_to(each, views)
        return views

    def made_near(self, holder: Holder) -> list[list[View]]:
        """For each pipeline in or beside it, the stages. A wrapper may keep what its own pipeline made of some rows."""
        if holder not in self._near:
            ends = islice(filter(None, map(_fitted_end, _around(holder))), _MOST_PIPELINES)
            self._near[holder] = [self.seen_by(each) for each in ends]
        return self._near[holder]

    @cached_property
    def quantities(self) -> View:
        """A table's columns of numbers alone."""
        view = self._derived(self.raw, lambda frame: frame.select_dtypes("number"))
        return view if view and view.width < self.raw.width else self.raw

    @cached_property
    def _at_the_top(self) -> list[View]:
        stages = self._contents.stages(self._examples) if self._contents.stages else []
        return [*self.given, *(View(trial, of_all) for trial, of_all in stages)]

    def _table(self, view: View) -> Table | None:
        try:
            return Table.of(self._data(view))
        except Exception as error:  # A step that was only guessed to come here may fail on some records.
            log.debug("A step of the model fails on all the records: %s", type(error).__name__)
            return None

    def _on_the_way_to(self, holder: Holder, views: list[View]) -> list[View]:
        assert holder.parent
        views = list(views)
        for columns in _columns_for(holder):
            views += filter(None, [self._derived(views[-1], partial(_safe_indexing, indices=columns, axis=1))])
        beside = _steps_beside(holder), [each for each in holder.children if _is_a_step(each)][:_MOST_STEPS]
        # What a pipeline's steps hold is found from those steps, so that none has to run for its own sake.
        for step in beside[0] + ([] if holder.pieces == [] or _is_a_pipeline(holder) else beside[1]):
            after = (self._after_step(view, step) for view in reversed(views))
            views += filter(None, [next(filter(None, after), None)])
        return views

    def _after_step(self, view: View, step: Holder) -> View | None:
        if (view, step) not in self._after:
            self._after[view, step] = self._derived(view, partial(_transform, step.value))
        return self._after[view, step]

    def _derived(self, view: View, step: Callable[[Any], Any]) -> View | None:
        with suppress(Exception):  # It was not fitted, or takes other columns. The user's own may raise anything.
            if np.shape(trial := step(view.trial))[0] == np.shape(view.trial)[0]:
                return View(trial, lambda: step(self._data(view)))
        return None


def _transform(step: Any, data: Any) -> Any:
    names = list(getattr(step, "feature_names_in_", ()))
    if names and isinstance(data, pd.DataFrame):
        data = data[names]
    with warnings.catch_warnings(action="ignore"):
        return step.transform(copy.deepcopy(data))  # Some work in place.


def _channels_first(rows: Any, channels: int) -> Any:
    return rows.reshape(len(rows), -1, channels).transpose(0, 2, 1).reshape(len(rows), -1)


def _is_a_step(holder: Holder) -> bool:
    return hasattr(holder.value, "transform")


def _is_a_pipeline(holder: Holder) -> bool:
    return isinstance(getattr(holder.value, "steps", None), list)


def _around(holder: Holder) -> Iterator[Holder]:
    """From its parent down, level by level. A pipeline's step has seen the steps before it already."""
    level = [holder.parent if holder.parent and not _is_a_pipeline(holder.parent) else holder]
    for _ in range(_MOST_LEVELS + 1):
        yield from level
        level = [child for each in level if not _is_a_pipeline(each) for child in each.children[: 4 * _MOST_STEPS]]


def _fitted_end(holder: Holder) -> Holder | None:
    """A pipeline's last step, unless it is only the pattern that a search or an ensemble keeps."""
    with suppress(Exception):  # The user's own steps may be anything.
        if _is_a_pipeline(holder) and holder.value.__sklearn_is_fitted__():
            return next(each for each in holder.children if each.value is holder.value.steps[-1][-1])
    return None


def _steps_beside(holder: Holder) -> list[Holder]:
    """In a pipeline, those before it. Other models in one list with it work side by side, and don't feed it."""
    assert holder.parent
    others = holder.parent.children
    if _is_a_pipeline(holder.parent):
        return [each for each in others[: others.index(holder)] if _is_a_step(each)]
    return [each for each in others[: 4 * _MOST_STEPS] if each.where != holder.where and _is_a_step(each)][:_MOST_STEPS]


def _columns_for(holder: Holder) -> Iterator[Any]:
    """Where its parent hands it only some of the columns."""
    assert holder.parent
    parent = holder.parent.value
    with suppress(TypeError, ValueError):
        pairs = [(part, columns) for _, part, columns in getattr(parent, "transformers_", ())]
        if chosen := getattr(parent, "estimators_features_", None):
            pairs += zip(parent.estimators_, chosen, strict=True)
        yield from (columns for part, columns in pairs if part is holder.value)
