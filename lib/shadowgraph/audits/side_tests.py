"""What an audit tests besides membership: secrets, the records in the model's file, attributes and canaries."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from shadowgraph.audits.claim import recorded_canaries, try_claim
from shadowgraph.audits.config import AuditConfig
from shadowgraph.audits.secrets import check_for_secrets, may_have_trained, try_every_secret, with_secrets
from shadowgraph.cluster.workers import Workers
from shadowgraph.data.membership.truth import Truth
from shadowgraph.data.references.reference import Reference
from shadowgraph.errors import InputError
from shadowgraph.scoring.scored import RunScores
from shadowgraph.scoring.secrets import TriedSecrets
from shadowgraph.shadows.spec import ShadowSpec
from shadowgraph.storage.store import Store
from shadowgraph.targets.kinds import Target, TargetAnswers
from shadowgraph.tasks import TASKS, Task
from shadowgraph.verdict.attributes import AttributeLeak
from shadowgraph.verdict.stored import FileFindings
from shadowgraph.verdict.summary import ClaimTest

if TYPE_CHECKING:
    from shadowgraph.audits.attributes import AttributeAttack

_OR_RECORD = "Leave it out, or record a fine-tuning with AuditCallback."


@dataclass(frozen=True)
class SideFindings:
    secrets: TriedSecrets | None
    file: FileFindings | None
    attributes: list[AttributeLeak]
    claim: ClaimTest | None

    def added_to(self, scored: RunScores) -> RunScores:
        scored = replace(scored, findings=replace(scored.findings, file=self.file, attributes=self.attributes))
        return with_secrets(scored, self.secrets) if self.secrets else scored


class SideTests:
    def __init__(self, config: AuditConfig, reference: Reference, truth: Truth | None) -> None:
        """Refuses a test that can't be run, before the target is asked anything."""
        self._config, self._reference, self._truth = config, reference, truth
        model, gate, kind = config.target.trained_model(), config.gate, TASKS[reference.task]
        check_for_secrets(config, reference, model)
        self._inference = _attribute_attack(config.score.sensitive, reference)
        self._planted = recorded_canaries(model)
        self.retrains = gate is not None and gate.epsilon is not None and not self._planted
        if self.retrains and kind.labels.column_count == 0:
            raise InputError(
                f"A claim of epsilon is tested with wrong labels, and a {kind.title} has none. {_OR_RECORD}"
            )

    def run(
        self,
        target: Target,
        observed: TargetAnswers,
        task: Task,
        store: Store,
        spec: ShadowSpec | None,
        workers: Workers,
    ) -> SideFindings:
        config, inference, reciters = self._config, self._inference, observed.reciters
        return SideFindings(
            try_every_secret(config, self._reference, self._truth, reciters) if reciters else None,
            self._inspect_file() if config.released == "file" else None,
            inference.carry_out(target, observed.subject, task, store, spec, workers) if inference and spec else [],
            self._try_claim(task, store, spec, workers),
        )

    def _inspect_file(self) -> FileFindings:
        from shadowgraph.files import inspect_file  # It imports pandas, and much of scikit-learn.

        config, reference = self._config, self._reference
        records = replace(reference.load().examples, column_names=reference.column_names)
        members = may_have_trained(config, reference, records.ids, self._truth)
        return inspect_file(config.target.contents(), records, members)

    def _try_claim(self, task: Task, store: Store, spec: ShadowSpec | None, workers: Workers) -> ClaimTest | None:
        gate = self._config.gate
        if self._planted:
            return self._planted(gate, workers.read_tokens)
        return try_claim(store, spec, task, gate, workers.train_each) if self.retrains and gate and spec else None


def _attribute_attack(columns: Sequence[str], reference: Reference) -> "AttributeAttack | None":
    if not columns:
        return None
    from shadowgraph.audits.attributes import AttributeAttack  # It imports much of scikit-learn.

    return AttributeAttack.on(columns, reference)
