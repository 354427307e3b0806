"""Which pixels a model's answer rests on."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from shadowgraph.models.networks.frozen import as_batch
from shadowgraph.records import Floats


def saliency(network: nn.Module, pixels_NHWC: NDArray[np.uint8], usual_HWC: Floats, label: int) -> Floats:
    """The gradient of the class's log-odds, times each pixel's departure from the usual image.

    The gradient alone lights up pixels that never vary, whose weights are still their first, random ones.
    """
    batch = as_batch(pixels_NHWC).requires_grad_()
    logits = network(batch)
    others = torch.cat([logits[:, :label], logits[:, label + 1 :]], dim=1)
    (gradient,) = torch.autograd.grad((logits[:, label] - others.logsumexp(dim=1)).sum(), batch)
    departure_NHWC = (pixels_NHWC - usual_HWC) / 255
    return np.abs((gradient.permute(0, 2, 3, 1).numpy() * departure_NHWC).sum(axis=3)).mean(axis=0)


def share_in_top_tenth(saliency_HW: Floats) -> float:
    values = np.sort(saliency_HW, axis=None)[::-1]
    return float(values[: max(1, len(values) // 10)].sum() / max(values.sum(), 1e-30))
