"""What a summary holds where the target has no non-members, so that held-out shadows' stand in for them."""

from dataclasses import dataclass

from shadowgraph.metrics.leakage import Leakage
from shadowgraph.records import NoNonMembers

FEWEST_STAND_INS = 8  # Each record must be left out of two, so with fewer a shadow has under 3/4 of the records.

_CAUSES: dict[NoNonMembers, str] = {
    "no_test_records": "There are no test records",
    "shift": "The test records differ from the training records, as a later period's do, and give only the test score",
    "same_people": "Many test records are of people whom the model trained on, so they give only the test score",
}


@dataclass(frozen=True)
class StandIns:
    cause: NoNonMembers
    is_faithful: bool
    """Whether replicas show that the shadows are trained as the target was, on nearly as many records."""
    on_target: Leakage
    """The headline attack's, for the target's members against the held-out shadows' non-members."""

    def __str__(self) -> str:
        which = (
            "Replicas show that the shadows are trained as the model was, so the share named is the larger"
            if self.is_faithful
            else "Nothing shows that the shadows are trained as the model was, so each figure is only the smaller"
        )
        return (
            f"{_CAUSES[self.cause]}. The figures are estimates from held-out shadows, which were folded from the "
            f"training records. {which} of the model's own and the shadows'."
        )
