"""Attacks one model's file. The target's and each shadow's go through here alike."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from shadowgraph.attacks.leaf_solver import solve
from shadowgraph.attacks.leaf_sums import Equations
from shadowgraph.data.outputs.file_scores import POORER_LISTS, FileScores
from shadowgraph.errors import in_brief
from shadowgraph.models.jobs import FileAttack
from shadowgraph.models.leaves.columns import ColumnReading
from shadowgraph.models.leaves.readers import Learner, learners_in, trees_in
from shadowgraph.models.leaves.reading import Candidates, Reading
from shadowgraph.models.leaves.stripping import stripped
from shadowgraph.progress import log
from shadowgraph.records import Floats, sampled

# A step of the solver reads each term twice. With this many, a solve takes about 20 s and 0.5 GB.
_MOST_TERMS = 2 * 10**7
# The equations that are left out may be this share of those that are read, or of the candidates. They are the largest
# leaves', and one for every 20 candidates names next to no one.
_MOST_LEFT_OUT, _NEGLIGIBLE_FOR_EACH = 0.25, 0.05
_SHARES = 0.02, 0.98  # A prior of 0 or 1 could not be moved.


def attack_file(model: Any, candidates: Candidates, how: FileAttack) -> FileScores | None:
    """None if it holds no trees, and its columns are not to be read."""
    if not (how.reads_columns or trees_in(model)):
        return None
    model = (stripped(model) or model) if how.strips_first else model
    candidates = replace(candidates, member_share=float(np.clip(candidates.member_share, *_SHARES)))
    whole = _attack(model, candidates, how, listed=1)
    if not (how.tries_poorer_lists and whole.is_read):
        return whole
    poorer_NL = np.full((len(candidates), len(POORER_LISTS)), np.nan)
    for column, share in enumerate(POORER_LISTS):
        rows = sampled(len(candidates), max(round(share * len(candidates)), 1))
        poorer_NL[rows, column] = _attack(model, candidates.take(rows), how, share).log_ratios
    return replace(whole, poorer_NL=poorer_NL)


def _attack(model: Any, candidates: Candidates, how: FileAttack, listed: float) -> FileScores:
    """`listed` is the share of the members that the candidates hold."""
    found = _attack_trees(model, candidates, listed)
    if not how.reads_columns:
        return found
    columns = ColumnReading.of(model, candidates)
    return replace(
        found,
        log_ratios=found.log_ratios + columns.log_ratios(listed),
        gaps=(*found.gaps, columns.gap) if columns.gap else found.gaps,
        is_read=found.is_read or bool(columns.steps),
        shows_columns=True,
    )


def _attack_trees(model: Any, candidates: Candidates, listed: float) -> FileScores:
    try:
        with warnings.catch_warnings(action="ignore"):  # Such as of columns that have lost their names.
            learners = list(learners_in(model, candidates))
            found = [_attack_learner(each, listed, _MOST_TERMS // len(learners)) for each in learners]
    except Exception as error:  # The user's steps may raise anything, and its answers are still worth an audit.
        log.warning("The model's trees could not be read. %s", in_brief(error))
        learners, found = [], []
    read = {id(tree) for each in learners for tree in trees_in(each.model)}
    gaps = [gap for each in found for gap in each.gaps]
    if any(id(tree) not in read for tree in trees_in(model)):
        gaps.append("how some of its trees were grown" if found else "how its trees were grown")
    return FileScores(
        sum((each.log_ratios for each in found), np.zeros(len(candidates))),
        max((each.misfit for each in found), default=0.0),
        tuple(dict.fromkeys(gaps)),
        is_read=any(each.is_read for each in found),
        has_trees=bool(trees_in(model)),
    )


def _attack_learner(learner: Learner, listed: float, most_terms: int) -> FileScores:
    share = learner.candidates.member_share * learner.fitted_to
    reading = learner.reader(learner.model, replace(learner.candidates, member_share=share))
    found = _solved(reading, len(learner.candidates), share, listed, most_terms)
    while reading.again and listed == 1:  # A poorer list leaves more noise than these would take away.
        reading = reading.again(expit(found.log_ratios + logit(share)))
        found = _solved(reading, len(learner.candidates), share, listed, most_terms)
    return replace(found, log_ratios=_of_members(found.log_ratios, learner.fitted_to))


def _solved(reading: Reading, records: int, share: float, listed: float, most_terms: int) -> FileScores:
    log_ratios: Floats = reading.clues + np.zeros(records)
    misfit, gaps = reading.unexplained, [reading.gap] if reading.gap else []
    if equations := Equations.of(reading.sums, most_terms // max(reading.trees, 1)):
        if count := len(equations.totals_M):
            solution = solve(
                equations.for_a_list_with(listed), log_ratios, share, is_thorough=listed == 1 and not reading.again
            )
            log_ratios, misfit = solution.log_ratios, max(solution.misfit, misfit)
        if equations.left_out > max(_MOST_LEFT_OUT * count, _NEGLIGIBLE_FOR_EACH * records):
            gaps.append(f"{equations.left_out:,} of the sums in its largest leaves in the time allowed")
    if not np.isfinite(log_ratios).all():
        raise FloatingPointError("Some of their sums are not finite.")
    return FileScores(log_ratios, misfit, tuple(gaps), is_read=reading.trees > 0)


def _of_members(log_ratios: Floats, fitted_to: float) -> Floats:
    """A member that was held back from this learner looks like any other record to it."""
    return log_ratios if fitted_to == 1 else np.logaddexp(np.log(fitted_to) + log_ratios, np.log1p(-fitted_to))
