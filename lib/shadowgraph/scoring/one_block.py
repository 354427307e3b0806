"""Attacks one block of records. What is fitted to the first block serves for the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadowgraph.attacks.held_out import Fitted, Observations
from shadowgraph.attacks.noise import Noise, distances_of, noise_from
from shadowgraph.attacks.risk import Evidence, evidence_of
from shadowgraph.attacks.signals import Signals, Stat
from shadowgraph.attacks.suite import AttackScores, run_attacks
from shadowgraph.attacks.sums import Moments
from shadowgraph.parallel import Starmap, in_turn
from shadowgraph.records import Floats
from shadowgraph.scoring.blocks import Block
from shadowgraph.scoring.fits import Fits
from shadowgraph.scoring.leaves import ShadowFile, files_of
from shadowgraph.scoring.shadow_sums import Gathered, gather
from shadowgraph.tasks import Task


@dataclass(frozen=True)
class Variant:
    """The target's outputs as they are, or cut down."""

    task: Task
    is_what_if: bool
    fitted: Fitted = field(default_factory=Fitted)


@dataclass(frozen=True)
class FirstBlock:
    """What one block is enough to tell."""

    files: list[ShadowFile]
    pool_labels: NDArray[Any] | None
    """None unless the shadows trained on a pool."""
    target: Signals
    outside: Moments | None
    """These two are of all the records if the task is not scored in blocks."""


@dataclass(frozen=True)
class Attacked:
    records: AttackScores
    people: AttackScores | None
    on_pool: bool
    fits: Fits | None = None
    quality_totals: Floats | None = None
    """The sum of the shadows' test scores and their number, for members and then for the rest."""
    distances_M2: Floats | None = None
    """Of the models from their references, summed over the blocks."""
    first: FirstBlock | None = None
    evidence: Evidence | None = None
    of_people: Evidence | None = None
    """These two are dropped once they have given the risk."""

    @property
    def noise(self) -> Noise | None:
        return noise_from(self.distances_M2)

    def led_by(self, attack: str) -> "Attacked":
        people = self.people and replace(self.people, default=attack)
        return replace(self, records=replace(self.records, default=attack), people=people)

    @property
    def counted(self) -> AttackScores:
        return self.people or self.records


def observe(block: Block, variants: Sequence[Variant], records: int, starmap: Starmap) -> Gathered:
    """`records` counts those of all the blocks."""
    tasks, fitted = [each.task for each in variants], [each.fitted for each in variants]
    gathered = gather(block.target, block.suited, tasks, block.shadows, records, fitted, starmap)
    seen = [
        replace(
            each,
            non_members=block.non_members,
            file=None if own.is_what_if else block.file,
            fitted=own.fitted,
            is_what_if=own.is_what_if,
        )
        for each, own in zip(gathered.variants, variants, strict=True)
    ]
    return replace(gathered, variants=seen)


def attack(block: Block, gathered: Gathered, variants: Sequence[Variant], starmap: Starmap) -> list[Attacked]:
    found = []
    attacked = run_attacks(gathered.variants, starmap)
    for seen, variant, records in zip(gathered.variants, variants, attacked, strict=True):
        each = Attacked(records, block.people.attacked(records, seen.on_pool) if block.people else None, seen.on_pool)
        found.append(each if variant.is_what_if else _in_full(each, block, seen, gathered))
    return found


def open_and_attack(
    opened: Callable[[], Block],
    further: Sequence[Callable[[], Block]],
    variant: Variant,
    records: int,
    starmap: Starmap,
) -> tuple[Attacked, Fitted]:
    """`further` blocks add to what the learned attack is fitted to."""
    variants, block = [replace(variant, fitted=Fitted(variant.fitted))], opened()
    gathered = observe(block, variants, records, starmap)
    more = [partial(_observed, each, variants, records, starmap) for each in further]
    gathered = replace(gathered, variants=[replace(gathered.variants[0], further=more)])
    return attack(block, gathered, variants, in_turn)[0], variants[0].fitted


def _observed(opened: Callable[[], Block], variants: Sequence[Variant], records: int, starmap: Starmap) -> Observations:
    return observe(opened(), variants, records, starmap).variants[0]


def _in_full(found: Attacked, block: Block, seen: Observations, gathered: Gathered) -> Attacked:
    found = replace(found, fits=Fits.of(seen))
    if "has begun" not in seen.fitted:
        seen.fitted["has begun"], outside = True, seen.sums.outside if seen.sums else None
        found = replace(found, first=FirstBlock(files_of(seen), gathered.pool_labels, seen.target, outside))
    if not seen.held_out:
        return found
    evidence, sides = evidence_of(seen), seen.held_out.shadows.sums.sides
    return replace(
        found,
        quality_totals=np.array([(side.total_NS[:, Stat.QUALITY].sum(), side.count.sum()) for side in sides]),
        distances_M2=distances_of(seen),
        evidence=evidence,
        of_people=evidence.mapped(block.people.describe) if block.people and not seen.on_pool else None,
    )
