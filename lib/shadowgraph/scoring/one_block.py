"""Attacks one block of records. What is fitted to the first block serves for the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadowgraph.attacks.held_out import Fitted, HeldOut, Observations
from shadowgraph.attacks.noise import Noise, distances_of, noise_from
from shadowgraph.attacks.risk import Evidence, evidence_of
from shadowgraph.attacks.signals import Signals, Stat
from shadowgraph.attacks.suite import AttackScores, run_attacks
from shadowgraph.attacks.sums import Moments, ShadowSignals
from shadowgraph.parallel import Starmap, in_turn
from shadowgraph.records import Floats
from shadowgraph.scoring.aligning import signals_of
from shadowgraph.scoring.blocks import Block
from shadowgraph.scoring.fits import Fits
from shadowgraph.scoring.leaves import ShadowFile, files_of
from shadowgraph.scoring.shadow_sums import Gathered, Kept, Shadows, gather
from shadowgraph.tasks import Task


@dataclass(frozen=True)
class Variant:
    """The target's outputs as they are, or cut down."""

    task: Task
    is_what_if: bool
    fitted: Fitted = field(default_factory=Fitted)
    shadows_kept: int | None = None
    """By the first block, once that has been attacked."""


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


def observe(block: Block, gathered: Gathered | None, variant: Variant, starmap: Starmap = in_turn) -> Observations:
    """`starmap` is for the parts of one attack, which share their arrays."""
    task, fitted = variant.task, variant.fitted
    seen = Observations(
        signals_of(block.target, task, block.suited),
        non_members=block.non_members,
        file=None if variant.is_what_if else block.file,
        fitted=fitted,
        is_what_if=variant.is_what_if,
        starmap=starmap,
    )
    if gathered is None:
        return seen

    def signals(shadows: Shadows) -> ShadowSignals:
        kept = starmap(Kept.for_task, [(each, task) for each in shadows.kept])
        return ShadowSignals.of(list(kept), shadows.sums.get(task.outputs))

    on_target, pool = signals(gathered.on_target), gathered.on_pool
    sums = fitted.settled("sums", on_target.sums)
    held_out = HeldOut(signals(pool) if pool else replace(on_target, sums=sums), fitted)
    return replace(seen, sums=sums, held_out=held_out, on_pool=pool is not None)


def attack(
    block: Block,
    gathered: Gathered | None,
    variant: Variant,
    starmap: Starmap = in_turn,
    further: Sequence[Callable[[], Observations]] = (),
) -> Attacked:
    seen = replace(observe(block, gathered, variant, starmap), further=further)
    records = run_attacks(seen)
    found = Attacked(records, block.people.attacked(records, seen.on_pool) if block.people else None, seen.on_pool)
    if variant.is_what_if:
        return found
    if variant.shadows_kept is None:
        pool_labels = gathered.on_pool.records.labels if gathered and gathered.on_pool else None
        outside = seen.sums.outside if seen.sums else None
        found = replace(found, first=FirstBlock(files_of(seen), pool_labels, seen.target, outside))
    return _in_full(found, block, seen)


def open_and_attack(
    opened: Callable[[], Block],
    further: Sequence[Callable[[], Block]],
    variant: Variant,
    records: int,
    starmap: Starmap,
) -> tuple[Attacked, Variant]:
    """`further` blocks add to what the learned attack is fitted to. The variant comes back with what was fitted."""
    variant, block = replace(variant, fitted=Fitted(variant.fitted)), opened()
    gathered = gather([variant.task], block.shadows, records, starmap, variant.shadows_kept)
    after = replace(variant, shadows_kept=len(gathered.kept) if gathered else 0)
    more = [partial(_observed, each, after, records, starmap) for each in further]
    return attack(block, gathered, variant, further=more), after


def _observed(opened: Callable[[], Block], variant: Variant, records: int, starmap: Starmap) -> Observations:
    block = opened()
    return observe(block, gather([variant.task], block.shadows, records, starmap, variant.shadows_kept), variant)


def _in_full(found: Attacked, block: Block, seen: Observations) -> Attacked:
    found = replace(found, fits=Fits.of(seen))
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
