"""How the attacks are measured and reported."""

import re

from pydantic import field_validator

from shadowgraph.settings import Names, Settings, option

_ALWAYS_REPORTED_FPRS = (0.001, 0.01)


class ScoreSettings(Settings):
    fpr: float = option(0.01, "The false-positive rate at which to report the leak and flag records.", gt=0, lt=1)
    prior: float = option(0.1, "A realistic share of members, at which the attack's precision is given.", gt=0, lt=1)
    what_if: bool = option(True, "Also attack rounded, top-5 and label-only outputs.")
    truth: str | None = option(None, "The true membership: a table of id and member, or a list of ids.", "FILE")
    summary_only: bool = option(False, "Name no record, person or small group in the report or log. Tables still do.")
    set_aside: float = option(
        0, "The share of known non-members that fix the flags' threshold, and are left out of the figures.", ge=0, lt=1
    )
    sensitive: Names = option([], "Measure how much the model helps someone to guess this feature.", "COLUMN")
    secrets: list[str] = option([], "A regular expression for more secrets in a language model's records.", "PATTERN")
    secret_samples: int = option(100, "A secret is extracted if this many samples probably hold it.", ge=1, le=10**6)

    @field_validator("secrets")
    @classmethod
    def _are_patterns(cls, patterns: list[str]) -> list[str]:
        for number, pattern in enumerate(patterns, 1):
            try:
                re.compile(pattern)
            except re.error as error:  # Its message may quote the pattern, which may be a secret itself.
                raise ValueError(
                    f"pattern {number} is no regular expression, at character {(error.pos or 0) + 1}"
                ) from None
        return patterns

    @property
    def rates(self) -> list[float]:
        return sorted({*_ALWAYS_REPORTED_FPRS, self.fpr})
