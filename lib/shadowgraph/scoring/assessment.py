"""From scores to findings. This is the one place where the target's true membership is read."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from shadowgraph.attacks.calibration import Calibration
from shadowgraph.attacks.signals import Signals, Stat
from shadowgraph.attacks.suite import Attacked
from shadowgraph.attacks.sums import ShadowSignals
from shadowgraph.metrics.intervals import Estimate, proportion
from shadowgraph.metrics.leakage import Leakage
from shadowgraph.metrics.resemblance import Resemblance, confidence_gap, tolerated_gap
from shadowgraph.metrics.roc import Roc
from shadowgraph.records import Flags, Floats, Membership, Rows, has_both_sides
from shadowgraph.verdict.findings import Basis, ClassLeakage, RunToRun

_COARSE_FPR = 0.1


@dataclass(frozen=True)
class Evidence:
    """Scores of records whose membership is known: the target's own, or its stand-ins'."""

    basis: Basis
    labels: Rows
    members: Flags
    scores: Mapping[str, Floats]

    def roc(self, attack: str) -> Roc:
        return Roc.of(self.scores[attack], self.members)


def gather_evidence(attacked: Attacked, labels: Rows, truth: Membership | None) -> Evidence:
    if truth and has_both_sides(truth.member[truth.known]):
        rows = np.flatnonzero(truth.known)
        scores = {name: each.target[rows] for name, each in attacked.scores.items()}
        return Evidence("true_membership", labels[rows], truth.member[rows], scores)
    if (members_HN := attacked.stand_in_members_HN) is not None and attacked.stand_in_labels is not None:
        # Each record counts once, from one stand-in, so that the intervals are not falsely narrow.
        rows = np.arange(members_HN.shape[1])
        stand_in = np.random.default_rng(0xE71D).integers(len(members_HN), size=len(rows))
        if has_both_sides(members := members_HN[stand_in, rows]):
            rehearsed = ((name, each.rehearsed_HN) for name, each in attacked.scores.items())
            scores = {name: matrix[stand_in, rows] for name, matrix in rehearsed if matrix is not None}
            return Evidence("held_out_shadows", attacked.stand_in_labels, members, scores)
    return Evidence("none", np.arange(0), np.zeros(0, dtype=bool), {})


def by_class(
    evidence: Evidence, attack: str, labels: Rows, names: list[str], flagged: Flags | None, fpr: float
) -> list[ClassLeakage]:
    classes, known_labels = [], evidence.labels
    non_members = np.bincount(known_labels[~evidence.members], minlength=len(names))[np.unique(labels)]
    if fpr * np.median(non_members) < 1:  # A class has few records, so a low rate is seldom resolvable.
        fpr = max(fpr, _COARSE_FPR)
    for label in np.unique(labels).tolist():
        own, known = labels == label, known_labels == label
        leakage = None
        if attack in evidence.scores and has_both_sides(evidence.members[known]):
            leakage = Leakage.of(Roc.of(evidence.scores[attack][known], evidence.members[known]), [fpr])
        flags = None if flagged is None else int(flagged[own].sum())
        classes.append(ClassLeakage(label, names[label], int(own.sum()), flags, leakage))
    return classes


def true_fpr(calibration: Calibration | None, truth: Membership | None) -> Estimate | None:
    if calibration is None or truth is None or not (outside := truth.known & ~truth.member).any():
        return None
    return proportion(calibration.flagged[outside].sum(), outside.sum())


def run_to_run(attacked: Attacked, fpr: float) -> RunToRun | None:
    members_HN = attacked.stand_in_members_HN
    if members_HN is None or len(members_HN) < 2 or not all(map(has_both_sides, members_HN)):
        return None
    auc, tpr, flagged = {}, {}, None
    for name, scores in attacked.scores.items():
        if (scores_HN := scores.rehearsed_HN) is None:
            continue
        curves = [Roc.of(*stand_in) for stand_in in zip(scores_HN, members_HN, strict=True)]
        auc[name] = float(np.std([roc.auc().value for roc in curves], ddof=1))
        tpr[name] = float(np.std([roc.tpr_splitting_ties(fpr) for roc in curves], ddof=1))
        if name == attacked.default:
            flagged = float((scores_HN > np.quantile(scores_HN[~members_HN], 1 - fpr)).mean(axis=1).std(ddof=1))
    return RunToRun(auc, tpr, flagged)


def resemblance(target: Signals, shadows: ShadowSignals, truth: Membership | None) -> Resemblance:
    rows = truth.known if truth and truth.known.any() else np.ones(len(target.labels), dtype=bool)
    share = float(truth.member[rows].mean()) if truth and truth.known.any() else None
    confidence_HN = np.stack([shadow.signals[Stat.PHI] for shadow in shadows.kept])
    members_HN = np.stack([shadow.members for shadow in shadows.kept])
    gap = confidence_gap(target[Stat.PHI][rows], confidence_HN, members_HN, share)
    tolerated = tolerated_gap(min(int(rows.sum()), members_HN.shape[1]))

    sides = shadows.references.inside, shadows.references.outside
    of_shadows = [side.overall_mean(Stat.CORRECT) if side.count.any() else None for side in sides]
    known = (truth.member, truth.known & ~truth.member) if truth else (~rows, ~rows)
    of_target = [float(target[Stat.CORRECT][side].mean()) if side.any() else None for side in known]
    return Resemblance(gap <= tolerated, gap, tolerated, *of_shadows, *of_target)
