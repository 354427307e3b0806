"""What a run found that only a language model has. It holds no text."""

from dataclasses import dataclass, field

from shadowgraph.metrics.intervals import Estimate


@dataclass(frozen=True)
class Repeats:
    """What a model writes, taking its likeliest token each time, when it is given the first half of some records."""

    model: str
    records: str
    count: int
    share: Estimate
    """Of a record's second half, how much comes back before the first wrong token, on average."""
    whole: int
    """The records whose second half all comes back."""


@dataclass(frozen=True)
class LanguageFindings:
    tokens: int
    gain: float | None
    """The mean log-probability over the base's: on the members, if they are known. None without a base."""
    same_as_base: bool
    repeats: list[Repeats] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """A sentence on each part of the records that was not scored."""
    base_fit: float | None = None
    """The base's mean log-probability of a token. On the same tokens, it tells one base from another."""
    base_is_proven: bool = False
    """Whether the base's weights were compared with the target's."""
    doubts: list[str] = field(default_factory=list)
    """Ways in which training may have seen other tokens than were scored, each with what would settle it."""
