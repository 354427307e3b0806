"""Who is exposed, as a summary holds it. It names no record or person, nor a value that only a few have."""

from dataclasses import dataclass

from shadowgraph.metrics.classes import ClassFigure
from shadowgraph.metrics.groups import Difference
from shadowgraph.metrics.intervals import Estimate

SMALLEST_GROUP = 30
POOLED, WORST_POOLED = "(small groups)", "(the worst small group)"
AND = " & "
"""Joins the columns, and the values, of a pair."""


@dataclass(frozen=True)
class GroupLeakage:
    column: str
    value: str
    members: int
    tpr: Estimate
    """At the threshold that gives the run's false-positive rate over everyone."""
    fpr: float | None
    """What that threshold gives within the group."""
    differs: Difference | None
    """Whether it is exposed more, or less, than the other members, beyond chance."""

    @property
    def least_lead(self) -> float:
        """Of its members over its own non-members. A shared threshold may name many of both."""
        return 0.0 if self.fpr is None else self.tpr.low - self.fpr

    @property
    def is_of_rare_values(self) -> bool:
        return self.value in (POOLED, WORST_POOLED)

    def __str__(self) -> str:
        if self.is_of_rare_values:
            words = f"{self.column} is {'any' if self.value == POOLED else 'one'} of the values too rare to show"
            return _printable(words)
        columns, values = self.column.split(AND), self.value.split(AND)
        pairs = zip(columns, values, strict=True) if len(columns) == len(values) else [(self.column, self.value)]
        return _printable(" and ".join(f"{column} is {value}" for column, value in pairs))


@dataclass(frozen=True)
class ClassExposure:
    """At a threshold of the class's own, with intervals that allow for the number of classes."""

    name: str | None
    """None for small classes that are taken together, and for one that a summary-only run may not name."""
    classes: int
    members: int
    tpr: ClassFigure | None
    auc: ClassFigure | None
    """These two are None if it has no non-member to compare with."""

    def __str__(self) -> str:
        if self.name is not None:
            return _printable(f"class '{self.name}'")
        return f"the {self.classes:,} small classes" if self.classes > 1 else "a class too small to name"


def _printable(words: str) -> str:
    return "".join(each if each.isprintable() else " " for each in words)


@dataclass(frozen=True)
class RiskBand:
    count: int
    risk: float
    """Their mean."""
    flagged: Estimate | None
    """The share of them that really were, if they are known to be members."""
    named: Estimate | None = None
    """The same at the threshold of the report's leading TPR, which may be far from the flags'."""


@dataclass(frozen=True)
class CommonTrait:
    description: str
    among_riskiest: float
    among_the_rest: float


@dataclass(frozen=True)
class RiskSpread:
    """Over the members or, if they are not known, over everyone audited."""

    mean: float
    tenths: list[RiskBand]
    """The riskiest first."""
    worst_hundredth: RiskBand
    in_common: list[CommonTrait]
    """What sets the riskiest tenth apart."""
    borne_out: bool = True
    """False if the members whom the shadows ranked safer were really flagged more often."""
