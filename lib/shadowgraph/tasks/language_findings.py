"""A language model's own findings: how far it has moved from its base, and whether it repeats its records."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import numpy as np

from shadowgraph.attacks.signals import Signals, TokenStat
from shadowgraph.data.outputs.tokens import Tokens
from shadowgraph.data.subject import Spelling, Subject
from shadowgraph.metrics.intervals import Estimate, proportion
from shadowgraph.records import Floats, Rows
from shadowgraph.tasks.task import Remarks

_RISKIEST, _FEWEST_RECORDS = 50, 10
_FEWEST_TOKENS = 8  # Half of a shorter record is too little to be given, or to repeat.
_ROUNDING = 1e-3
_NEARLY_ALL = 0.9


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
    """It holds no text."""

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
    unanswered: float | None = None
    """The share of the samples that were empty or refused, if the target gave only text."""

    @property
    def seems_to_refuse(self) -> bool:
        return (self.unanswered or 0) >= _NEARLY_ALL


@runtime_checkable
class Doubting(Spelling, Protocol):
    def doubts(self, records: Iterable[str]) -> list[str]:
        """A sentence on each way in which training may have seen these records otherwise, and what would settle it."""


def language_findings(subject: Subject, target: Signals, riskiest_first: Rows) -> LanguageFindings:
    assert target.tokens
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
    repeats = _repeats(subject, own, base, riskiest_first)
    return LanguageFindings(len(own.own_T), gain, same, repeats, left_out, fit, subject.base_is_proven, doubts)


def repeated_share(model: Tokens) -> Floats:
    """Of each record's second half, the share that greedy decoding gives back when it is given the first half.

    It follows the record for exactly as long as each token is the model's first choice, so nothing need be generated.
    """
    given, ends = model.lengths // 2, model.lengths.copy()
    wrong_T = ~model.first_choice_T & (model.place_T >= given[model.record_T])
    np.minimum.at(ends, model.record_T[wrong_T], model.place_T[wrong_T])
    return (ends - given) / np.maximum(model.lengths - given, 1)


def _repeats(subject: Subject, own: Tokens, base: Tokens | None, ranked: Rows) -> list[Repeats]:
    if own.top_T is None:
        return []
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


def _on_text_alone(found: LanguageFindings) -> list[str]:
    if found.unanswered is None:
        return []
    weaker = (
        "The target gave only text, which shows far less than log-probabilities do: on a test model, its AUC was 0.78 "
        "where theirs was 0.97. Whoever gets more than this endpoint gives can do better than these figures."
    )
    silent = f"{found.unanswered:.1%} of the samples were empty or refused, which is no evidence of privacy."
    if found.seems_to_refuse:
        silent = f"The server seems to refuse, as its answers are empty or much the same for every prompt. {silent}"
    return [weaker, *[silent] * (found.unanswered >= _ROUNDING)]


def remarks_on(found: LanguageFindings) -> Remarks:
    doubt = None
    if found.same_as_base:
        doubt = (
            "The target gives the same outputs as its base, so it shows no fine-tuning at all. If it was fine-tuned, "
            "this audit is void: give the model from before that as the base."
        )
    elif found.gain is not None and found.gain <= 0:
        doubt = (
            "The target fits these records no better than its base does. Check that it was fine-tuned from that base, "
            "and that the records are written as training wrote them."
        )
    return Remarks(
        limits=["They are about the fine-tuning. They say nothing of what the base model saw in pre-training."],
        notes=[*found.left_out, *_on_text_alone(found)],
        has_strong_attack=found.gain is not None or found.unanswered is not None,
        is_of_text_alone=found.unanswered is not None,
        seems_to_refuse=found.seems_to_refuse,
        is_untuned=found.same_as_base,
        doubt_of_base=doubt,
        doubt_of_tokens=" ".join(found.doubts) or None,
        takes_sample_weights=False,
        counts_near_copies=True,
        tokens=found.tokens,
        base_fit=found.base_fit or 0.0,
        repeats=found.repeats,
    )
