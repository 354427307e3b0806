"""sweep.json, as types, and the advice that follows from it."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from shadowgraph.metrics.intervals import Estimate
from shadowgraph.verdict.checks import percent
from shadowgraph.verdict.findings import Release

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Candidate:
    settings: dict[str, Any]
    test_score: float
    test_score_interval: Estimate
    test_score_change: Estimate | None
    """From the present model's, on the same records. None on a fresh split, which has others."""
    tpr: Estimate | None
    """None if it could not be measured. A dropped one's is a floor, from weaker attacks, so its upper limit is 1."""
    outcome: str
    """Of a gate with the sweep's ceiling."""
    reason: str
    is_current: bool = False
    dropped: str | None = None
    """Why it got no whole audit, in a word or two: a key of `DROPPED`."""
    shadows: int | None = None
    stripped: bool = False
    """Whether its file was audited without what prediction doesn't need."""

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"

    @property
    def status(self) -> str:
        """Whether it is under the ceiling."""
        judged = {"passed": "yes", "crossed": "no"}.get(self.outcome, "not shown")
        return f"dropped: {DROPPED[self.dropped]}" if self.dropped else judged

    @property
    def leak_in_words(self) -> str:
        if self.tpr is None or (self.dropped and self.dropped != "leaks"):
            return "-"
        if self.dropped:
            return f"at least {percent(self.tpr.low)}"
        return f"{percent(self.tpr.value)} ({percent(self.tpr.low)} to {percent(self.tpr.high)})"

    def __str__(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.settings.items())


DROPPED = {
    "useless": "no real model",
    "leaks": "leaks too much",
    "milder": "a stronger one leaks",
    "beaten": "a better one passed",
    "stopped": "the search ended",
}


@dataclass(frozen=True)
class Sweep:
    target: str
    quality_name: str
    fpr: float
    ceiling: float
    shadows: int
    models_trained: int
    candidates: list[Candidate]
    confirmations: list[Candidate]
    """Each on a fresh split."""
    change: str | None
    """What to do to the training code or data."""
    recommended: dict[str, Any] | None = None
    """One candidate's settings."""
    release: Release = "answers"
    """What the recommendation covers."""
    model: str | None = None
    """The recommended model's file or folder, within the sweep's own."""
    notes: tuple[str, ...] = ()

    @property
    def chosen(self) -> Candidate | None:
        return next((each for each in self.candidates if each.settings == self.recommended), None)

    def score_in_words(self, score: float) -> str:
        return percent(score) if self.quality_name == "accuracy" else f"{score:.3f}"

    def advice(self) -> list[str]:
        chosen, ceiling, current = self.chosen, f"the ceiling of {percent(self.ceiling)}", self.candidates[0]
        if chosen is None:
            return [f"No useful model that was tried is shown to be under {ceiling}.", self._nearest(), *self.notes]
        assert chosen.tpr and chosen.test_score_change
        given = "the model's file" if self.release == "file" else "the model's answers"
        share = f"The share of members who can be named from {given}"
        leak = f"{percent(chosen.tpr.value)} (at most {percent(chosen.tpr.high)}), which is under {ceiling}."
        if fresh := next((each.tpr for each in self.confirmations if each.settings == chosen.settings), None):
            leak += f" A second trial, on a fresh split of the records, confirmed that, with {percent(fresh.value)}."
        if chosen.is_current:
            return ["Keep the present settings.", f"{share} is {leak}", *self.notes]
        now = current.tpr and (current.leak_in_words if current.dropped else percent(current.tpr.value))
        before = f" from {now}" if now else ""
        scores = " to ".join(self.score_in_words(each.test_score) for each in (current, chosen))
        change = chosen.test_score_change
        cost = "a gain" if change.low > 0 else "a real cost" if change.high < 0 else "no more than chance could make"
        score = f"goes from {scores}. That difference is {cost}." if change.value else "stays as it is."
        strip = " Release the sweep's own file, which is stripped of what prediction doesn't need." * chosen.stripped
        return [
            f"{self.change}{strip}",
            f"{share} then goes{before} to {leak}",
            f"The test {self.quality_name} {score}",
            *self.notes,
        ]

    def _nearest(self) -> str:
        if self.confirmations:
            return f"{self.confirmations[0]} was under it, but not on a fresh split: {self.confirmations[0].reason}"
        if useless := [each for each in self.candidates if each.dropped == "useless"]:
            best = max(useless, key=lambda each: each.test_score)
            if best.test_score >= self.candidates[0].test_score_interval.low:
                return f"{best} scores about as well as the present model or better, and was dropped. {best.reason}"
        nearest = min(
            self.candidates,
            key=lambda each: (each.dropped == "useless", each.outcome == "crossed", each.tpr.value if each.tpr else 2),
        )
        return f"The nearest is {nearest}: {nearest.reason}"

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self), "notes": list(self.notes)}

    def to_json(self) -> bytes:
        return json.dumps(self.to_dict(), indent=1, allow_nan=False).encode()
