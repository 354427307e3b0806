"""Workers for many small audits in a row, which would otherwise each start Ray and their own trainers."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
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

    def train(self, order: "TrainingOrder") -> Generator[int, None, None]:
        """An estimator is often fitted sooner than a new trainer starts, so it goes to the tasks' warm processes."""
        if order.spec.training.can_use_gpu:
            self.trained += len(order.shadows)
            with closing(super().train(order)) as committed:
                yield from committed
        else:
            done = self.train_each(order.store, [(order.spec, number) for number in order.shadows])
            yield from (number for number, _ in zip(order.shadows, done, strict=True))

    def train_each(self, store: Store, models: Sequence[tuple["ShadowSpec", int]]) -> Iterator[float]:
        self.trained += len(models)
        return super().train_each(store, models)
