"""How to reach a remote target."""

from typing import Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from shadowgraph.settings import Settings
from shadowgraph.targets.endpoint import HttpUrl, request_headers
from shadowgraph.targets.feed import FeedFields, Paging
from shadowgraph.targets.fields import Outputs
from shadowgraph.targets.queries import QuerySettings


class RemoteSettings(Settings):
    """None of these but the address affects what the target answers."""

    url: HttpUrl
    rate: PositiveFloat
    records: PositiveInt | None = None
    requests: PositiveInt | None = None
    token_env: str | None = None
    headers_env: dict[str, str] = Field(default_factory=dict)
    actors: int = Field(default=2, ge=1, le=64)
    timeout: PositiveFloat = 30
    retries: NonNegativeInt = 10
    longest_pause: PositiveFloat = 3600
    answer_tolerance: PositiveFloat = 0.05

    def headers(self) -> dict[str, str]:
        return request_headers(self.token_env, self.headers_env)

    def identity(self) -> dict[str, object]:
        return self.model_dump(exclude={*RemoteSettings.model_fields, "coverage", "batch_size"} - {"url"})


class FeedSettings(RemoteSettings):
    coverage: float | None = Field(default=None, gt=0, le=1)
    outputs: Outputs = "probabilities"
    fields: FeedFields = FeedFields()
    paging: Paging | None = None

    @model_validator(mode="after")
    def _has_an_end(self) -> Self:
        if not (self.records or self.requests or self.coverage or self.paging):
            raise ValueError("say when to stop, with at least one of records, requests and coverage")
        if self.coverage and self.paging:
            raise ValueError("coverage is estimated from random draws, so it can't stop a paged feed")
        return self


class EndpointSettings(RemoteSettings, QuerySettings):
    pass


class PredictionsSettings(Settings):
    predictions: str = Field(min_length=1)
