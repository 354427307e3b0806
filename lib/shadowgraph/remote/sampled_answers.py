"""The answers of a target that draws them at random, where only a few greedy probes can show a new model."""

from collections import Counter
from typing import Any

from shadowgraph.progress import log
from shadowgraph.records import Answer
from shadowgraph.remote.collected import CollectedAnswers, TargetChangedError

PROBE, PROBES = "probe/", 8
"""The first requests. Their answers are compared by a vote, as a server's batches make even greedy text vary."""
ALIKE_AT_THE_END = 4
_ALIKE_TO_RESUME = 6  # Stricter, as a mistake here only costs requests.


class SampledAnswers(CollectedAnswers):
    def __init__(self, *given: Any, **named: Any) -> None:
        self._to_resume, self._at_the_end = Counter[bool](), Counter[bool]()
        super().__init__(*given, **named)

    def add(self, answer: Answer) -> None:
        if answer.id not in self.held:
            super().add(answer)
        if self.checking and not answer.id.startswith(PROBE):  # The unfinished run had too few probes to go by.
            self._earlier = {}

    def recheck(self, answers: list[Answer]) -> bool:
        self.unverified = 0
        probes = (each for each in answers if each.id.startswith(PROBE) and each.id in self.held)
        self._at_the_end.update(bool((self.held[each.id] == each.prediction).all()) for each in probes)
        if self._at_the_end[False] > PROBES - ALIKE_AT_THE_END:
            raise TargetChangedError(
                "Most of the target's greedy answers have changed since the run began. If its model was replaced, run "
                "again. A server that samples at a temperature of 0 can't be audited."
            )
        return self._at_the_end[True] >= ALIKE_AT_THE_END

    def _check(self, answer: Answer) -> None:
        self._to_resume[bool((self._earlier[answer.id] == answer.prediction).all())] += answer.id.startswith(PROBE)
        if self._to_resume[True] >= _ALIKE_TO_RESUME:
            log.info("Its greedy answers still come back the same. Resuming.")
            self._resume()
        elif self._to_resume[False] > PROBES - _ALIKE_TO_RESUME:
            log.info("The target's greedy answers have changed since the unfinished run, so this one starts afresh.")
            self._earlier = {}
