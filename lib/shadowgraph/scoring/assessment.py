"""From scores to findings. The target's true membership is read only after every attack has run."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from shadowgraph.attacks.calibration import Calibration
from shadowgraph.attacks.suite import Attacked
from shadowgraph.metrics.intervals import Estimate, proportion
from shadowgraph.metrics.leakage import Leakage
from shadowgraph.metrics.roc import Roc
from shadowgraph.records import Flags, Floats, Membership, Rows, has_both_sides
from shadowgraph.verdict.findings import Basis, ClassLeakage, RunToRun

_COARSE_FPR = 0.1


@dataclass(frozen=True)
class KnownScores:
    """Scores of records whose membership is known: the target's own, or the held-out shadows'."""

    basis: Basis
    labels: Rows
    members: Flags
    scores: Mapping[str, Floats]

    def roc(self, attack: str) -> Roc:
        return Roc.of(self.scores[attack], self.members)


def known_scores(attacked: Attacked, labels: Rows, held_out_labels: Rows, truth: Membership | None) -> KnownScores:
    if truth and has_both_sides(truth.member[truth.known]):
        rows = np.flatnonzero(truth.known)
        scores = {name: each.target[rows] for name, each in attacked.scores.items()}
        return KnownScores("true_membership", labels[rows], truth.member[rows], scores)
    if (members_HN := attacked.members_HN) is not None:
        # Each record counts once, from one shadow, so that the intervals are not falsely narrow.
        rows = np.arange(members_HN.shape[1])
        shadow = np.random.default_rng(0xE71D).integers(len(members_HN), size=len(rows))
        if has_both_sides(members := members_HN[shadow, rows]):
            held_out = ((name, each.held_out_HN) for name, each in attacked.scores.items())
            scores = {name: matrix[shadow, rows] for name, matrix in held_out if matrix is not None}
            return KnownScores("held_out_shadows", held_out_labels, members, scores)
    return KnownScores("none", np.arange(0), np.zeros(0, dtype=bool), {})


def by_class(
    known: KnownScores, attack: str, labels: Rows, names: list[str], flagged: Flags | None, fpr: float
) -> list[ClassLeakage]:
    classes, known_labels = [], known.labels
    non_members = np.bincount(known_labels[~known.members], minlength=len(names))[np.unique(labels)]
    if fpr * np.median(non_members) < 1:  # A class has few records, so a low rate is seldom resolvable.
        fpr = max(fpr, _COARSE_FPR)
    for label in np.unique(labels).tolist():
        own, rows = labels == label, known_labels == label
        leakage = None
        if attack in known.scores and has_both_sides(known.members[rows]):
            leakage = Leakage.of(Roc.of(known.scores[attack][rows], known.members[rows]), [fpr])
        flags = None if flagged is None else int(flagged[own].sum())
        classes.append(ClassLeakage(label, names[label], int(own.sum()), flags, leakage))
    return classes


def true_fpr(calibration: Calibration | None, truth: Membership | None) -> Estimate | None:
    if calibration is None or truth is None or not (outside := truth.known & ~truth.member).any():
        return None
    return proportion(calibration.flagged[outside].sum(), outside.sum())


def run_to_run(attacked: Attacked, fpr: float) -> RunToRun | None:
    members_HN = attacked.members_HN
    if members_HN is None or len(members_HN) < 2 or not all(map(has_both_sides, members_HN)):
        return None
    auc, tpr, flagged = {}, {}, None
    for name, scores in attacked.scores.items():
        if (scores_HN := scores.held_out_HN) is None:
            continue
        curves = [Roc.of(*shadow) for shadow in zip(scores_HN, members_HN, strict=True)]
        auc[name] = float(np.std([roc.auc().value for roc in curves], ddof=1))
        tpr[name] = float(np.std([roc.tpr_splitting_ties(fpr) for roc in curves], ddof=1))
        if name == attacked.default:
            flagged = float((scores_HN > np.quantile(scores_HN[~members_HN], 1 - fpr)).mean(axis=1).std(ddof=1))
    return RunToRun(auc, tpr, flagged)
