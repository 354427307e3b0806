"""The order in which a sweep audits its candidates, and when it gives one up.

A test score costs one fit, and an audit dozens. So the best scores are audited first, and the first that passes ends
the search: it is the one that auditing them all would choose.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from shadowgraph.progress import log
from shadowgraph.verdict.sweep import Candidate

_MOST_CONFIRMATIONS = 3  # Each is one more chance for a leaking model to pass by luck.

Settings = dict[str, Any]


class Trying(Protocol):
    def rank(self, wanted: list[Settings]) -> list[Candidate]:
        """With their test scores, and dropped if those show them to be useless."""

    def glance(self, candidates: list[Candidate]) -> list[Candidate]:
        """Dropped, where the least attack already names too many."""

    def audit(self, candidate: Candidate, may_give_up: bool) -> Candidate:
        """It may be dropped as soon as a few shadows show that it can't pass."""

    def confirm(self, candidate: Candidate, draw: int) -> Candidate | None:
        """On a fresh split. None if its figures rest on several splits already."""

    def deliver(self, candidate: Candidate) -> Candidate:
        """As the audit of its own file finds it."""


@dataclass
class Search:
    trials: Trying
    candidates: list[Candidate]
    """It starts with the present model, which has been audited."""
    audits_all: bool = False
    is_in_order: bool = False
    """Whether each setting's values come mildest first, as our own do."""
    confirmations: list[Candidate] = field(default_factory=list)
    chosen: Candidate | None = None

    def run(self, rounds: Iterable[list[Settings]]) -> None:
        """A round is tried only if those before it gave nothing to recommend."""
        judged = 0
        for wanted in rounds:
            ranked = self.trials.rank(wanted)
            self.candidates += ranked if self.audits_all else self.trials.glance(ranked)
            # The sort is stable, so of two that score alike, the one that needs no change comes first.
            for place in sorted(range(judged, len(self.candidates)), key=lambda n: -self.candidates[n].test_score):
                self.candidates[place] = self._judged(place)
            judged = len(self.candidates)
            if self._is_over:
                return

    @property
    def _is_over(self) -> bool:
        return self.chosen is not None or len(self.confirmations) >= _MOST_CONFIRMATIONS

    def _judged(self, place: int) -> Candidate:
        candidate = self.candidates[place]
        if not (candidate.dropped or candidate.is_current):
            candidate = self._audited(candidate, later=self.candidates[place + 1 :])
        if candidate.dropped or self._is_over or not candidate.passed:
            return candidate
        if fresh := self.trials.confirm(candidate, len(self.confirmations) + 1):
            self.confirmations.append(fresh)
        if fresh is None or fresh.passed:
            candidate = self.trials.deliver(candidate)
            self.chosen = candidate if candidate.passed else None
        return candidate

    def _audited(self, candidate: Candidate, later: list[Candidate]) -> Candidate:
        if self.audits_all:
            return self.trials.audit(candidate, may_give_up=False)
        if self.chosen:
            return replace(candidate, dropped="beaten", reason=f"{self.chosen} passed, and scores at least as well.")
        if self._is_over:
            reason = f"{_MOST_CONFIRMATIONS} better ones passed once and then failed, so one more could pass by luck."
            return replace(candidate, dropped="stopped", reason=reason)
        for other in (each for each in later if self.is_in_order and _differ_in_one_value(each, candidate)):
            if other.outcome == "crossed" or other.dropped == "leaks":
                return replace(candidate, dropped="milder", reason=f"It is milder than {other}, which leaks.")
        if (candidate := self.trials.audit(candidate, may_give_up=True)).dropped:
            log.info("Dropped %s. %s", candidate, candidate.reason)
        return candidate


def _differ_in_one_value(one: Candidate, other: Candidate) -> bool:
    ours, theirs = one.settings, other.settings
    return ours.keys() == theirs.keys() and sum(ours[name] != theirs[name] for name in ours) == 1
