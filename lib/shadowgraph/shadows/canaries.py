"""One training run with canaries: made-up records, which a model can get right only by remembering them.

Differential privacy is a promise about any records, so these are as easy to remember as we can make them.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shadowgraph.data.examples import Examples
from shadowgraph.errors import InputError
from shadowgraph.inputs import Numbers
from shadowgraph.models.jobs import Job
from shadowgraph.records import Flags, Floats, Rows, sampled
from shadowgraph.shadows import splits
from shadowgraph.storage.locations import check_size
from shadowgraph.tasks import task_of_labels

_USUAL, _FEWEST = 300, 20  # More would crowd each other out of a small model.
_MOST = 10_000  # Past this, a usual delta explains away all that they add.
_FOR_EACH_UNIT_OF_ODDS = 20  # Enough that right guesses could show an epsilon about 1.5 over the claim.
_LEAST_ROOM = 50  # With no test records, a run may lack one record in this many, which hardly changes its epsilon.
_INPUT_SPREADS = 8
_RECORDS_TO_WHITEN_BY = 1000


@dataclass(frozen=True)
class Canaries:
    rows: Rows
    """The records whose places they take."""
    coins: Flags
    jobs: list[Job]
    """The audited run, and then a pair that splits the canaries another way, to show how each usually fares.

    All three start from the same weights, which differential privacy does not hide. They share no other draw.
    """
    seed: int

    @classmethod
    def draw(cls, records: int, size: int, epsilon: float, wanted: int | None, seed: int) -> Self:
        """Each run has about `size` records, as the target had, because epsilon depends on that number."""
        enough = int(np.clip(_FOR_EACH_UNIT_OF_ODDS * math.exp(min(epsilon, 20)), _USUAL, _MOST))
        count = min(wanted or enough, size, 2 * max(records - size, records // _LEAST_ROOM)) // 2 * 2
        size = min(size, records - count // 2)
        if count < _FEWEST:
            raise InputError(f"A claim's test needs {_FEWEST} canaries, and has room for {count}. Give more records.")
        rng = splits.for_canaries(seed)
        rows, others = np.split(rng.permutation(records), [count])
        (coins, half), (start, *seeds) = rng.random((2, count)) < 0.5, rng.integers(2**32, size=4).tolist()
        jobs = [
            Job("", np.isin(np.arange(records), np.r_[others[: size - count // 2], rows[kept]]), own, 0, start)
            for kept, own in zip((coins, half, ~half), seeds, strict=True)
        ]
        return cls(rows, coins, jobs, int(rng.integers(2**32)))

    def planted(self, examples: Examples, pixel_shape: tuple[int, ...] | None) -> Examples:
        """With a `pixel_shape`, images become numbers as a network gets them. Other inputs only get a wrong label."""
        rng, labels = np.random.default_rng(self.seed), examples.labels.copy()
        labels[self.rows] = task_of_labels(examples).mislabelled(examples, self.rows, rng)
        if pixel_shape:
            check_size(4 * len(examples) * math.prod(pixel_shape), "The images, as a claim's test holds them,")
            values = examples.inputs.as_array(pixel_shape).transpose(0, 3, 1, 2) / np.float32(255)
        elif (numbers := examples.inputs.as_numbers()) is not None:
            values = numbers.astype(np.result_type(numbers, np.float32))
        else:
            return replace(examples, labels=labels)
        usual_NF = np.nan_to_num(values[sampled(len(values), _RECORDS_TO_WHITEN_BY)])
        values[self.rows] = _unlike(usual_NF.reshape(len(usual_NF), -1), len(self.rows), rng).reshape(
            -1, *values.shape[1:]
        )
        return replace(examples, inputs=Numbers(np.ascontiguousarray(values)), labels=labels)

    def scores(self, confidence_3N: Floats) -> Floats:
        audited, first, second = confidence_3N[:, self.rows]
        return np.asarray(audited - (first + second) / 2)


def _unlike(usual_NF: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Loud noise in the directions that real records use least, where their gradients don't drown a canary's."""
    _, strengths, directions_KF = np.linalg.svd(usual_NF, full_matrices=False)
    floor = 0.01 * (strengths**2).sum() / usual_NF.shape[1] + 1e-12
    noise_MF = rng.normal(size=(count, usual_NF.shape[1]))
    noise_MF -= (noise_MF @ directions_KF.T * (1 - np.sqrt(floor / (strengths**2 + floor)))) @ directions_KF
    return np.asarray(noise_MF * _INPUT_SPREADS * usual_NF.std() / noise_MF.std())
