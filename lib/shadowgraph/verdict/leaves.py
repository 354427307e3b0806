"""What the attack on a model's file covered, and how its leak depends on the attacker's list."""

from dataclasses import dataclass, field

from shadowgraph.metrics.intervals import Estimate

# Past this, the equations' noise is twice what the trees' sampling explains, for the shadows too.
_MOST_MISFIT = 1.0
SEEN_COLUMNS = (
    "The file shows which rare columns, words or categories training saw, and so who had them. Before fitting, drop "
    "those that few people have, as with a min_df of 10 or more. Hashing them or a stronger penalty does not help."
)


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
    has_trees: bool = True
    shows_columns: bool = False
    """Whether it shows which rare columns, words or categories training saw."""

    @property
    def advice(self) -> str | None:
        return SEEN_COLUMNS if self.shows_columns and not self.gaps else None

    @property
    def attacked(self) -> str:
        parts = ["its leaves"] * self.has_trees + ["the rare columns that it saw"] * self.shows_columns
        return " and ".join(parts)

    @property
    def fault(self) -> str | None:
        """Why its figure can't show that the file is safe."""
        if self.gaps:
            return (
                f"The file was not attacked in full: the audit can't reproduce {', or '.join(self.gaps)}. It may give "
                "away more than the figures show. If others get only the model's answers, give --release answers."
            )
        if self.shows_columns and not self.shadows:
            return f"No shadow's file could be attacked as the model's was. {SEEN_COLUMNS}"
        if self.is_of_other_records or self.misfit > _MOST_MISFIT:
            return (
                "No choice of these records adds up to the sums in the file's leaves, so an attacker with the right "
                "list could name more. Give every row that the model was fitted to, with its weight (--weight). For "
                "XGBoost, give the fitted estimator, which knows settings that its own file leaves out. A step that "
                "acts otherwise in training, as a resampler or a target encoder does, has this effect too."
            )
        return None
