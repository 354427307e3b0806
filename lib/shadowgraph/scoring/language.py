"""A language model's own findings: how far it has moved from its base, and whether it repeats its records."""

from collections.abc import Iterable
from typing import Protocol, runtime_checkable

import numpy as np

from shadowgraph.attacks.signals import Signals, TokenStat
from shadowgraph.data.subject import Spelling, Subject
from shadowgraph.data.tokens import Tokens
from shadowgraph.metrics.intervals import proportion
from shadowgraph.records import Floats, Rows
from shadowgraph.scoring.scored import Judged
from shadowgraph.verdict.language import LanguageFindings, Repeats

_RISKIEST, _FEWEST_RECORDS = 50, 10
_FEWEST_TOKENS = 8
_ROUNDING = 1e-3


@runtime_checkable
class Doubting(Spelling, Protocol):
    def doubts(self, records: Iterable[str]) -> list[str]:
        """A sentence on each way in which training may have seen these records otherwise, and what would settle it."""


def language_findings(subject: Subject, target: Signals, judged: Judged) -> LanguageFindings | None:
    if target.tokens is None:
        return None
    own, base, truth, inputs = target.tokens.own, target.tokens.base, subject.truth, subject.inputs
    left_out, doubts = [], []
    if isinstance(subject.spelling, Doubting) and inputs:
        records = [inputs[row] for row in range(len(inputs))]
        left_out, doubts = subject.spelling.left_out(records), subject.spelling.doubts(records)
    gain, same, fit = None, False, None
    if base:
        gain = float(target[TokenStat.GAIN][truth.member if truth and truth.member.any() else slice(None)].mean())
        same = bool(np.abs(own.own_T - base.own_T).mean() < _ROUNDING)
        fit = float(base.own_T.mean(dtype=np.float64))
    repeats = _repeats(subject, own, base, judged)
    return LanguageFindings(len(own.own_T), gain, same, repeats, left_out, fit, subject.base_is_proven, doubts)


def repeated_share(model: Tokens) -> Floats:
    """Of each record's second half, the share that greedy decoding gives back when it is given the first half.

    It follows the record for exactly as long as each token is the model's first choice, so nothing need be generated.
    """
    given, ends = model.lengths // 2, model.lengths.copy()
    wrong_T = ~model.first_choice_T & (model.place_T >= given[model.record_T])
    np.minimum.at(ends, model.record_T[wrong_T], model.place_T[wrong_T])
    return (ends - given) / np.maximum(model.lengths - given, 1)


def _repeats(subject: Subject, own: Tokens, base: Tokens | None, judged: Judged) -> list[Repeats]:
    if own.top_T is None:
        return []
    ranked = np.lexsort((-judged.scores, -judged.scores if judged.risk is None else -judged.risk))
    ranked, truth = ranked[own.lengths[ranked] >= _FEWEST_TOKENS], subject.truth
    groups: dict[str, Rows] = {"the riskiest records": ranked[:_RISKIEST], "all records": ranked}
    if truth and truth.member.any():
        members, others = ranked[truth.member[ranked]], ranked[(truth.known & ~truth.member)[ranked]]
        groups = {"the riskiest members": members[:_RISKIEST], "the riskiest non-members": others[:_RISKIEST]}
        groups |= {"all members": members, "all non-members": others}
    models = {"This model": own, "The base": base}
    shares = {name: repeated_share(each) for name, each in models.items() if each and each.top_T is not None}
    return [
        # A share varies no more than a coin does, so a proportion's interval is a safe one.
        Repeats(model, records, len(rows), proportion(share[rows].sum(), len(rows)), int((share[rows] == 1).sum()))
        for records, rows in groups.items()
        if len(rows) >= _FEWEST_RECORDS
        for model, share in shares.items()
    ]
