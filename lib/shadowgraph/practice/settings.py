"""How the practice target behaves."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from shadowgraph.settings import Settings, option

Fault = Literal["error", "broken", "hang", "drop", "throttle"]


class ServerSettings(Settings):
    rate: PositiveFloat = option(200, "The most requests a second that it answers.")
    announce_limit: bool = option(True, "Send the RateLimit and Retry-After headers.")
    submission_ids: PositiveInt = option(1000, "How many ids the judge wants.")
    token: str | None = Field(default=None, repr=False)
    faults: dict[Fault, NonNegativeFloat] = option(
        {}, "The share of requests that meets each fault.", "error|broken|hang|drop|throttle=SHARE"
    )

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if sum(self.faults.values()) > 1:
            raise ValueError("the faults' shares add up to more than 1")
        return self
