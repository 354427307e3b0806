"""How fast a server is asked, and when to stop. They are apart so that --help imports no client."""

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from shadowgraph.settings import Settings, option

USUAL_RETRIES = 10


class PaceSettings(Settings):
    rate: PositiveFloat = option(..., "The most requests a second, over all actors, retries included.")
    records: PositiveInt | None = option(None, "Stop at this many distinct records. An endpoint gets a random sample.")
    requests: PositiveInt | None = option(None, "Stop after this many requests.")
    token_env: str | None = option(None, "The variable that holds a bearer token.", "VARIABLE")
    actors: int = option(2, "How many processes share the rate, each with up to 16 connections.", ge=1, le=64)
    timeout: PositiveFloat = option(30, "Seconds to wait for an answer.")
    retries: NonNegativeInt = option(USUAL_RETRIES, "Failures in a row to put up with.")
    longest_pause: PositiveFloat = option(3600, "Stop, to be resumed later, if told to wait more seconds than this.")
    answer_tolerance: PositiveFloat = option(0.05, "How far a repeat may differ before the model counts as changed.")


class ScrapeSettings(PaceSettings):
    coverage: float | None = option(None, "Stop at this estimated share of a random feed. 1 is all.", gt=0, le=1)
