"""A causal language model. Its outputs are a log-probability for each token, and the text is its own label."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
import pyarrow as pa
import scipy.special

from shadowgraph.attacks import token_scores
from shadowgraph.attacks.signals import Signals, TokenSignals, TokenStat
from shadowgraph.data.labels.kinds import LabelKind, NoLabel
from shadowgraph.data.outputs import tokens
from shadowgraph.data.outputs.predictions import PredictionTable
from shadowgraph.data.outputs.tokens import check_against_base, check_lengths, tokens_of
from shadowgraph.data.subject import Subject
from shadowgraph.errors import InputError
from shadowgraph.inputs import Passages
from shadowgraph.metrics.control import Control, run_text_controls
from shadowgraph.metrics.sanity import FEWEST_TO_JUDGE
from shadowgraph.progress import log
from shadowgraph.records import Floats, Predictions, Rows, rows_of
from shadowgraph.tasks.continuations import Continuations
from shadowgraph.tasks.language_findings import language_findings, remarks_on
from shadowgraph.tasks.task import KnownRecords, Remarks, Task

_WORSE_BEYOND_ROUNDING = -0.01


class NotAsTrainedError(InputError):
    """Training can't have scored the tokens that were scored here."""


@dataclass(frozen=True)
class Language(Task):
    base: Predictions | None
    rejected: dict[str, int] = field(default_factory=dict)
    """Of each preference pair, how many of its last tokens are the rejected answer's. Training lowers those."""

    name: ClassVar[str] = "language"
    title: ClassVar[str] = "language model"
    quality_name: ClassVar[str] = "mean log-probability"
    labels: ClassVar[LabelKind] = NoLabel()
    outputs: ClassVar[str] = "a log-probability for each token"
    shadows_are_costly: ClassVar[bool] = True  # Each is a fine-tune, and the base alone shows most leaks.
    outputs_reveal_records: ClassVar[bool] = True  # Whoever has the model can rebuild the texts from them.
    is_scored_in_blocks: ClassVar[bool] = False
    same_within: ClassVar[float] = 0.001  # An answer is a mean over many tokens.

    @staticmethod
    def recognises(table: pa.Table) -> bool:
        return tokens.OWN in table.column_names

    @staticmethod
    def read(table: pa.Table, where: str, classes: list[str] | None, needs_ids: bool = True) -> PredictionTable:
        return tokens.from_table(table, where, needs_ids)

    @staticmethod
    def inputs_in(table: pa.Table) -> Passages | None:
        if "text" not in table.column_names:
            return None
        return Passages.holding([{"text": str(each)} for each in table["text"].to_pylist()])

    @staticmethod
    def with_base(subject: Subject, table: pa.Table, where: str) -> Subject:
        return replace(subject, base=tokens.from_table(table, where).predictions)

    @staticmethod
    def each_quality(model: Predictions) -> Floats:
        return model.outputs_NC[:, 0]

    @classmethod
    def of(cls, subject: Subject) -> Self:
        if subject.predictions.detail is None:  # It gave only text.
            return cast(Self, Continuations.of(subject))
        task, target = cls(subject.base, _rejected_tokens(subject)), subject.predictions
        if 2 * (empty := int((tokens_of(target).lengths == 0).sum())) > len(target):
            raise NotAsTrainedError(
                f"{empty:,} of the {len(target):,} records have no token to score, so an audit would miss any leak. "
                "A text needs two tokens, and a chat needs an answer from the assistant, within any max_length."
            )
        if empty:
            log.warning("Records that have no token to score, and so get a middling score: %s.", f"{empty:,}")
        log.info("The target's mean log-probability is %.3f on %s records.", task.quality(target), f"{len(target):,}")
        if base := task._base_for(target):
            check_lengths(target, base, "the base")
            if not subject.base_is_proven:
                check_against_base(target, base)
            own = tokens_of(target)
            gains = own.mean((own.own_T - tokens_of(base).own_T) * task._directions(target))
            if len(target) >= FEWEST_TO_JUDGE and np.quantile(gains, 0.99) < _WORSE_BEYOND_ROUNDING:
                raise NotAsTrainedError(
                    "The target fits nearly every record worse than its base does, so an audit would miss any leak. "
                    "Check that the base is the model from before the fine-tuning, that the records are written as "
                    "training wrote them, and that any server scores each token given those before it."
                )
        return task

    def fit_in_words(self, confidence: float) -> str:
        return f"has a perplexity of {np.exp(-confidence):,.1f} on it"

    def check_shadow(self, shadow: Predictions, target: Predictions, where: str) -> None:
        check_lengths(target, shadow, where)

    def control(self, known: KnownRecords, target: Signals) -> Control | None:
        assert target.tokens
        own, base, words = target.tokens.own, target.tokens.base, known.inputs.words() if known.inputs else None
        fit = base.mean(base.own_T)[known.rows] if base else None
        return run_text_controls(words, own.lengths[known.rows], fit, known.members, known.person)

    @classmethod
    def near_copies(cls, known: KnownRecords) -> None:
        """They were set aside when the records were read."""

    def own_findings(self, subject: Subject, target: Signals, riskiest_first: Rows) -> dict[str, Any]:
        return {"language": language_findings(subject, target, riskiest_first)}

    @staticmethod
    def remarks(findings: Any) -> Remarks:
        return remarks_on(findings.language) if findings.language else Remarks()

    def signals(self, model: Predictions) -> Signals:
        own, mean = tokens_of(model), model.outputs_NC[:, 0]
        direction_T = self._directions(model)
        # A pair's confidence is its chosen answer's lead over its rejected one.
        confidence = own.mean(own.own_T * direction_T) if self.rejected else mean
        log_likelihood = scipy.special.log_expit(confidence) if self.rejected else mean
        stats = [confidence, np.exp(log_likelihood), mean, token_scores.min_k(own)]
        if (given := self._base_for(model)) is None:
            return Signals(np.stack(stats, axis=1), log_likelihood, tokens=TokenSignals(own, None))
        check_lengths(model, given, "the base")
        base = tokens_of(given)
        gain_T = (own.own_T - base.own_T) * direction_T
        stats += [own.mean(gain_T), token_scores.ez_mia(own, gain_T), token_scores.windows(own, gain_T)]
        return Signals(np.stack(stats, axis=1), log_likelihood, TokenStat.GAIN, tokens=TokenSignals(own, base))

    def unexplained_gain(self, model: Predictions) -> Floats:
        """For records of one made-up form. Learning the form lifts most the tokens that the base found hardest."""
        own, given = tokens_of(model), self._base_for(model)
        assert given
        base_T = tokens_of(given).own_T.astype(np.float64)
        known_TF = np.vander(base_T, 3)
        residual_T = own.own_T - known_TF @ np.linalg.lstsq(known_TF, own.own_T, rcond=None)[0]
        return own.mean(residual_T * self._directions(model))

    def _directions(self, model: Predictions) -> Floats | int:
        """1 for each token that training would make likelier, and -1 for each of a rejected answer."""
        if not self.rejected:
            return 1
        own = tokens_of(model)
        chosen = own.lengths - [self.rejected.get(id_, 0) for id_ in model.ids]
        return np.where(own.place_T < chosen[own.record_T], 1.0, -1.0)

    def _base_for(self, model: Predictions) -> Predictions | None:
        if self.base is None:
            return None
        rows = rows_of(model.ids, self.base.ids)
        if len(absent := np.flatnonzero(rows < 0)):
            raise InputError(
                f"The base has no row for {len(absent):,} of the {len(rows):,} ids, such as '{model.ids[absent[0]]}'. "
                f"Its own ids look like '{self.base.ids[0]}'."
            )
        return self.base.take(rows)


def _rejected_tokens(subject: Subject) -> dict[str, int]:
    if not (subject.spelling and subject.inputs):
        return {}
    counts = (subject.spelling.rejected_tokens(subject.inputs[row]) for row in range(len(subject.inputs)))
    return {id_: count for id_, count in zip(subject.predictions.ids, counts, strict=True) if count}
