"""Workers for many small audits in a row, which would otherwise each start their own."""

from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING

from shadowgraph.cluster.workers import Workers
from shadowgraph.storage.store import Store

if TYPE_CHECKING:
    from shadowgraph.shadows.spec import ShadowSpec
    from shadowgraph.shadows.training import TrainingOrder


class SweepWorkers(Workers):
    trained = 0
    """How many models they have been given."""

    def _rest(self) -> None:
        """More work is coming."""

    def _needs_no_trainers(self, order: "TrainingOrder") -> bool:
        """An estimator is often fitted sooner than a new trainer starts, so it goes to the tasks' warm processes."""
        return not order.spec.training.can_use_gpu

    def train(self, order: "TrainingOrder") -> Generator[int, None, None]:
        self.trained += len(order.shadows)
        return super().train(order)

    def train_each(self, store: Store, models: Sequence[tuple["ShadowSpec", int]]) -> Iterator[float]:
        self.trained += len(models)
        return super().train_each(store, models)
