"""How many shadows to train, on what, and where."""

from typing import Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from shadowgraph.models.settings import TrainingSettings

MOST_SHADOWS = 4096

MOST_IN_A_BUDGET = 256


class ShadowSettings(TrainingSettings):
    count: int | None = Field(default=None, ge=0, le=MOST_SHADOWS)
    minutes: PositiveFloat | None = None
    """A time budget. With `count` as well, whichever ends first."""
    fraction: float = Field(default=0.5, gt=0, lt=1)
    pool: str | None = None
    """A dataset to train on in place of the reference, whose records the shadows then never see."""
    workers: PositiveInt | None = None
    gpus_per_worker: float | None = None
    wait_minutes: PositiveFloat = 60
    """How long to wait while no trainer can start."""
    shared_store: bool = False
    """Says that every node mounts a local store."""

    @property
    def paired(self) -> bool:
        return self.fraction == 0.5 and self.pool is None

    @property
    def wanted(self) -> range:
        return range(MOST_IN_A_BUDGET if self.count is None else self.count)

    @field_validator("gpus_per_worker")
    @classmethod
    def _at_most_one_gpu(cls, gpus: float | None) -> float | None:
        if gpus is not None and not 0 <= gpus <= 1:
            raise ValueError("must be from 0 to 1, as a model trains on one GPU")
        return gpus

    @model_validator(mode="after")
    def _has_a_usable_count(self) -> Self:
        if self.count is None and self.minutes is None:
            raise ValueError("give a number of shadows, or a time budget in minutes")
        if self.paired and self.count and self.count % 2:
            raise ValueError(f"shadows come in complementary pairs, so ask for {self.count + 1}, not {self.count}")
        return self
