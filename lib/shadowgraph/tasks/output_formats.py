"""What an API keeps of a model's outputs. Shadows are cut down the same way before they are compared."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shadowgraph.records import Floats, OutputKind, Predictions, decimals_of, row_blocks, working_copy

_TOO_FEW_TO_TELL = 20
# Below the smallest float64, and so below any probability that an API can give.
_LOWEST_LOG = -750.0


@dataclass(frozen=True)
class OutputFormat:
    label_only: bool = False
    top: int | None = None
    renormalised: bool = False
    """Whether the top classes are rescaled to sum to 1."""
    decimals: int | None = None
    floor: float = _LOWEST_LOG
    """The log-probability at which the API clips or underflows."""
    own_steps: bool = False
    """Whether the rows sum to exactly 1, so that the few decimals may be the model's own, as a forest's votes are."""

    @property
    def reduced(self) -> bool:
        return self.label_only or self.top is not None or self.decimals is not None

    def __str__(self) -> str:
        if self.label_only:
            return "labels only"
        classes = f"the top {self.top} probabilities" if self.top else "all probabilities"
        if self.own_steps and not self.top:
            return classes
        return classes if self.decimals is None else f"{classes}, rounded to {self.decimals} decimals"

    def cut_further(self, cut: Self, classes: int) -> Self:
        """This format with another's cuts as well. Equal to this one if they would hide nothing more."""
        if self.label_only or cut.label_only:
            return self if self.label_only else cut
        if cut.top and cut.top < (self.top or classes):
            return replace(self, top=cut.top)
        if cut.decimals and cut.decimals < (self.decimals or math.inf):
            return replace(self, decimals=cut.decimals, own_steps=False)
        return self

    def log_probabilities(self, outputs_NC: Floats, kind: OutputKind) -> Floats:
        """Reduces a block of outputs, then gives each hidden class a finite value just below what can be seen."""
        rows, classes = np.arange(len(outputs_NC)), outputs_NC.shape[1]
        if self.label_only:
            log_p_NC = working_copy(np.broadcast_to(np.log(0.01 / classes), outputs_NC.shape))
            log_p_NC[rows, outputs_NC.argmax(axis=1)] = 0
            return log_p_NC
        values_NC = working_copy(outputs_NC)
        if kind == "logits":
            values_NC -= values_NC.max(axis=1, keepdims=True)
            if not self.reduced:
                values_NC -= np.log(np.exp(values_NC).sum(axis=1, keepdims=True))
                return np.maximum(values_NC, self.floor, out=values_NC)
            np.exp(values_NC, out=values_NC)
            values_NC /= values_NC.sum(axis=1, keepdims=True)
        if not (self.top and self.top < classes):
            return self._rounded_logs(values_NC, 0.0, classes)
        kept = rows[:, None], np.argpartition(-values_NC, self.top, axis=1)[:, : self.top]
        p_NK = working_copy(values_NC[kept])
        if self.renormalised:
            p_NK /= p_NK.sum(axis=1, keepdims=True)
        hidden_N1 = p_NK.min(axis=1, keepdims=True) / classes
        values_NC[:] = self._rounded_logs(np.zeros_like(hidden_N1), hidden_N1, classes)
        values_NC[kept] = self._rounded_logs(p_NK, hidden_N1, classes)
        return values_NC

    def _rounded_logs(self, p_NK: Floats, hidden: Floats | float, classes: int) -> Floats:
        """In place. `hidden` stands for a probability of 0, unless they are rounded, and is below every other."""
        if self.decimals is not None:
            p_NK.round(self.decimals, out=p_NK)
            hidden = 0.5 * 10.0**-self.decimals / classes
        with np.errstate(divide="ignore"):
            np.log(np.maximum(p_NK, hidden, out=p_NK), out=p_NK)
        return np.maximum(p_NK, self.floor, out=p_NK)


FULL_PRECISION = OutputFormat(floor=-100.0)  # A probability of 0 goes there, without swamping the others.
WHAT_IFS = (OutputFormat(decimals=2), OutputFormat(top=5), OutputFormat(label_only=True))


def recognise(predictions: Predictions) -> OutputFormat:
    p_NC, blocks = predictions.outputs_NC, row_blocks(predictions.outputs_NC)
    if predictions.kind == "logits":
        logits_NC, exact = p_NC, OutputFormat(floor=-np.inf)
        lowest = min(exact.log_probabilities(logits_NC[rows], "logits").min() for rows in blocks)
        if lowest > _LOWEST_LOG:
            return OutputFormat(floor=_well_below(lowest))
        # Minus infinity, or a stand-in for it, marks a class that was left out.
        p_NC = np.empty(logits_NC.shape)
        for rows in blocks:
            p_NC[rows] = np.exp(exact.log_probabilities(logits_NC[rows], "logits"))
    if all(((p_NC[rows] == 0) | (p_NC[rows] == 1)).all() for rows in blocks):
        return OutputFormat(label_only=True)
    shown, is_used = np.empty(len(p_NC), np.int32), np.zeros(predictions.classes, bool)
    smallest, farthest_from_one = np.inf, 0.0
    for rows in blocks:
        positive = (block := working_copy(p_NC[rows])) > 0
        shown[rows], is_used = positive.sum(axis=1), is_used | positive.any(axis=0)
        farthest_from_one = max(farthest_from_one, float(np.abs(block.sum(axis=1) - 1).max()))
        smallest = min(smallest, np.where(positive, block, np.inf).min())

    # Rounding and underflow hide classes too, but thin out gradually. A cut leaves a heap of rows at it.
    most, top = int(shown.max()), None
    classes = int(is_used.sum())  # A class that the model never saw is 0 in every row.
    if most < classes and (shown == most).sum() > max((shown == most - 1).sum(), len(shown) // 50, 2):
        top = most
    renormalised = top is not None and farthest_from_one < 1e-4
    if (decimals := decimals_of(p_NC)) is not None:
        own_steps = len(p_NC) >= _TOO_FEW_TO_TELL and farthest_from_one < 1e-6
        return OutputFormat(top=top, renormalised=renormalised, decimals=decimals, own_steps=own_steps)

    if (shown < (top or predictions.classes)).any():
        return OutputFormat(top=top, renormalised=renormalised, floor=float(np.log(smallest)) - 1)
    if sum(np.count_nonzero(p_NC[rows] == smallest) for rows in blocks) >= _TOO_FEW_TO_TELL:
        return OutputFormat(top=top, renormalised=renormalised, floor=float(np.log(smallest)))
    return OutputFormat(top=top, renormalised=renormalised, floor=_well_below(np.log(smallest)))


def _well_below(lowest_seen: float) -> float:
    """Where a shadow's probability of 0 goes: under all of the target's, but not so far as to swamp them."""
    return max(2 * float(lowest_seen) - 10, _LOWEST_LOG)
