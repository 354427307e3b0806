"""What the attack on a tree model's file covered, and how its leak depends on the attacker's list."""

from dataclasses import dataclass, field

from shadowgraph.metrics.intervals import Estimate

# Past this, the equations' noise is twice what the trees' sampling explains, for the shadows too.
_MOST_MISFIT = 1.0


@dataclass(frozen=True)
class ListLeak:
    listed: float
    """The share of the members, and of the others, that the attacker's list holds."""
    tpr: Estimate | None
    """Among the members on it, by the file alone."""


@dataclass(frozen=True)
class LeafFindings:
    is_stripped: bool
    """Whether the file keeps only what prediction needs, as ONNX does."""
    gaps: list[str]
    """What it holds that was not attacked."""
    misfit: float
    is_of_other_records: bool
    """Whether its sums fit the records clearly worse than the shadows' do."""
    shadows: int
    """How many had their own file attacked."""
    by_list: list[ListLeak] = field(default_factory=list)
    lists_are_of_a_shadow: bool = False

    @property
    def fault(self) -> str | None:
        """Why its figure can't show that the file is safe."""
        if self.gaps:
            return (
                f"The file was not attacked in full: the audit can't reproduce {', or '.join(self.gaps)}. It may give "
                "away more than the figures show. If others get only the model's answers, give --release answers."
            )
        if self.is_of_other_records or self.misfit > _MOST_MISFIT:
            return (
                "No choice of these records adds up to the sums in the file's leaves, so an attacker with the right "
                "list could name more. Give every row that the model was fitted to, with its weight (--weight). For "
                "XGBoost, give the fitted estimator, which knows settings that its own file leaves out. A step that "
                "acts otherwise in training, as a resampler or a target encoder does, has this effect too."
            )
        return None
