"""The test of a language model's secrets, as a step of an audit."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from shadowgraph.data.membership.truth import Truth
from shadowgraph.data.references.reference import Reference
from shadowgraph.errors import InputError
from shadowgraph.extraction.cues import gather_secrets
from shadowgraph.extraction.judging import try_secrets
from shadowgraph.extraction.masking import Mask
from shadowgraph.extraction.reciters import Reciters
from shadowgraph.ids import Ids
from shadowgraph.models.trained.model import TrainedModel
from shadowgraph.progress import log
from shadowgraph.records import Flags
from shadowgraph.scoring.scored import FlagsAndRisk, RunScores
from shadowgraph.scoring.secrets import TriedSecrets, recited_passages
from shadowgraph.tasks import TASKS
from shadowgraph.verdict.findings import Findings

if TYPE_CHECKING:  # `score` needs this module, and the config would bring in every kind of target.
    from shadowgraph.audits.config import AuditConfig


def check_for_secrets(config: "AuditConfig", reference: Reference, model: TrainedModel | None) -> None:
    is_asked_for = config.score.secrets or (config.gate and config.gate.max_secrets is not None)
    if is_asked_for and not (model and TASKS[reference.task].labels.of_passages):
        raise InputError("Only a language model's folder or server can be tested for secrets. Leave those options out.")


def try_every_secret(
    config: "AuditConfig", reference: Reference, truth: Truth | None, reciters: Reciters
) -> TriedSecrets:
    records, patterns = reference.load().examples, config.score.secrets
    texts = [records.inputs[row] for row in range(len(records))]
    secrets = gather_secrets(texts, may_have_trained(config, reference, records.ids, truth), patterns)
    log.info("The records hold %s distinct secrets.", f"{len(secrets):,}")
    samples = reciters.samples or config.score.secret_samples
    mask = Mask(patterns, {each.key for each in secrets})
    is_of_a_sample = config.reference.sample == len(records)
    return TriedSecrets(try_secrets(secrets, reciters, samples), records.ids, samples, mask, is_of_a_sample)


def may_have_trained(config: "AuditConfig", reference: Reference, ids: Ids, truth: Truth | None) -> Flags:
    """A record of unknown membership counts, unless it is from outside the training file, as a near copy is."""
    known = truth.join(ids, ids)[0] if truth else reference.membership()
    if known is None:
        return np.ones(len(ids), dtype=bool)
    has_a_training_file = config.reference.is_of_members and not truth
    return known.member if has_a_training_file else known.member | ~known.known


def mask_of(scored: RunScores) -> Mask | None:
    """None unless the records are a language model's."""
    return (scored.secrets.mask if scored.secrets else Mask()) if scored.task.labels.of_passages else None


def masked_findings(scored: RunScores) -> Findings:
    """The values of group columns are the only words of the records in them."""
    found, risk = scored.findings, scored.findings.risk
    if not (mask := mask_of(scored)):
        return found
    if risk:
        risk = replace(risk, in_common=[replace(each, description=mask(each.description)) for each in risk.in_common])
    return replace(found, by_group=[replace(each, value=mask(each.value)) for each in found.by_group], risk=risk)


def with_secrets(scored: RunScores, secrets: TriedSecrets) -> RunScores:
    """Shadows learn a repeated secret from its other records, and so give each a low risk. It is certain instead."""
    holds_one = secrets.extracted_from(scored.subject.predictions.ids) > 0

    def at_risk(judged: FlagsAndRisk, exposed: Flags) -> FlagsAndRisk:
        return judged if judged.risk is None else replace(judged, risk=np.where(exposed, 1.0, judged.risk))

    of_counted = np.bincount(scored.people.of_record, holds_one) > 0 if scored.people else holds_one
    found = secrets.findings(recited_passages(scored.subject, scored.first.target.tokens))
    return replace(
        scored,
        records=at_risk(scored.records, holds_one),
        counted=at_risk(scored.counted, of_counted),
        findings=replace(scored.findings, secrets=found),
        secrets=secrets,
    )
