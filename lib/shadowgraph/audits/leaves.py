"""The target's side of the attack on a model's file: on its leaves, and on the rare columns that it saw."""

import pickle
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from threadpoolctl import threadpool_limits

from shadowgraph.audits.config import AuditConfig
from shadowgraph.data.references.reference import Reference
from shadowgraph.data.subject import Subject
from shadowgraph.models.estimators import estimator_inputs
from shadowgraph.models.jobs import FileAttack
from shadowgraph.progress import log

if TYPE_CHECKING:
    from shadowgraph.models.leaves.reading import Candidates

# The readers import scikit-learn, which is slow, so they are imported only for a file that is released.


@dataclass(frozen=True)
class ReleasedFile:
    model: Any
    """As its readers take it."""
    how: FileAttack
    reference: Reference

    @classmethod
    def of(cls, config: AuditConfig, reference: Reference) -> Self | None:
        """None if there is nothing to attack."""
        contents = config.target.contents() if config.released == "file" else None
        if contents is None or contents.is_network:
            return None
        from shadowgraph.models.leaves.columns import ColumnReading, may_show_columns
        from shadowgraph.models.leaves.readers import is_stripped, trees_in
        from shadowgraph.models.trained.mlflow_models import native_of
        from shadowgraph.models.trained.onnx_models import OnnxModel

        native = native_of(config.target.trained_model())
        model = native if isinstance(native, OnnxModel) else contents.held
        try:
            has_trees, may_show = bool(trees_in(model)), not isinstance(model, OnnxModel) and may_show_columns(model)
        except (pickle.PicklingError, TypeError):  # It can't be saved as a file, and with trees it can't pass as one.
            return None
        # The labels don't matter here, and have not yet been checked against the model's.
        shows = may_show and ColumnReading.of(model, _candidates(None, reference)).is_telling
        if not (has_trees or shows):
            return None
        return cls(model, FileAttack(is_stripped(model), reads_columns=shows), reference)

    @property
    def for_shadows(self) -> FileAttack:
        """A shadow's file keeps only what the target's does. Without non-members, a shadow tries the poorer lists."""
        lacks = self.reference.no_non_members is not None or not self.reference.membership()
        return replace(self.how, tries_poorer_lists=lacks)

    def attacked(self, subject: Subject) -> Subject:
        """The subject must have the reference's records, in their order. Only the number of members is used."""
        from shadowgraph.models.leaves.attack import attack_file

        log.info("Attacking the model's file.")
        truth, lacks = subject.truth, subject.no_non_members is not None
        share = float(truth.member.mean()) if truth and truth.member.any() else 0.5
        as_it_is = replace(self.how, strips_first=False, tries_poorer_lists=not lacks)
        with threadpool_limits(1):  # The shadows' trainers have the other cores.
            scores = attack_file(self.model, _candidates(self.model, self.reference, share), as_it_is)
        scores = scores and replace(scores, is_stripped=self.how.strips_first, lacks_non_members=lacks)
        return replace(subject, file=scores)


def _candidates(model: Any, reference: Reference, share: float = 0.5) -> "Candidates":
    from shadowgraph.models.leaves.listing import candidates_of
    from shadowgraph.models.trained.onnx_models import OnnxModel

    examples = reference.load().examples
    inputs = examples if isinstance(model, OnnxModel) else estimator_inputs(examples.inputs)
    return candidates_of(model, inputs, examples, share)
