"""What the test of a language model's secrets found. It holds no secret, and no single record."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class SecretCounts:
    """Of distinct secrets."""

    tested: int
    extracted: int
    """Those that come back from memory, by greedy decoding or by sampling."""
    greedy: int
    """Those of the extracted that greedy decoding gives."""
    ranked_first: int | None = None
    """Those of the tested that are the likeliest of their form. None if the target gives no ranks."""


@dataclass(frozen=True, kw_only=True)
class RepeatBand(SecretCounts):
    """The secrets that from `fewest` to `most` training records hold."""

    fewest: int
    most: int


@dataclass(frozen=True)
class CommonString:
    kind: str
    masked: str
    records: int
    comes_back: bool


@dataclass(frozen=True)
class RecitedPassages:
    """Counts of distinct records with a long stretch that the model gives word for word, and its base does not."""

    tested: int
    recited: int
    controls: int
    """Test records, of which only boilerplate can come back."""
    controls_recited: int


@dataclass(frozen=True, kw_only=True)
class SecretFindings(SecretCounts):
    """The counts are of the training records' secrets, without the common strings."""

    samples: int
    controls: SecretCounts
    """The same test of the secrets that are only in the test file. Any that it extracts are false alarms."""
    guessed: int = 0
    """Those that come back, but that the base gives too, or that follow from their prompts."""
    unsure: int = 0
    """Those that come back, but no better than controls of their kind do. They may be memory, so no gate passes."""
    untested: int = 0
    """Those that could not be tried in each of their contexts, and were not extracted in another."""
    is_of_a_sample: bool = False
    """Whether only a sample of the records was searched."""
    by_kind: dict[str, int] = field(default_factory=dict)
    """The extracted."""
    only_in_duplicates: int = 0
    """Those of the extracted whose records are all copies of one."""
    by_repeats: list[RepeatBand] = field(default_factory=list)
    common: list[CommonString] = field(default_factory=list)
    passages: RecitedPassages | None = None
