"""What a run found of guessing a sensitive column. It holds no value of that column."""

from dataclasses import dataclass

from shadowgraph.metrics.intervals import Estimate


@dataclass(frozen=True, kw_only=True)
class AttributeLeak:
    column: str
    members: Estimate
    """The share of the members whose value is guessed right, with the model."""
    others: Estimate
    without_model: Estimate
    """The share of the same members whose value is guessed right from the rest of their record alone."""
