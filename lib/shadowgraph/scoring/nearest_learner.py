"""Picks the stock learner whose outputs are most like the target's. It never reads a record's true membership."""

import warnings

import numpy as np
import scipy.stats

from shadowgraph.attacks.signals import Stat
from shadowgraph.data.references.reference import Reference
from shadowgraph.data.subject import Subject
from shadowgraph.errors import InputError
from shadowgraph.metrics.resemblance import confidence_gap
from shadowgraph.models.estimators import EstimatorTrainer, estimator_inputs
from shadowgraph.models.jobs import Job
from shadowgraph.models.stock import learners_of_shape, stock_learners
from shadowgraph.models.trained.clones import identity_of
from shadowgraph.parallel import on_threads
from shadowgraph.progress import log
from shadowgraph.provenance.source import LiveRecipe
from shadowgraph.records import Predictions, decimals_of, rows_of
from shadowgraph.shadows import splits
from shadowgraph.targets.model_target import OfTrees
from shadowgraph.tasks import Task

_TIE_BREAK = 0.03


def nearest_learner(reference: Reference, subject: Subject, task: Task, fraction: float) -> tuple[str, LiveRecipe]:
    """Each learner trains once, on a random `fraction` of the records. Returns the nearest, and its description."""
    if (role := task.estimator_role) is None:
        raise InputError("No stock learner suits this task. Give a recipe.")
    hashed = reference.load()
    learners = stock_learners(reference.kind, role)
    shaped = learners_of_shape(subject.trees, reference.kind, role) if isinstance(subject, OfTrees) else {}
    learners = {name: task.adapted(learner) for name, learner in (learners | shaped).items()}
    examples, members = hashed.examples, splits.independent_members(hashed.bundles, 0, 0, fraction)
    members &= True if reference.trainable is None else reference.trainable
    subject, share = subject.apart()[0], 1.0 if subject.no_non_members else fraction
    inputs, rows = estimator_inputs(examples.inputs, reference.shape()), rows_of(subject.ids_in_shadows, examples.ids)
    target, is_rounded = task.signals(subject.predictions), decimals_of(subject.predictions.outputs_NC) is not None

    def distance(name: str) -> float:
        try:
            (trained,) = EstimatorTrainer(learners[name], inputs, examples, threads=1).train([Job(name, members, 0)])
        except InputError:
            return np.inf
        own = task.signals(Predictions(examples.ids, examples.labels, trained.outputs_NC, trained.kind).take(rows))
        # Alike in how sure they are, and in which records they are sure of.
        gap = confidence_gap(target[Stat.CONFIDENCE], own[Stat.CONFIDENCE][None], members[rows][None], share)
        ranks = scipy.stats.rankdata([target[target.modelled], own[own.modelled]], axis=1) / len(rows)
        # A forest's votes take few values, and a booster's outputs many. Rounding hides that, so it only breaks ties.
        variety = [
            len(np.unique(each[:, -1])) / len(rows)
            for each in (subject.predictions.outputs_NC, trained.outputs_NC[rows])
        ]
        # Without it, a handful of values marks a shallow tree, whose gap is large even from another like it.
        apart = abs(variety[0] - variety[1]) if is_rounded else abs(np.log(variety[0] / variety[1]))
        return gap + float(np.abs(ranks[0] - ranks[1]).mean()) + _TIE_BREAK * apart

    for names in filter(None, (list(shaped), [name for name in learners if name not in shaped])):
        log.info("The target doesn't say how it was trained. Trying %d stock learners.", len(names))
        with warnings.catch_warnings(action="ignore"):  # Some of them stop before they converge.
            distances = dict(zip(names, on_threads(distance, [(name,) for name in names]), strict=True))
        if np.isfinite(distances[name := min(distances, key=distances.__getitem__)]):
            log.info("The nearest is %s.", name)
            return name, LiveRecipe(learners[name], identity=identity_of(learners[name]))
    raise InputError("No stock learner can train on these records. Give a recipe.")
