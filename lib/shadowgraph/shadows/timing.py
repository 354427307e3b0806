"""How long shadows would take, found before any has trained."""

from collections.abc import Callable
from dataclasses import dataclass

from shadowgraph.records import sampled
from shadowgraph.shadows.spec import ShadowSpec
from shadowgraph.storage.store import Store

_RECORDS_IN_A_TRIAL = 512


@dataclass(frozen=True)
class Pace:
    seconds_each: float | None
    """None for a kind of model that a short trial can't time."""
    trainers: int
    device: str


TimeShadows = Callable[[Store, ShadowSpec], Pace]


def pace_here(spec: ShadowSpec, threads: int, trainers: int) -> Pace:
    """From a short trial in this process, on a sample of the records."""
    examples, bundles = spec.records()
    trainer = spec.training.trainer(examples.take(sampled(len(examples), _RECORDS_IN_A_TRIAL)), threads, cache=False)
    seconds = trainer.estimate_seconds(round(spec.settings.fraction * len(bundles)), len(examples))
    return Pace(seconds, trainers, trainer.description)
