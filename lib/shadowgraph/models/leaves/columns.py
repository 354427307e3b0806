"""Reads which sparse columns, words and categories each step of a fitted model saw in training."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.utils import _safe_indexing

from shadowgraph.attacks.seen_columns import SeenColumns, log_ratios_of, single_people_out
from shadowgraph.models.leaves.readers import WRAPPERS, Inner, side_by_side
from shadowgraph.models.leaves.reading import Candidates
from shadowgraph.models.trained.parts import by_class, parts_of
from shadowgraph.records import Flags, Floats, Rows

# Each has an entry for each column, which stays 0 or NaN if no member has it. The first that a step has is read.
_STATISTICS = (
    *("coef_", "feature_count_", "theta_", "idf_", "var_", "max_abs_", "data_range_"),
    *("variances_", "scores_", "components_"),
)
_ROUNDING = 1e-13  # As a share of the largest entry. A direct solver leaves about this in place of a 0.
_MAKE_SPARSE = dict.fromkeys(("sklearn._VectorizerMixin", "sklearn.FeatureHasher", "sklearn.DictVectorizer"), True)

Found = Iterator[tuple[Any, Flags]]
"""Matrices with a row for each candidate, and which of their columns were seen."""


@dataclass(frozen=True)
class ColumnReading:
    steps: list[SeenColumns]
    people: Rows
    member_share: float
    gap: str | None

    @classmethod
    def of(cls, model: Any, candidates: Candidates) -> Self:
        people = np.arange(len(candidates)) if candidates.people is None else candidates.people
        people, steps, gap = np.unique(people, return_inverse=True)[1], [], None
        try:
            with warnings.catch_warnings(action="ignore"):  # Such as of columns that have lost their names.
                for values, seen in _found_in(model, _with_names(model, candidates)):
                    if step := SeenColumns.of(values, seen, people):
                        steps.append(step)
        except Exception:  # The user's steps may raise anything. In a table, one person's values have their own search.
            if scipy.sparse.issparse(candidates.inputs) or any(by_class(_MAKE_SPARSE, p) for p in parts_of(model)):
                gap = "which words or columns its steps were given"
        return cls(steps, people, candidates.member_share, gap)

    @property
    def is_telling(self) -> bool:
        return self.gap is not None or single_people_out(self.steps)

    def log_ratios(self, listed: float) -> Floats:
        """For each record. A person's rows share what is known of them."""
        if not self.steps:
            return np.zeros(len(self.people))
        return log_ratios_of(self.steps, self.member_share, listed)[self.people]


def _with_names(model: Any, candidates: Candidates) -> Candidates:
    """A table of numbers comes as a plain array, and a step may pick its columns by name."""
    inputs, names = candidates.inputs, getattr(model, "feature_names_in_", ())
    is_bare = isinstance(inputs, np.ndarray) and inputs.shape[1:] == (len(names),)
    return replace(candidates, inputs=pd.DataFrame(inputs, columns=names)) if is_bare else candidates


def _found_in(model: Any, candidates: Candidates) -> Found:
    if reader := by_class(_READERS, model):
        yield from reader(model, candidates.inputs)
    elif opener := by_class(_WRAPPERS, model):
        for inner, own, _ in opener(model, candidates) if may_show_columns(model) else ():
            yield from _found_in(inner, own)
    elif name := _statistic_of(model):
        yield from _touched(getattr(model, name), candidates.inputs, is_idf=name == "idf_")


def may_show_columns(model: Any) -> bool:
    return any(by_class(_READERS, part) or _statistic_of(part) for part in parts_of(model))


def _statistic_of(part: Any) -> str | None:
    names = _STATISTICS if hasattr(part, "n_features_in_") else ()
    return next((name for name in names if hasattr(getattr(part, name, None), "shape")), None)


def _touched(statistic: Any, inputs: Any, is_idf: bool) -> Found:
    sizes = np.nan_to_num(np.abs(statistic.toarray() if scipy.sparse.issparse(statistic) else statistic))
    sizes = np.atleast_2d(sizes.max() - sizes if is_idf else sizes)  # The rarest column has the largest idf.
    if np.shape(inputs)[1:] != sizes.shape[1:]:
        return
    seen = sizes.max(axis=0) > _ROUNDING * sizes.max()
    if scipy.sparse.issparse(inputs):
        yield inputs, seen
    else:
        has = np.asarray(inputs != 0)
        is_sparse = has.mean(axis=0) < 0.5
        yield has[:, is_sparse], seen[is_sparse]


def _words(model: Any, texts: Any) -> Found:
    """A vocabulary that was given, and not fitted, shows nothing. The weights behind it still may."""
    if not model.fixed_vocabulary_:
        yield _by_name(CountVectorizer(analyzer=model.build_analyzer()), texts, model.vocabulary_)


def _keys(model: Any, records: Any) -> Found:
    yield _by_name(clone(model), records, model.vocabulary_)


def _by_name(of_everyone: Any, inputs: Any, known: dict[str, int]) -> tuple[Any, Flags]:
    values = of_everyone.fit_transform(inputs)
    return values, np.array([name in known for name in of_everyone.get_feature_names_out()])


def _categories(model: Any, inputs: Any) -> Found:
    table = pd.DataFrame(inputs)
    for place, known in enumerate(model.categories_ if isinstance(model.categories, str) else ()):
        codes, values = pd.factorize(table.iloc[:, place], use_na_sentinel=False)
        yield scipy.sparse.coo_array((np.ones(len(codes)), (np.arange(len(codes)), codes))), values.isin(known)


def _by_columns(model: Any, candidates: Candidates) -> Inner:
    for name, step, columns in model.transformers_:
        if (made := model.output_indices_[name]).stop > made.start:
            yield step, replace(candidates, inputs=_safe_indexing(candidates.inputs, columns, axis=1)), 1.0


def _in_union(model: Any, candidates: Candidates) -> Inner:
    return ((step, candidates, 1.0) for _, step in model.transformer_list)


def _in_bags(model: Any, candidates: Candidates) -> Inner:
    for each, columns in zip(model.estimators_, model.estimators_features_, strict=True):
        yield each, replace(candidates, inputs=_safe_indexing(candidates.inputs, columns, axis=1)), 1.0


_READERS: dict[str, Callable[[Any, Any], Found]] = {
    "sklearn.CountVectorizer": _words,
    "sklearn.DictVectorizer": _keys,
    "sklearn._BaseEncoder": _categories,
}
_WRAPPERS: dict[str, Callable[[Any, Candidates], Inner]] = WRAPPERS | {
    "sklearn.ColumnTransformer": _by_columns,
    "sklearn.FeatureUnion": _in_union,
    "sklearn.BaseBagging": _in_bags,
    "sklearn.BaseWeightBoosting": side_by_side,
    "sklearn.OneVsOneClassifier": side_by_side,
}
