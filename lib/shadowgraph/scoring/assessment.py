"""From scores to findings. The target's true membership is read only after every attack has run."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shadowgraph.attacks.suite import AttackScores
from shadowgraph.metrics.intervals import Estimate, proportion
from shadowgraph.metrics.leakage import Leakage
from shadowgraph.metrics.roc import Roc
from shadowgraph.records import Flags, Floats, Membership, Rows, has_both_sides, sampled
from shadowgraph.verdict.findings import Basis, ClassLeakage, RunToRun

_COARSE_FPR = 0.1
_MOST_FOR_SHADOWS = 500_000  # Records. A shadow's TPR is then known to within a few tenths of a point.


@dataclass(frozen=True)
class KnownScores:
    """Scores of records, or people, whose membership is known: the target's own, or the held-out shadows'."""

    basis: Basis
    members: Flags
    scores: Mapping[str, Floats]
    place: Rows
    """Where each record, or its person, stands among these. -1 if it is not known."""
    on_pool: bool = False
    """Whether those are the pool's records, and not the target's."""
    second_place: Rows | None = None
    """Where each stands again, as a held-out shadow's non-member, if those stand in for the target's."""

    def roc(self, attack: str) -> Roc:
        return Roc.of(self.scores[attack], self.members)

    def among(self, records: Flags | Rows) -> Rows:
        """Where those records stand, each place once."""
        places = np.concatenate([each[records] for each in self._places])
        places = places[places >= 0]
        return places if self._is_of_records else np.unique(places)

    def in_groups(self, groups: Rows) -> tuple[Rows, Rows]:
        """Places, and the group of each. `groups` has each record's, and a person counts once in any."""
        places, groups = np.concatenate(self._places), np.tile(groups, len(self._places))
        places, groups = places[places >= 0], groups[places >= 0]
        if self._is_of_records:
            return places, groups
        return np.divmod(np.unique(places * (count := groups.max(initial=0) + 1) + groups), count)

    @property
    def _places(self) -> list[Rows]:
        return [each for each in (self.place, self.second_place) if each is not None]

    @cached_property
    def _is_of_records(self) -> bool:
        """And not of people, several of whose records have one place."""
        return bool(np.bincount(self.place[self.place >= 0]).max(initial=0) <= 1)


def known_scores(attacked: AttackScores, truth: Membership | None, of_record: Rows, on_pool: bool) -> KnownScores:
    """`of_record` gives each record's place among the scores, which may be of people."""
    if truth and has_both_sides(truth.member[truth.known]):
        counted = slice(None) if truth.known.all() else truth.known  # A slice copies nothing.
        scores = {name: each.target[counted] for name, each in attacked.scores.items()}
        place = np.where(truth.known, np.cumsum(truth.known) - 1, -1)[of_record]
        return KnownScores("true_membership", truth.member[counted], scores, place)
    if (members_HN := attacked.members_HN) is not None:
        # Each record counts once, from one shadow, so that the intervals are not falsely narrow.
        rows = np.arange(members_HN.shape[1])
        shadow = np.random.default_rng(0xE71D).integers(len(members_HN), size=len(rows))
        if has_both_sides(members := members_HN[shadow, rows]):
            held_out = ((name, each.held_out_HN) for name, each in attacked.scores.items())
            scores = {name: matrix[shadow, rows] for name, matrix in held_out if matrix is not None}
            return KnownScores("held_out_shadows", members, scores, rows if on_pool else of_record, on_pool)
    return KnownScores("none", np.zeros(0, dtype=bool), {}, np.full(len(of_record), -1))


def by_class(
    known: KnownScores,
    attack: str,
    names: list[str],
    classes: dict[int, Rows],
    measured: dict[int, Rows],
    flagged: Flags | None,
    fpr: float,
) -> list[ClassLeakage]:
    """`classes` has the target's records, and `measured` those that the scores are of, which may be a pool's."""
    places = [known.among(measured[label]) if label in measured else np.arange(0) for label in classes]
    # A class has few records, so a low rate is seldom resolvable.
    if fpr * np.median([(~known.members[rows]).sum() for rows in places]) < 1:
        fpr = max(fpr, _COARSE_FPR)
    found = []
    for (label, own), rows in zip(classes.items(), places, strict=True):
        leakage = None
        if attack in known.scores and has_both_sides(known.members[rows]):
            leakage = Leakage.of(Roc.of(known.scores[attack][rows], known.members[rows]), [fpr])
        flags = None if flagged is None else int(flagged[own].sum())
        found.append(ClassLeakage(label, names[label], len(own), flags, leakage))
    return found


def true_fpr(flagged: Flags | None, truth: Membership | None) -> Estimate | None:
    if flagged is None or truth is None or not (outside := truth.known & ~truth.member).any():
        return None
    return proportion(flagged[outside].sum(), outside.sum())


def of_shadows(scores_HN: Floats, members_HN: Flags) -> Roc:
    rows = sampled(members_HN.shape[1], _MOST_FOR_SHADOWS)
    return Roc.of(scores_HN.take(rows, axis=1).ravel(), members_HN.take(rows, axis=1).ravel())


def run_to_run(attacked: AttackScores, fpr: float) -> RunToRun | None:
    members_HN = attacked.members_HN
    if members_HN is None or len(members_HN) < 2 or not all(map(has_both_sides, members_HN)):
        return None
    rows = sampled(members_HN.shape[1], _MOST_FOR_SHADOWS)
    members_HN = members_HN.take(rows, axis=1)
    auc, tpr, flagged = {}, {}, None
    for name, scores in attacked.scores.items():
        if (scores_HN := scores.held_out_HN) is None:
            continue
        scores_HN = scores_HN.take(rows, axis=1)
        curves = [Roc.of(*shadow) for shadow in zip(scores_HN, members_HN, strict=True)]
        auc[name] = float(np.std([roc.area for roc in curves], ddof=1))
        tpr[name] = float(np.std([roc.tpr_splitting_ties(fpr) for roc in curves], ddof=1))
        if name == attacked.default:
            flagged = float((scores_HN > np.quantile(scores_HN[~members_HN], 1 - fpr)).mean(axis=1).std(ddof=1))
    return RunToRun(auc, tpr, flagged)
