"""What an API keeps of a model's outputs. Shadows are cut down the same way before they are compared."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.special

from shadowgraph.records import Floats, Predictions, decimals_of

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

    def log_probabilities(self, predictions: Predictions) -> Floats:
        """Reduces the outputs, then gives each hidden class a finite value just below what can be seen."""
        outputs_NC = predictions.outputs_NC.astype(np.float64)
        if not self.reduced:
            if predictions.kind == "logits":
                return np.maximum(scipy.special.log_softmax(outputs_NC, axis=1), self.floor)
            with np.errstate(divide="ignore"):
                return np.maximum(np.log(outputs_NC), self.floor)

        p_NC = scipy.special.softmax(outputs_NC, axis=1) if predictions.kind == "logits" else outputs_NC
        if self.label_only:
            chosen = np.arange(p_NC.shape[1]) == p_NC.argmax(axis=1)[:, None]
            return np.where(chosen, 0.0, np.log(0.01 / p_NC.shape[1]))
        hidden: Floats | float = 0.0
        if self.top and self.top < p_NC.shape[1]:
            np.put_along_axis(p_NC, np.argpartition(-p_NC, self.top, axis=1)[:, self.top :], 0.0, axis=1)
            if self.renormalised:
                p_NC /= p_NC.sum(axis=1, keepdims=True)
            hidden = np.partition(p_NC, -self.top, axis=1)[:, -self.top, None] / p_NC.shape[1]
        if self.decimals is not None:
            p_NC = p_NC.round(self.decimals)
            hidden = 0.5 * 10.0**-self.decimals / p_NC.shape[1]
        with np.errstate(divide="ignore"):
            return np.maximum(np.log(np.where(p_NC > 0, p_NC, hidden)), self.floor)


FULL_PRECISION = OutputFormat(floor=-100.0)  # A probability of 0 goes there, without swamping the others.
WHAT_IFS = (OutputFormat(decimals=2), OutputFormat(top=5), OutputFormat(label_only=True))


def recognise(predictions: Predictions) -> OutputFormat:
    if predictions.kind == "logits":
        log_p_NC = scipy.special.log_softmax(predictions.outputs_NC, axis=1)
        if log_p_NC.min() > _LOWEST_LOG:
            return OutputFormat(floor=_well_below(log_p_NC.min()))
        # Minus infinity, or a stand-in for it, marks a class that was left out.
        predictions = replace(predictions, outputs_NC=np.exp(log_p_NC, dtype=np.float64), kind="probabilities")
    p_NC = predictions.outputs_NC.astype(np.float64)
    shown = (p_NC > 0).sum(axis=1)
    if np.isin(p_NC, (0, 1)).all():
        return OutputFormat(label_only=True)

    # Rounding and underflow hide classes too, but thin out gradually. A cut leaves a heap of rows at it.
    most, top = int(shown.max()), None
    classes = int(p_NC.any(axis=0).sum())  # A class that the model never saw is 0 in every row.
    if most < classes and (shown == most).sum() > max((shown == most - 1).sum(), len(shown) // 50, 2):
        top = most
    renormalised = top is not None and bool(np.abs(p_NC.sum(axis=1) - 1).max() < 1e-4)
    if (decimals := decimals_of(p_NC)) is not None:
        exact = len(p_NC) >= _TOO_FEW_TO_TELL and bool(np.abs(p_NC.sum(axis=1) - 1).max() < 1e-6)
        return OutputFormat(top=top, renormalised=renormalised, decimals=decimals, own_steps=exact)

    smallest = p_NC[p_NC > 0].min()
    if (shown < (top or predictions.classes)).any():
        return OutputFormat(top=top, renormalised=renormalised, floor=float(np.log(smallest)) - 1)
    if (p_NC == smallest).sum() >= _TOO_FEW_TO_TELL:
        return OutputFormat(top=top, renormalised=renormalised, floor=float(np.log(smallest)))
    return OutputFormat(top=top, renormalised=renormalised, floor=_well_below(np.log(smallest)))


def _well_below(lowest_seen: float) -> float:
    """Where a shadow's probability of 0 goes: under all of the target's, but not so far as to swamp them."""
    return max(2 * float(lowest_seen) - 10, _LOWEST_LOG)
