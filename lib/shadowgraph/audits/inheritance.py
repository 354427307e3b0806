"""Finds what the shadows did not learn for themselves, and tests whether that part has seen the target's members."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shadowgraph.data.references.reference import Reference
from shadowgraph.errors import InputError
from shadowgraph.metrics.roc import Roc
from shadowgraph.models.estimators import EstimatorTrainer, estimator_inputs
from shadowgraph.models.jobs import Job
from shadowgraph.models.protocols import SAME_WEIGHTS, Inherited
from shadowgraph.parallel import on_threads
from shadowgraph.progress import log
from shadowgraph.records import Predictions, has_both_sides
from shadowgraph.scoring.scored import RunScores
from shadowgraph.shadows import splits
from shadowgraph.shadows.learning import MARKS
from shadowgraph.shadows.spec import ShadowSpec
from shadowgraph.storage.artifacts import Artifact
from shadowgraph.tasks import Task
from shadowgraph.verdict.inheritance import Foresight, Inheritance

_CLEAR_LEAD = 0.1  # In the test score. Sound learners of one table seldom differ by half as much.
_AS_WELL = 0.025  # Shadows that gain less than this from training on a record fit it no better for that.
_SHARE_OF_A_FOLD = 0.8


def with_inheritance(scored: RunScores, spec: ShadowSpec, shadows: Sequence[Artifact], are_clones: bool) -> RunScores:
    training = spec.training
    findings = replace(scored.findings, shadows_are_networks=training.can_use_gpu, shadows_are_brief=spec.is_brief)
    if inherited := training.inherited or _shared_by(shadows):
        findings = replace(findings, inheritance=_tested(inherited, scored))
    elif training.can_use_gpu or not are_clones:  # An estimator's clone has been looked through, and runs no recipe.
        findings = replace(findings, foresight=_foresight(scored, training.reference))
    return replace(scored, findings=findings)


def _shared_by(shadows: Sequence[Artifact]) -> Inherited | None:
    """A training function that builds its own model shows what it kept only once it has run."""
    marks = [set(each.facts.get(MARKS, ())) for each in shadows]
    return SAME_WEIGHTS if len(marks) > 1 and set.intersection(*marks) else None


def _tested(inherited: Inherited, scored: RunScores) -> Inheritance:
    """To shadows that left them out, members and non-members of one source differ only by what was inherited."""
    found = Inheritance(inherited.what, inherited.is_a_named_base)
    truth, shadows = scored.subject.truth, scored.fits.shadows
    if inherited.is_a_named_base or not (truth and shadows) or scored.findings.basis != "true_membership":
        return found
    rows = truth.known & shadows.has_out
    if not has_both_sides(members := truth.member[rows]):
        return found
    # Turned round, as the clearest sign is that the worst fitted records are all non-members.
    roc = Roc.of(-shadows.confidence_out[rows], ~members)
    return replace(found, auc=roc.auc(), saw_members=roc.beats_chance())


def _foresight(scored: RunScores, reference: Reference) -> Foresight | None:
    """A shift alone lowers any model's test score. It does not explain a lead that only the training records show."""
    alike, quality = scored.findings.resemblance, scored.findings.quality
    if not (scored.findings.stand_ins and alike and quality):
        return None
    own, left_out, test = alike.shadow_member_accuracy, alike.shadow_non_member_accuracy, quality.non_members
    if own is None or left_out is None or test is None or own - left_out > _AS_WELL or left_out - test < _CLEAR_LEAD:
        return None
    if not (stock := _from_nothing(reference, scored.task)):
        return None
    found = Foresight(left_out, max(each for each, _ in stock), test, max(each for _, each in stock))
    lead = left_out - found.from_nothing
    return found if lead > _CLEAR_LEAD and test - found.test_from_nothing < lead / 2 else None


def _from_nothing(reference: Reference, task: Task) -> list[tuple[float, float]]:
    """Each stock learner's test score on the training records that it left out, and on the test records."""
    from shadowgraph.models.stock import stock_learners  # It imports much of scikit-learn.

    if (role := task.estimator_role) is None or (truth := reference.membership()) is None:
        return []
    hashed, learners = reference.load(), stock_learners(reference.kind, role)
    examples, inputs = hashed.examples, estimator_inputs(hashed.examples.inputs, reference.shape())
    members = truth.member & splits.independent_members(hashed.bundles, 0, 0, _SHARE_OF_A_FOLD)
    left_out, test = np.flatnonzero(truth.member & ~members), np.flatnonzero(truth.known & ~truth.member)

    def scores(name: str) -> tuple[float, float] | None:
        trainer = EstimatorTrainer(task.adapted(learners[name]), inputs, examples, threads=1)
        try:
            (trained,) = trainer.train([Job(name, members, 0)])
        except InputError:
            return None
        model = Predictions(examples.ids, examples.labels, trained.outputs_NC, trained.kind)
        return task.quality(model.take(left_out)), task.quality(model.take(test))

    log.info("The shadows fit the records that they left out as their own. Comparing them with stock learners.")
    with warnings.catch_warnings(action="ignore"):  # Some of them stop before they converge.
        return [each for each in on_threads(scores, [(name,) for name in learners]) if each]
