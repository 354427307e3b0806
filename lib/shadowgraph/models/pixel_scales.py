"""How a network's pixels were scaled. Its file does not say, so its accuracy does. Membership has no part in it."""

from collections.abc import Callable
from typing import Any

from shadowgraph.data.examples import Examples
from shadowgraph.progress import log
from shadowgraph.records import Predictions, sampled
from shadowgraph.tasks import task_of_labels

Scale = Callable[[Any], Any]
TO_ONE, AS_THEY_ARE, _IMAGENET = "from 0 to 1", "from 0 to 255", "normalised as for ImageNet"
# What a network that takes floats may expect of pixels, the likeliest first. Their channels come last.
SCALES: dict[str, Scale] = {
    TO_ONE: lambda pixels: pixels / 255,
    AS_THEY_ARE: lambda pixels: pixels,
    "from -1 to 1": lambda pixels: pixels / 127.5 - 1,
    _IMAGENET: lambda pixels: (pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225),
}
# Another scale must gain about two standard errors of the accuracy on so many images.
_IMAGES_TRIED, _CLEARLY_MORE_ACCURATE = 512, 0.04


def best_scale(
    examples: Examples, predict: Callable[[Examples, str], Predictions], channels: int, usual: str = TO_ONE
) -> str:
    if not examples.class_names:
        return usual
    few = examples.take(sampled(len(examples), _IMAGES_TRIED))
    names = [name for name in SCALES if channels == 3 or name != _IMAGENET]
    accuracy = {name: task_of_labels(few).each_quality(predict(few, name)).mean() for name in names}
    best = max(accuracy, key=accuracy.__getitem__)
    if accuracy[best] < accuracy[usual] + _CLEARLY_MORE_ACCURATE:
        return usual
    log.info("Gave the model pixels %s, which suits it best.", best)
    return best
