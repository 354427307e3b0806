"""Tries each value of the sensitive columns on the target and on some shadows, and measures the guesses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from shadowgraph.attributes.columns import SensitiveColumn
from shadowgraph.attributes.guessing import as_answers, guess
from shadowgraph.attributes.measuring import measure
from shadowgraph.attributes.questions import Questions
from shadowgraph.cluster.workers import Workers
from shadowgraph.data.examples import Examples
from shadowgraph.data.references.reference import HashedExamples, Reference
from shadowgraph.data.subject import Subject
from shadowgraph.errors import InputError, in_brief
from shadowgraph.models.protocols import Predictor
from shadowgraph.progress import Progress, log
from shadowgraph.records import Floats, Membership, rows_of
from shadowgraph.shadows.chosen import train_together
from shadowgraph.shadows.probed import ProbedShadows
from shadowgraph.shadows.spec import ShadowSpec
from shadowgraph.shadows.training import read_shadow
from shadowgraph.storage.artifacts import Artifact
from shadowgraph.storage.store import Store
from shadowgraph.targets.target import AnswersAnything, Target
from shadowgraph.tasks import Task
from shadowgraph.verdict.attributes import AttributeLeak

_FEWEST_MEMBERS = 40  # The attacker's own models need some in each fold.


@dataclass(frozen=True)
class AttributeAttack:
    reference: Reference
    records: HashedExamples
    columns: Sequence[SensitiveColumn]

    @classmethod
    def on(cls, names: Sequence[str], reference: Reference) -> Self:
        """Refuses a column that can't be inferred, before the target is asked anything."""
        records = reference.load()
        return cls(reference, records, [SensitiveColumn.find(name, records.examples) for name in dict.fromkeys(names)])

    def carry_out(
        self, target: Target, subject: Subject, task: Task, store: Store, spec: ShadowSpec, workers: Workers
    ) -> list[AttributeLeak]:
        assert isinstance(target, AnswersAnything)
        examples, truth, model = self.records.examples, self._truth(subject), target.predictor(self.reference)
        asked = [Questions.draw(column, self.records, truth) for column in self.columns]
        of_target = [_ask(model, each, examples, task) for each in asked]

        # One shadow that left a record out is the attacker's own model. A second stands in for missing non-members.
        has_others = not any(truth.member[each.rows].all() for each in asked)
        probed = ProbedShadows.first_of(spec, store, [each.probes for each in asked], 1 if has_others else 2)
        log.info("To infer the sensitive columns, %d shadows answer about changed records too.", len(probed.jobs))
        (stored,), _ = train_together(store, [probed], workers.train_each)
        of_shadows = zip(*([*_read(each, asked, examples, task)] for each in stored), strict=True)
        inside_MN = np.stack([job.members for job in probed.jobs])

        found, progress = [], Progress("Inferring columns", len(asked))
        for questions, answers, shadows in zip(asked, of_target, of_shadows, strict=True):
            guesses = guess(questions, examples, answers, np.stack(shadows), inside_MN[:, questions.rows])
            found.append(measure(questions, guesses, truth.member[questions.rows], has_others))
            progress.update(len(found))
        return found

    def _truth(self, subject: Subject) -> Membership:
        """Of the reference's records."""
        truth = subject.truth and subject.truth.take(rows_of(self.records.examples.ids, subject.ids_in_shadows))
        if truth is None or len(np.unique(self.records.bundles[truth.member])) < _FEWEST_MEMBERS:
            raise InputError(
                "`sensitive` measures guesses at those whom the model trained on, so it must be told of at least "
                f"{_FEWEST_MEMBERS} different ones. Give the training records, or the true membership."
            )
        # Test records that are unlike the members, such as those of a later period, would mix that with the leak.
        return Membership(truth.member, truth.member) if subject.no_non_members else truth


def _ask(model: Predictor, questions: Questions, examples: Examples, task: Task) -> Floats:
    changed = f"records with another '{questions.column.name}'"
    try:
        given = model.predict(questions.probes.of(examples))
    except Exception as error:  # The user's model may raise anything.
        raise InputError(f"The model fails on {changed}, so that can't be inferred. {in_brief(error)[:600]}") from error
    return as_answers(task.signals(task.checked(given, f"The model's outputs for {changed}")), questions)


def _read(shadow: Artifact, asked: Sequence[Questions], examples: Examples, task: Task) -> Iterator[Floats]:
    names, start = examples.class_names, len(examples)
    every = task.read(read_shadow(shadow, names), shadow.folder, names).predictions
    for questions in asked:
        yield as_answers(task.signals(every.take(start + np.arange(len(questions.probes)))), questions)
        start += len(questions.probes)
