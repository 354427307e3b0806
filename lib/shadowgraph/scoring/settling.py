"""What is settled on a fair sample of the records, for them all: the default attack, and who is at risk from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from shadowgraph.attacks.network import Scorer
from shadowgraph.attacks.risk import Evidence, estimate_risk, fit_risk
from shadowgraph.attacks.suite import AttackScores, default_of, fallback
from shadowgraph.scoring.one_block import Attacked


@dataclass(frozen=True)
class Settled:
    default: str
    risk: Scorer | None
    risk_of_people: Scorer | None

    @classmethod
    def on(cls, blocks: Sequence[Attacked], fpr: float) -> Self:
        blocks = blocks[:1] if blocks[0].on_pool else blocks  # The first has the pool.
        default = default_of([each.records for each in blocks]) if len(blocks) > 1 else blocks[0].records.default
        of_records = [(each.evidence, each.records) for each in blocks if each.evidence]
        of_people = [(each.of_people, each.people) for each in blocks if each.of_people and each.people]
        return cls(default, *(fit_risk(each, default, fpr) if each else None for each in (of_records, of_people)))

    def applied_to(self, block: Attacked) -> Attacked:
        records = _with_risk(block.records, block.evidence, self.risk)
        people = block.people and _with_risk(block.people, block.of_people, self.risk_of_people)
        return replace(block, records=records, people=people, evidence=None, of_people=None).led_by(self.default)


def _with_risk(scores: AttackScores, evidence: Evidence | None, log_odds: Scorer | None) -> AttackScores:
    return replace(scores, risk=estimate_risk(evidence, log_odds)) if evidence and log_odds else scores


def reconsidered(whole: Attacked) -> Attacked:
    """A leak in a few records may show in no sample. The risk is then unknown, as it was fitted to another attack."""
    records = whole.records
    if (
        whole.on_pool
        or records.default != fallback(records.scores)
        or (best := default_of([records])) == records.default
    ):
        return whole
    people = whole.people and replace(whole.people, risk=None)
    return replace(whole, records=replace(records, risk=None), people=people).led_by(best)
