"""The findings of the attack on a model's file."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shadowgraph.attacks.held_out import Observations
from shadowgraph.attacks.on_file import fits_other_records, shadows_with_files
from shadowgraph.data.outputs.file_scores import POORER_LISTS, FileScores
from shadowgraph.metrics.leakage import Leakage
from shadowgraph.metrics.roc import Roc
from shadowgraph.records import Flags, Membership, has_both_sides
from shadowgraph.verdict.leaves import LeafFindings, ListLeak


@dataclass(frozen=True)
class ShadowFile:
    file: FileScores
    members: Flags


def files_of(seen: Observations) -> list[ShadowFile]:
    return [ShadowFile(each.file, each.members) for each in shadows_with_files(seen) if each.file]


def leaf_findings(
    file: FileScores | None, shadows: Sequence[ShadowFile], truth: Membership | None, fpr: float
) -> LeafFindings | None:
    """Without members and non-members of the target's, the poorer lists are measured on the first shadow's file."""
    if file is None:
        return None
    by_list = []
    of_target = truth is not None and has_both_sides(truth.member[truth.known]) and not file.lacks_non_members
    if of_target and truth:
        by_list = _by_list(file, truth, fpr)
    elif shadows:
        by_list = _by_list(shadows[0].file, Membership(shadows[0].members, np.ones_like(shadows[0].members)), fpr)
    return LeafFindings(
        file.is_stripped,
        list(file.gaps),
        file.misfit,
        bool(shadows) and fits_other_records(file, (each.file for each in shadows)),
        len(shadows),
        by_list,
        lists_are_of_a_shadow=not of_target,
        has_trees=file.has_trees,
        shows_columns=file.shows_columns,
    )


def _by_list(file: FileScores, truth: Membership, fpr: float) -> list[ListLeak]:
    if file.poorer_NL is None:
        return []
    found = []
    for share, scores in zip((1.0, *POORER_LISTS), (file.log_ratios, *file.poorer_NL.T), strict=True):
        rows = truth.known & ~np.isnan(scores)
        if has_both_sides(members := truth.member[rows]):
            found.append(ListLeak(share, Leakage.of(Roc.of(scores[rows], members), [fpr]).at(fpr).figure))
    return found
