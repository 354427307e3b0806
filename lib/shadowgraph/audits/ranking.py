"""Gives each of a sweep's models its test score, and says which are no real models."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from shadowgraph.errors import InputError, in_brief
from shadowgraph.metrics.intervals import Estimate
from shadowgraph.metrics.jackknife import Jackknife
from shadowgraph.metrics.roc import Roc
from shadowgraph.records import Flags, Floats, Predictions, Rows
from shadowgraph.tasks import Task
from shadowgraph.tasks.scorers import Scorer
from shadowgraph.verdict.sweep import Candidate

NOT_AUDITED = "It has not been audited."


@dataclass(frozen=True)
class Ranking:
    """Of models that were fitted to the same `members`. Every array has a place for each of the reference's records."""

    scorer: Scorer
    members: Flags
    tested: Flags
    bundles: Rows
    weights: Floats | None
    present: Predictions | None = None
    """The outputs of the model that the others are compared with."""

    def candidate(self, settings: dict[str, Any], model: Predictions, task: Task, fpr: float) -> Candidate:
        own = self._score(model)
        change = own.minus(self._of_present).estimate if self.present else None
        floor = self._floor(task.at_full_precision().signals(model).log_likelihood, fpr)
        found = Candidate(settings, own.value, own.estimate, change, floor, "undecided", NOT_AUDITED, shadows=0)
        fault = self.present and self._why_useless(model, own)
        return replace(found, dropped="useless", reason=fault) if fault else found

    def _floor(self, likelihood: Floats, fpr: float) -> Estimate | None:
        """What the loss alone names. A stronger attack could name any number more."""
        known = self.members | self.tested
        found = Roc.of(likelihood[known], self.members[known]).at(fpr).figure
        return found and replace(found, high=1.0)

    def _why_useless(self, model: Predictions, own: Jackknife) -> str | None:
        # A present model that never names another class, even for its own members, is used for its ranking alone.
        is_plain = self.scorer.names_one_class
        if is_plain(model.take(np.flatnonzero(self.tested))) and not (self.present and is_plain(self.present)):
            return "It predicts one class for every test record. If only its ranking is used, name a scorer of that."
        if self._of_constant and own.minus(self._of_constant).estimate.low <= 0:
            return f"Its test {self.scorer.name} is not shown to beat that of one answer for every record."
        return None

    @cached_property
    def _of_present(self) -> Jackknife:
        assert self.present
        return self._score(self.present)

    @cached_property
    def _of_constant(self) -> Jackknife | None:
        constant = self.scorer.constant
        return self._score(constant(self.present, self.weights)) if constant and self.present else None

    def _score(self, model: Predictions) -> Jackknife:
        tested = np.flatnonzero(self.tested)

        def score(rows: Rows) -> float:
            rows = tested[rows]
            value = self.scorer.score(model.take(rows), None if self.weights is None else self.weights[rows])
            if not np.isfinite(value):
                raise ValueError(f"it comes to {value}")
            return value

        try:
            with warnings.catch_warnings(action="ignore"):  # Such as of a class that a poor model never predicts.
                return Jackknife.of(score, self.bundles[tested])
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(
                f"The test records can't be scored by {self.scorer.name}. Name another scorer. {in_brief(error)}"
            ) from None
