"""The figures that are reported for one attack."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from shadowgraph.metrics.intervals import Estimate
from shadowgraph.metrics.roc import OperatingPoint, Roc, TopPrecision

_TOP_RECORDS = 1000


@dataclass(frozen=True)
class Leakage:
    members: int
    non_members: int
    auc: Estimate
    tpr_at_fpr: list[OperatingPoint]
    top: TopPrecision

    @classmethod
    def of(cls, roc: Roc, rates: Sequence[float]) -> Self:
        top = max(1, min(_TOP_RECORDS, roc.members // 5))
        return cls(roc.members, roc.non_members, roc.auc(), [roc.at(rate) for rate in rates], roc.top(top))

    def at(self, fpr: float) -> OperatingPoint:
        return next(point for point in self.tpr_at_fpr if point.fpr == fpr)


def precision_at_prior(point: OperatingPoint, prior: float) -> Estimate | None:
    """The share of flags that are right, if `prior` of the records that an attacker tests are members."""
    if (figure := point.figure) is None:
        return None
    rates = figure.value, figure.low, figure.high
    return Estimate(*(prior * tpr / (prior * tpr + (1 - prior) * point.fpr) for tpr in rates))
