"""What is settled on a fair sample of the records, for them all: the default attack, and who is at risk from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shadowgraph.attacks.calibration import threshold_for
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
        # The fallback flags the records that any model is surest of, which says nothing of who is exposed.
        scores = blocks[0].records.scores
        attack = "learned" if default == fallback(scores) and "learned" in scores else default
        return cls(default, *(fit_risk(each, attack, fpr) if each else None for each in (of_records, of_people)))

    def applied_to(self, block: Attacked) -> Attacked:
        records = _with_risk(block.records, block.evidence, self.risk)
        people = block.people and _with_risk(block.people, block.of_people, self.risk_of_people)
        return replace(block, records=records, people=people, evidence=None, of_people=None).led_by(self.default)


def _with_risk(scores: AttackScores, evidence: Evidence | None, log_odds: Scorer | None) -> AttackScores:
    return replace(scores, risk=estimate_risk(evidence, log_odds)) if evidence and log_odds else scores


def reconsidered(whole: Attacked, fpr: float) -> Attacked:
    """A leak in a few records may show in no sample."""
    records = whole.records
    if (
        whole.on_pool
        or records.default != fallback(records.scores)
        or (best := default_of([records])) == records.default
    ):
        return whole
    whole = whole.led_by(best)
    people = whole.people and _with_shown_risk(whole.people, fpr)
    return replace(whole, records=_with_shown_risk(whole.records, fpr), people=people)


def _with_shown_risk(found: AttackScores, fpr: float) -> AttackScores:
    """Nor could the sample teach who is at risk. So none has less than its own held-out shadows showed."""
    scores_HN, members_HN = found.scores[found.default].held_out_HN, found.members_HN
    if found.risk is None or scores_HN is None or members_HN is None:
        return found
    flagged = ((scores_HN > threshold_for(scores_HN[~members_HN], fpr)) & members_HN).sum(axis=0)
    return replace(found, risk=np.maximum(found.risk, flagged / np.maximum(members_HN.sum(axis=0), 1)))
