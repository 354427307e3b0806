"""The target's side of the attack on a tree model's file."""

import pickle
from dataclasses import replace
from typing import Any

from shadowgraph.audits.config import AuditConfig
from shadowgraph.data.references.reference import Reference
from shadowgraph.data.subject import Subject
from shadowgraph.models.estimators import estimator_inputs
from shadowgraph.models.jobs import FileAttack
from shadowgraph.progress import log

# The readers import scikit-learn, which is slow, so they are imported only for a file that is released.


def _trees_released(config: AuditConfig) -> Any | None:
    """The model as its reader takes it."""
    contents = config.target.contents() if config.released == "file" else None
    if contents is None or contents.is_network:
        return None
    from shadowgraph.models.leaves.readers import trees_in
    from shadowgraph.models.trained.mlflow_models import native_of
    from shadowgraph.models.trained.onnx_models import OnnxModel

    native = native_of(config.target.trained_model())
    model = native if isinstance(native, OnnxModel) else contents.held
    try:
        return model if trees_in(model) else None
    except (pickle.PicklingError, TypeError):  # It can't be saved as a file, and with trees it can't pass as one.
        return None


def attack_for_shadows(config: AuditConfig, reference: Reference) -> FileAttack | None:
    """A shadow's file keeps only what the target's does. Without non-members, a shadow tries the poorer lists."""
    if (model := _trees_released(config)) is None:
        return None
    from shadowgraph.models.leaves.readers import is_stripped

    return FileAttack(
        is_stripped(model), tries_poorer_lists=reference.no_non_members is not None or not reference.membership()
    )


def with_file_attacked(subject: Subject, config: AuditConfig, reference: Reference) -> Subject:
    """The subject must have the reference's records, in their order. Only the number of members is used."""
    if (model := _trees_released(config)) is None:
        return subject
    from shadowgraph.models.leaves.attack import attack_file
    from shadowgraph.models.leaves.listing import candidates_of
    from shadowgraph.models.leaves.readers import is_stripped
    from shadowgraph.models.trained.onnx_models import OnnxModel

    log.info("Attacking the leaves in the model's file.")
    examples, truth, lacks = reference.load().examples, subject.truth, subject.no_non_members is not None
    inputs = examples if isinstance(model, OnnxModel) else estimator_inputs(examples.inputs)
    share = float(truth.member.mean()) if truth and truth.member.any() else 0.5
    found = attack_file(model, candidates_of(model, inputs, examples, share), FileAttack(tries_poorer_lists=not lacks))
    return replace(subject, file=found and replace(found, is_stripped=is_stripped(model), lacks_non_members=lacks))
