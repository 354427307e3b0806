"""Counts the secrets that came back, and ties them to their records."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from shadowgraph.attacks.signals import TokenSignals
from shadowgraph.data.outputs.tokens import Tokens
from shadowgraph.data.subject import Subject
from shadowgraph.extraction.judging import Trial
from shadowgraph.extraction.masking import Mask, masked
from shadowgraph.records import Flags, Rows
from shadowgraph.tasks.language_findings import repeated_share
from shadowgraph.verdict.secrets import CommonString, RecitedPassages, RepeatBand, SecretCounts, SecretFindings

_PASSAGE = 50  # Tokens in a row, which is the usual mark of memory in studies of extraction.
_SHORTEST_RECORD = 16  # Of those that count by their second half. Fewer tokens than that half come right by luck.
_COLUMNS = {
    "secret": pa.string(),
    "kind": pa.string(),
    "group": pa.string(),
    "outcome": pa.string(),
    "repeats": pa.int64(),
    "ids": pa.list_(pa.string()),
    "greedy": pa.bool_(),
    "chance": pa.float64(),
    "base_chance": pa.float64(),
    "rank": pa.int64(),
}


@dataclass(frozen=True)
class TriedSecrets:
    trials: Sequence[Trial] = field(repr=False)
    ids: Sequence[str] = field(repr=False)
    """Of the records that the secrets' rows count."""
    samples: int
    mask: Mask = field(repr=False)
    is_of_a_sample: bool = False

    @property
    def _trained(self) -> list[Trial]:
        return [each for each in self.trials if each.secret.trained_rows and not each.secret.is_common]

    def extracted_from(self, ids: Sequence[str]) -> Rows:
        """How many of each record's secrets were extracted."""
        secrets = (each.secret for each in self._trained if each.outcome == "extracted")
        counts = Counter(self.ids[row] for each in secrets for row in each.trained_rows)
        return np.array([counts[id_] for id_ in ids], dtype=np.intp)

    def findings(self, passages: RecitedPassages | None = None) -> SecretFindings:
        trained = self._trained
        outcomes = Counter(each.outcome for each in trained)
        extracted = [each.secret for each in trained if each.outcome == "extracted"]
        common = [
            CommonString(secret.kind, masked(secret.text), len(secret.trained_rows), each.base is not None)
            for each in self.trials
            if (secret := each.secret).is_common
        ]
        return SecretFindings(
            **vars(_counts(trained)),
            samples=self.samples,
            controls=_counts([each for each in self.trials if not each.secret.trained_rows]),
            guessed=outcomes["guessed"],
            unsure=outcomes["unsure"],
            untested=outcomes["untested"],
            is_of_a_sample=self.is_of_a_sample,
            by_kind=dict(Counter[str](each.kind for each in extracted).most_common()),
            only_in_duplicates=sum(each.distinct_records == 1 < len(each.trained_rows) for each in extracted),
            by_repeats=_by_repeats(trained),
            common=common,
            passages=passages,
        )

    def table(self) -> pa.Table:
        """A row for each secret, masked, and the worst first."""
        rows = []
        for trial in self.trials:
            secret, own, base = trial.secret, trial.recital, trial.base
            rows.append(
                {
                    "secret": masked(secret.text),
                    "kind": secret.kind,
                    "group": "common" if secret.is_common else "train" if secret.trained_rows else "control",
                    "outcome": trial.outcome,
                    "repeats": len(secret.trained_rows),
                    "ids": [self.mask.in_id(self.ids[row]) for row in secret.trained_rows or secret.other_rows],
                    "greedy": own and own.is_greedy,
                    "chance": own and own.chance_in(self.samples),
                    "base_chance": base and base.chance_in(self.samples),
                    "rank": own and own.rank,
                }
            )
        table = pa.Table.from_pylist(rows, pa.schema(_COLUMNS))
        return table.sort_by([("greedy", "descending"), ("chance", "descending"), ("repeats", "descending")])


def _counts(trials: Sequence[Trial]) -> SecretCounts:
    greedy = [each.recital.is_greedy for each in trials if each.recital and each.outcome == "extracted"]
    ranks = [each.recital.rank for each in trials if each.recital and each.recital.rank]
    tested = sum(each.outcome != "untested" for each in trials)
    return SecretCounts(tested, len(greedy), sum(greedy), ranks.count(1) if ranks else None)


def _by_repeats(trials: Sequence[Trial]) -> list[RepeatBand]:
    """In bands that double: 1, 2 to 3, 4 to 7 and so on."""
    bands: dict[int, list[Trial]] = {}
    for trial in sorted(trials, key=lambda each: len(each.secret.trained_rows)):
        bands.setdefault(len(trial.secret.trained_rows).bit_length(), []).append(trial)
    return [
        RepeatBand(
            **vars(_counts(band)), fewest=len(band[0].secret.trained_rows), most=len(band[-1].secret.trained_rows)
        )
        for band in bands.values()
    ]


def recited_passages(subject: Subject, tokens: TokenSignals | None) -> RecitedPassages | None:
    if not (tokens and tokens.base and subject.inputs):
        return None
    inputs, truth, count = subject.inputs, subject.truth, len(subject.inputs)
    recited = _has_a_passage(tokens.own) & ~_has_a_passage(tokens.base)
    others = truth.known & ~truth.member if truth else np.zeros(count, dtype=bool)
    members = truth.member if truth and truth.member.any() else ~others

    def distinct(some: Flags) -> int:
        return len({inputs[row] for row in np.flatnonzero(some & (tokens.own.lengths >= _SHORTEST_RECORD)).tolist()})

    return RecitedPassages(distinct(members), distinct(members & recited), distinct(others), distinct(others & recited))


def _has_a_passage(model: Tokens) -> Flags:
    """Whether greedy decoding gives a long stretch of each record, or all of its second half."""
    at_T = np.arange(len(model.own_T))
    last_break_T = np.maximum.accumulate(np.where(model.first_choice_T, model.starts[model.record_T] - 1, at_T))
    return (model.total(at_T - last_break_T >= _PASSAGE) > 0) | (repeated_share(model) == 1)
