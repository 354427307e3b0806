"""The attacker, who has shadows and other people's records, and is never told whom the target trained on.

Each step gives a chance for every value of every record, and corrects the step before it:

1. A forest imputes the column from the rest of the record and its label.
2. A ranker adds the answers of a shadow that never saw the record. This is all that can be had without the target.
3. A ranker adds the answers of the model under attack. It learns from shadows how a model treats its members' values.

So step 3 leaves the guesses nearly as they were where a model gives nothing away. In shapes, N counts the records that
are asked about, K the values tried, M the shadows, and S the numbers kept of an answer.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.special
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier

from shadowgraph.attacks.signals import Signals, Stat
from shadowgraph.attributes.questions import FOLDS, Questions
from shadowgraph.data.examples import Examples
from shadowgraph.environment import usable_cores
from shadowgraph.inputs.columns import HasColumns
from shadowgraph.records import Flags, Floats, Rows, each_label

_CONFIDENCE, _LIKELIHOOD, _MODELLED = range(3)
_EVEN_SHARE = 0.02  # Of the imputed chances, spread over all the values, as a member's may be one that nobody expects.
_TRUSTS = (0, 0.25, 0.5, 0.75, 1, 1.5)
_ENOUGH_TO_LEARN = 100_000  # Probes. A small table has fewer, and shows a ranker each record in several shadows.


@dataclass(frozen=True)
class Guesses:
    """Each is the log of a chance, for each record and value."""

    without_model: Floats
    by_ranker: Floats
    by_confidence: Floats
    """The imputed chance times the target's likelihood. It is weak, but does not depend on the shadows."""
    of_shadows_members: Floats
    of_shadows_others: Floats
    """NaN for a record that no second shadow left out."""


def as_answers(signals: Signals, questions: Questions) -> Floats:
    """What the attacker keeps of a model's answers to the probes, in the shape NKS."""
    kept = signals.stats_NS[:, [Stat.CONFIDENCE, Stat.LIKELIHOOD, signals.modelled]]
    return kept.astype(np.float32).reshape(questions.asked, -1, kept.shape[1])


def guess(questions: Questions, examples: Examples, target: Floats, shadows: Floats, inside_MN: Flags) -> Guesses:
    """`target` has the shape NKS, and `shadows` MNKS."""
    person = questions.person[: questions.asked] if questions.is_one_for_each_person else None
    imputed, own = _imputed(questions, examples), _nth(shadows, ~inside_MN, 0)

    def features(answers: Floats) -> Floats:
        return _features(answers, own, before, person)

    of_own = _features(own, None, imputed, person)
    before = _Ranker(questions, imputed, person, [of_own]).rank(of_own)
    lessons = min(max(_ENOUGH_TO_LEARN // before.size, 1), max(int(inside_MN.sum(axis=0).max()), 1))
    of_members = [features(_nth(shadows, inside_MN, turn)) for turn in range(lessons)]
    ranker = _Ranker(questions, before, person, of_members)
    stranger = _nth(shadows, ~inside_MN, 1)
    return Guesses(
        without_model=before,
        by_ranker=ranker.rank(features(target)),
        by_confidence=_pooled(imputed + np.log(np.maximum(target[..., _LIKELIHOOD], 1e-30)), person),
        of_shadows_members=ranker.rank(of_members[0]),
        of_shadows_others=stranger[..., 0] if np.isnan(stranger).all() else ranker.rank(features(stranger)),
    )


def _imputed(questions: Questions, examples: Examples) -> Floats:
    column, sample, fold = questions.column, questions.sample, questions.fold
    assert isinstance(examples.inputs, HasColumns)
    blanked = examples.inputs.with_cells_of(sample, np.zeros_like(sample), column.places)
    known = np.column_stack([blanked.rough_features(), *each_label(examples.labels[sample])])
    known, answer, value = np.nan_to_num(known).clip(-1e30, 1e30), column.answer[sample], column.value[sample]
    chances = np.zeros((questions.asked, len(column.answer_K)))
    for each in np.unique(fold[: questions.asked]):
        learned, rows = (fold != each) & (value >= 0), np.flatnonzero(fold[: questions.asked] == each)
        # Its leaves are limited, as each holds a number for every answer.
        forest = RandomForestClassifier(60, min_samples_leaf=5, max_leaf_nodes=1000, max_features=0.2, random_state=0)
        forest.set_params(n_jobs=usable_cores()).fit(known[learned], answer[learned])
        of_answers = np.zeros((len(rows), column.answers))
        of_answers[:, forest.classes_] = forest.set_params(n_jobs=1).predict_proba(known[rows])  # Threads round.
        counts = np.bincount(value[learned], minlength=chances.shape[1]) + 1
        chances[rows] = of_answers[:, column.answer_K] * counts / np.bincount(column.answer_K, counts)[column.answer_K]
    return np.log((1 - _EVEN_SHARE) * chances + _EVEN_SHARE / chances.shape[1])


def _nth(shadows: Floats, eligible_MN: Flags, turn: int) -> Floats:
    """For each record, the answers of one of its eligible shadows, or NaN if it has too few."""
    chosen_MN = eligible_MN & (eligible_MN.cumsum(axis=0) == turn + 1)
    answers = shadows[chosen_MN.argmax(axis=0), np.arange(chosen_MN.shape[1])]
    return np.where(chosen_MN.any(axis=0)[:, None, None], answers, np.float32(np.nan))


def _features(answers: Floats, own: Floats | None, before: Floats, person: Rows | None) -> Floats:
    """In the shape NKF. The first is NaN where there is no answer. `own` are those of the attacker's own model."""
    confidence, likelihood = answers[..., _CONFIDENCE], answers[..., _LIKELIHOOD]
    compared = [confidence, likelihood]
    if own is not None:  # Where the two models part, one has seen something that the other has not.
        compared += [confidence - own[..., _CONFIDENCE], likelihood - own[..., _LIKELIHOOD]]
    found = [*compared, answers[..., _MODELLED], before, before - before.max(axis=1, keepdims=True)]
    for each in compared:
        second, best = np.sort(each, axis=1)[:, -2:, None].transpose(1, 0, 2)
        centred = each - each.mean(axis=1, keepdims=True)
        found += [each - np.where(each == best, second, best), centred]
        found += [] if person is None else [_mean_by(person, centred)]
    share_at_best = (confidence == confidence.max(axis=1, keepdims=True)).mean(axis=1, keepdims=True)
    found += [share_at_best, np.ptp(likelihood, axis=1, keepdims=True)]
    found += [] if person is None else [np.bincount(person)[person, None]]
    return np.stack(np.broadcast_arrays(*found), axis=2, dtype=np.float32)


def _mean_by(person: Rows, values_NK: Floats) -> Floats:
    sums = np.zeros((person.max() + 1, values_NK.shape[1]))
    np.add.at(sums, person, values_NK)
    return np.asarray((sums / np.bincount(person)[:, None])[person])


def _pooled(scores_NK: Floats, person: Rows | None) -> Floats:
    """As the logs of chances that sum to 1."""
    return np.asarray(scipy.special.log_softmax(scores_NK if person is None else _mean_by(person, scores_NK), axis=1))


class _Ranker:
    """Learns by how much to multiply the chances from the step before.

    Each half of the records is ranked by what the other half taught, so no true value can come back as a guess.
    """

    def __init__(self, questions: Questions, before: Floats, person: Rows | None, lessons: Sequence[Floats]) -> None:
        self._before, self._person = before, person
        self._half = questions.fold[: questions.asked] < FOLDS // 2
        is_true = questions.column.value[questions.rows, None] == np.arange(before.shape[1])
        self._models = {half: self._fit(lessons, is_true, self._half != half) for half in (False, True)}
        self._trust = self._trust_in(self._log_factors(lessons[0]), is_true)

    def _fit(self, lessons: Sequence[Floats], is_true_NK: Flags, allowed: Flags) -> Any:
        taught = [np.flatnonzero(allowed & is_true_NK.any(axis=1) & ~np.isnan(each[:, 0, 0])) for each in lessons]
        features = np.concatenate([each[rows] for each, rows in zip(lessons, taught, strict=True)])
        rows = np.concatenate(taught)
        expected = np.exp(self._before[rows]).ravel().clip(1e-6)
        # A Poisson rate, with the earlier chance as its exposure. The penalty keeps a step on a rare value finite.
        model = HistGradientBoostingRegressor(
            "poisson",
            max_iter=60,
            learning_rate=0.15,
            max_leaf_nodes=12,
            max_bins=63,
            l2_regularization=20 * len(lessons) + 0.01 * len(rows),
            early_stopping=False,
            random_state=0,
        )
        return model.fit(features.reshape(len(expected), -1), is_true_NK[rows].ravel() / expected, expected)

    def _log_factors(self, features_NKF: Floats) -> Floats:
        found = np.where(np.isnan(features_NKF[..., 0]), np.nan, 0.0)
        for half, model in self._models.items():
            ranked = features_NKF[self._half == half]
            found[self._half == half] += np.log(model.predict(ranked.reshape(-1, ranked.shape[2]))).reshape(
                len(ranked), -1
            )
        return found

    def _trust_in(self, log_factors: Floats, is_true_NK: Flags) -> Floats:
        """For each record, the power of the factors that did best on the other half. Near 0 if they are only noise."""
        fits = np.stack([np.nansum(self._with(each * log_factors) * is_true_NK, axis=1) for each in _TRUSTS])
        best = {half: _TRUSTS[fits[:, self._half != half].sum(axis=1).argmax()] for half in (False, True)}
        return np.where(self._half, best[True], best[False])[:, None]

    def _with(self, log_factors: Floats) -> Floats:
        return _pooled(self._before + log_factors, self._person)

    def rank(self, features_NKF: Floats) -> Floats:
        return self._with(self._trust * self._log_factors(features_NKF))
