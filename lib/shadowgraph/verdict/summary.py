"""summary.json, as types. The page, the history, the baseline and the gate all read this."""

import json
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any, Literal, Self

from pydantic import TypeAdapter

from shadowgraph.errors import AuditError, GateCrossedError
from shadowgraph.verdict.findings import BASIS_IN_WORDS, Findings

FORMAT_VERSION = 1

Level = Literal["serious", "leak", "none_found", "no_members_seen", "inconclusive", "not_measured"]


@dataclass(frozen=True)
class Verdict:
    level: Level
    headline: str
    detail: str
    tolerable: bool = False
    """Whether a leak is shown to be slight, or to be under the ceilings that were set."""
    of_membership: "Verdict | None" = None
    """The verdict of the attacks alone, where stored records or secrets that come back have overruled it."""

    @property
    def figures_hold(self) -> bool:
        return (self.of_membership or self).level in ("serious", "leak", "none_found")


@dataclass(frozen=True)
class GateResult:
    outcome: Literal["passed", "crossed", "undecided"]
    reason: str
    wants_shadows: bool = False
    """Whether more shadows could decide it."""

    @property
    def heading(self) -> str:
        ending = {"passed": "passed", "crossed": "was crossed", "undecided": "can't be judged"}[self.outcome]
        return f"The leakage gate {ending}"

    def __str__(self) -> str:
        return f"{self.heading}: {self.reason}"

    def enforce(self) -> None:
        if self.outcome == "crossed":
            raise GateCrossedError(str(self))
        if self.outcome == "undecided":  # A gate that can't be judged must not look as if it passed.
            raise AuditError(str(self))


@dataclass(frozen=True)
class Difference:
    figure: str
    before: float
    now: float
    noise: float
    """A smaller difference may be chance."""
    attack: str | None = None
    """Whose figure it is. None for the share that is flagged."""

    @property
    def rise(self) -> float:
        return self.now - self.before

    def __str__(self) -> str:
        return f"{self.figure} went from {self.before:.3f} to {self.now:.3f}, where noise is up to {self.noise:.3f}."


@dataclass(frozen=True)
class Change:
    previous_run: str
    outcome: Literal["rose", "fell", "within_noise", "incomparable"]
    sentence: str
    differences: list[Difference]
    also_changed: list[str]
    """In the audit itself. These can move the figures too."""
    answers_changed: float | None
    """The share of the records in both runs that the target now answers differently."""
    since_baseline: bool = False
    """Whether the earlier run is the audit's baseline, or only its latest."""
    attack: str | None = None
    """The one that was followed."""


@dataclass(frozen=True)
class ClaimTest:
    """Of a claim that the recipe is differentially private."""

    epsilon: float | None
    """None if nothing was claimed, and the target's own training had canaries."""
    delta: float
    canaries: int
    guesses: int
    right: int
    lower_bound: float
    """On the recipe's true epsilon, at 95%."""
    highest_bound: float
    """What that would be, were every guess right."""
    bound_without_noise: float | None = None
    """What it is with Opacus's noise turned off, if that was tried and made any difference."""

    def __str__(self) -> str:
        return (
            f"In one training run with {self.canaries:,} canaries, {self.right:,} of {self.guesses:,} guesses were "
            f"right, so epsilon is at least {self.lower_bound:.2f} at delta {self.delta:g}."
        )


@dataclass(frozen=True, kw_only=True)
class RunContext:
    """What the scores alone don't say."""

    target: str
    reproduce: dict[str, Any] = field(default_factory=dict)
    note: str | None = None
    scrape: dict[str, Any] | None = None
    match: dict[str, int] | None = None
    shadows_trained: int = 0
    shadow_recipe: str | None = None
    shadows_use_views: bool = False
    """Whether they were trained on, or asked about, further views of the records."""
    records_in_both: int = 0
    """Rows of the test file that are in the training file too, and so are not counted as non-members."""
    in_both_by_outputs: bool = False
    """Whether only their outputs say so. Then strangers whom every model treats alike are among them."""
    owner: str | None = None
    auditor: str | None = None
    purpose: str | None = None
    advice: str | None = None
    """What usually cuts a leak in this kind of model."""
    claim: ClaimTest | None = None


@dataclass(frozen=True, kw_only=True)
class RunSummary(Findings, RunContext):
    """Stored runs must stay readable, so a field that is added has a default."""

    run_id: str
    created: str
    verdict: Verdict
    gate: GateResult | None = None
    change: Change | None = None
    limits: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Those of the limits that the terminal prints too."""

    @property
    def name(self) -> str:
        """Runs of one name are compared with each other."""
        return audit_name(self.reproduce.get("config", {})) or self.target

    @property
    def basis_in_words(self) -> str:
        return str(self.stand_ins or BASIS_IN_WORDS[self.basis])

    @property
    def in_both_in_words(self) -> str:
        count, nearly = self.records_in_both, ", or nearly" if self.remarks.counts_near_copies else ""
        if count == 1:
            rows, have, copies, left_out = "1 test row", "has", "a copy", "is not counted as a non-member"
        else:
            rows, have, copies, left_out = f"{count:,} test rows", "have", "copies", "are not counted as non-members"
        if self.in_both_by_outputs:
            return f"{rows} {have} a member's outputs in every model, as {copies} would or by chance, and {left_out}."
        return f"{rows} {'is a training row' if count == 1 else 'are training rows'} too{nearly}, and {left_out}."

    @property
    def detail_beside_gate(self) -> str:
        """The verdict's, without a broken rule that the gate's outcome tells too."""
        return " ".join(self.verdict.detail.replace(self.gate.reason if self.gate else "", "").split())

    def to_dict(self) -> dict[str, Any]:
        """With what is derived too, for programs that read the file."""
        values, leading = asdict(self), self.leading
        tpr = leading and leading.at(self.fpr).figure
        headline = leading and {"attack": self.headline_attack, "auc": asdict(leading.auc), "tpr": tpr and asdict(tpr)}
        first = {name: values[name] for name in ("run_id", "created", "verdict", "gate")}
        derived = {"headline": headline, "basis_in_words": self.basis_in_words}
        return {"format_version": FORMAT_VERSION, **first, **derived, **values}

    def to_json(self) -> bytes:
        return json.dumps(self.to_dict(), indent=1, allow_nan=False).encode()

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        """Raises ValueError if they are not a summary's. Fields that it doesn't know are ignored."""
        summary: Self = _schema().validate_python(values)
        return summary


@cache
def _schema() -> TypeAdapter[Any]:
    return TypeAdapter(RunSummary)


def audit_name(config: dict[str, Any]) -> str | None:
    """`config` is without its secrets, as a summary holds it."""
    target = config.get("target", {})
    return config.get("name") or next(filter(None, map(target.get, ("url", "predictions", "weights", "model"))), None)
