"""How many shadows to train, on what, and where."""

from contextlib import suppress
from typing import Any, Self

from pydantic import PositiveFloat, PositiveInt, TypeAdapter, ValidationError, field_validator, model_validator

from shadowgraph.models.settings import TrainingSettings
from shadowgraph.settings import option

AUTO = "auto"
MOST_SHADOWS = 4096
MOST_IN_A_BUDGET = 256
QUICK_COUNT = 4  # With fewer, a held-out pair has no references, and the attack loses several points.

# An estimator's default number of shadows, between these limits, holds about this many records in all.
_RECORDS_IN_ALL, _FEWEST_ESTIMATORS, _MOST_ESTIMATORS = 200_000, 8, 40
_MOST_FOLDS = 5


class ShadowSettings(TrainingSettings):
    recipe: str = option(
        AUTO,
        "A built-in recipe, or file.py:name. `auto` clones the target, or else takes the stock learner most like it.",
        "NAME",
        min_length=1,
    )
    count: int | None = option(
        None, "How many shadows. Pairs need an even number. Default: 4 to 40, by the records.", ge=0, le=MOST_SHADOWS
    )
    minutes: PositiveFloat | None = option(
        None, "A time budget: as many as fit, up to the count or 256. `quick` fits their length to it."
    )
    quick: bool = option(False, "Brief shadows: the most attack for the time, or for `minutes`. At least 4.")
    fraction: float = option(0.5, "The share of the records that each shadow trains on.", gt=0, lt=1)
    folds: int | None = option(
        None, "Train in rounds of this many, each of which leaves every record out equally often.", ge=2, le=10
    )
    match_size: bool | None = option(
        None, "Set `fraction` and `folds` from the target's share of members. Default: if no recipe or split is named."
    )
    pool: str | None = option(None, "Train on these records, in place of the reference.", "DATASET")
    workers: PositiveInt | None = option(None, "How many trainers. Default: one for each GPU, or else each core.")
    gpus_per_worker: float | None = option(None, "Each trainer's share of a GPU. Default: 1 if there are GPUs.")
    wait_minutes: PositiveFloat = option(60, "The run fails if no trainer can start for this long.")
    shared_store: bool = option(False, "Every node mounts the store's folder, so a local store will do on a cluster.")

    @property
    def paired(self) -> bool:
        return self.fraction == 0.5 and self.pool is None and self.folds is None

    @property
    def matches_size(self) -> bool:
        by_default = self.recipe == AUTO and not self.model_fields_set & {"fraction", "folds", "pool"}
        return by_default if self.match_size is None else self.match_size

    @property
    def left_out(self) -> int:
        """Of how many of a round's shadows each record is."""
        assert self.folds
        return min(max(round((1 - self.fraction) * self.folds), 1), self.folds - 1)

    @property
    def wanted(self) -> range:
        """The most that may be trained."""
        return range(MOST_IN_A_BUDGET if self.count is None else self.count)

    @property
    def assured(self) -> int:
        """How many are trained even if time runs out, so that no budget gives less than `quick` alone does."""
        return QUICK_COUNT if self.quick else 0

    def usual_count(self, records: int, is_network: bool) -> int:
        """It follows from the work's size, and never from a clock, so a busy machine gives the same audit.

        There are at least two rounds, so that a held-out shadow leaves every record a shadow on each side.
        """
        size = self.folds or 2
        if is_network:
            return 2 * size
        affordable = min(_RECORDS_IN_ALL // records, _MOST_ESTIMATORS)
        return max(affordable // size * size, self.in_whole_rounds(_FEWEST_ESTIMATORS), 2 * size)

    def in_whole_rounds(self, count: int) -> int:
        return count + -count % (self.folds or 2)

    def sized_like(self, member_share: float) -> Self:
        """With the balanced folds that come nearest to that share of the records."""
        # A budget adds to the shadows that `quick` alone gives. It might end before a round of other folds did.
        count = QUICK_COUNT if self.quick and self.count is None else self.count
        if count is not None and count < 2 * _MOST_FOLDS:
            # One round of them all. Holding a shadow out takes a reference from each side, so each needs two.
            folds, least = max(count, 2), 2 if count >= 4 else 1
            designs = [(folds, left_out) for left_out in range(least, folds - least + 1)]
        else:
            designs = [(folds, left_out) for folds in range(2, _MOST_FOLDS + 1) for left_out in range(1, folds)]
        folds, left_out = min(designs, key=lambda design: abs(1 - design[1] / design[0] - member_share))
        as_pairs = 2 * left_out == folds and not (self.count or 0) % 2
        return self.model_copy(update={"fraction": 1 - left_out / folds, "folds": None if as_pairs else folds})

    @model_validator(mode="before")
    @classmethod
    def _few_if_quick(cls, given: Any) -> Any:
        if isinstance(given, dict) and not (given.get("minutes") or given.get("count") is not None):
            with suppress(ValidationError):  # The field's own check will say so.
                return (
                    given | {"count": QUICK_COUNT}
                    if TypeAdapter(bool).validate_python(given.get("quick", False))
                    else given
                )
        return given

    @field_validator("gpus_per_worker")
    @classmethod
    def _at_most_one_gpu(cls, gpus: float | None) -> float | None:
        if gpus is not None and not 0 <= gpus <= 1:
            raise ValueError("must be from 0 to 1, as a model trains on one GPU")
        return gpus

    @model_validator(mode="after")
    def _has_a_usable_count(self) -> Self:
        if self.paired and not self.matches_size and self.count and self.count % 2:
            raise ValueError(f"shadows come in complementary pairs, so ask for {self.count + 1}, not {self.count}")
        if self.folds and abs(1 - self.left_out / self.folds - self.fraction) > 0.01:
            raise ValueError(f"with {self.folds} folds, fraction must be a multiple of 1/{self.folds}")
        return self
