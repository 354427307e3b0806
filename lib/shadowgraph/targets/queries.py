"""An endpoint: a target that is sent records, in batches, and answers with their predictions."""

import base64
import dataclasses
import json
import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, JsonValue, PositiveFloat, PositiveInt, model_validator
from yarl import URL

from shadowgraph import images
from shadowgraph.data.examples import Examples
from shadowgraph.errors import InputError
from shadowgraph.inputs import Images, Texts
from shadowgraph.records import Answer
from shadowgraph.settings import Settings
from shadowgraph.targets.calls import Reply, UnexpectedResponseError
from shadowgraph.targets.client import read_token
from shadowgraph.targets.fields import FieldPath, Outputs, as_prediction, field

_TEMPLATES: dict[str, JsonValue] = {"tfserving": {"instances": "$inputs"}, "mlflow": {"inputs": "$inputs"}}
_RANGES = {"0..1": (0.0, 1.0), "0..255": (0.0, 255.0), "-1..1": (-1.0, 1.0)}


class QuerySettings(Settings):
    """No server says how it wants pixels or what it returns, so those have no defaults."""

    protocol: Literal["kserve", "tfserving", "mlflow", "json"]
    outputs: Outputs
    batch_size: PositiveInt = 32

    layout: Literal["NHWC", "NCHW", "NHW", "flat", "base64"] | None = None
    scale: Literal["0..1", "0..255", "-1..1"] | None = None
    mean: list[float] | None = None
    std: list[PositiveFloat] | None = None
    channel_order: Literal["RGB", "BGR"] = "RGB"
    image_size: PositiveInt | None = None

    input_name: str = "input-0"
    output_name: str | None = None
    datatype: Literal["FP32", "FP64", "FP16", "UINT8", "INT32", "INT64"] = "FP32"

    request: Annotated[JsonValue, BeforeValidator(lambda v: json.loads(v) if isinstance(v, str) else v)] = None
    response: FieldPath | None = None

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        if self.protocol == "json" and (self.request is None or self.response is None):
            raise ValueError("the json protocol needs a request template and a response path")
        if self.request is not None and not any(self.uses(name) for name in ("$input", "$inputs", "$flat")):
            raise ValueError('the request template must hold "$inputs", "$input" or "$flat"')
        return self

    def uses(self, placeholder: str) -> bool:
        return f'"{placeholder}"' in json.dumps(self.request)

    def secrets(self) -> dict[str, str]:
        """The value of each "$env:NAME" in the request template."""
        return {
            found[0]: read_token(found[1]) for found in re.finditer(r'(?<=")\$env:(\w+)(?=")', json.dumps(self.request))
        }

    @property
    def records_per_request(self) -> int:
        return 1 if self.uses("$input") else self.batch_size


@dataclass(frozen=True)
class EndpointFormat:
    settings: QuerySettings
    class_names: list[str]
    shape: tuple[int, ...]
    has_images: bool
    secrets: dict[str, str] = dataclasses.field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        settings = self.settings
        if not self.has_images:
            if settings.scale or settings.layout not in (None, "flat"):
                raise InputError("layout and scale are for images. Numbers and texts are sent as they are.")
        elif settings.layout is None or (settings.scale is None and settings.layout != "base64"):
            raise InputError("Say how the target wants its images: set layout (such as NCHW) and scale (such as 0..1).")
        elif settings.layout == "NHW" and self.shape[2] != 1:
            raise InputError("layout NHW is for grey images, and the reference has colour.")
        for values in (settings.mean, settings.std):
            if values and len(values) not in (1, self.shape[-1]):
                raise InputError(f"mean and std need one value, or {self.shape[-1]}.")

    def ends_with_not_found(self, batch: Examples) -> bool:
        return False

    def request(self, url: URL, batch: Examples) -> tuple[URL, object]:
        settings, array = self.settings, self._encode(batch)
        template = settings.request or _TEMPLATES.get(settings.protocol)
        if template is None:
            datatype = "BYTES" if array.dtype == object else settings.datatype
            template = {
                "inputs": [{"name": settings.input_name, "shape": "$shape", "datatype": datatype, "data": "$flat"}]
            }
        elif settings.request is None and settings.layout == "base64" and settings.protocol == "tfserving":
            return url, {"instances": [{"b64": text} for text in array.tolist()]}
        return url, _fill(template, array, self.secrets)

    def _encode(self, batch: Examples) -> NDArray[Any]:
        settings = self.settings
        if isinstance(batch.inputs, Texts):
            return batch.inputs.as_array(self.shape)
        if isinstance(batch.inputs, Images) and settings.layout == "base64":
            files = batch.inputs.files if settings.image_size is None else self._resized(batch)
            return np.array([base64.b64encode(file).decode() for file in files], dtype=object)
        array = batch.inputs.as_array(self.shape).astype(np.float64)
        if settings.scale:
            low, high = _RANGES[settings.scale]
            array = low + array * (high - low) / 255
            if settings.channel_order == "BGR" and array.shape[3] > 1:
                array[..., :3] = array[..., 2::-1]
        array = (array - (settings.mean or 0)) / (settings.std or 1)
        if "INT" in settings.datatype:
            array = array.round().astype(np.int64)
        elif self.has_images:  # More digits than float32 holds would only double the request.
            array = array.round(8)
        match settings.layout:
            case "NCHW":
                return array.transpose(0, 3, 1, 2)
            case "NHW":
                return array[..., 0]
            case "flat":
                return array.reshape(len(array), -1)
        return array

    def _resized(self, batch: Examples) -> list[bytes]:
        return [images.to_png(images.from_pixels(pixels)) for pixels in batch.inputs.as_array(self.shape)]

    def parse(self, body: Any, batch: Examples) -> Reply:
        settings = self.settings
        if settings.response or settings.protocol != "kserve":
            found = field(body, settings.response or "predictions")
        else:
            found = self._named_output(field(body, "outputs"))
        rows = _one_row_each(found, len(batch))
        predictions = (as_prediction(row, settings.outputs, self.class_names) for row in rows)
        return Reply([Answer(id_, b"", each) for id_, each in zip(batch.ids, predictions, strict=True)])

    def _named_output(self, outputs: Any) -> Any:
        by_name = {str(field(each, "name")): each for each in outputs} if isinstance(outputs, list) else {}
        # Taking the first of several could take the labels for the probabilities, and understate the leak.
        name = self.settings.output_name or (next(iter(by_name)) if len(by_name) == 1 else None)
        if name not in by_name:
            raise UnexpectedResponseError(f"set output_name to one of the model's outputs: {', '.join(by_name)}.")
        return field(by_name[name or ""], "data")


def _fill(template: JsonValue, array: NDArray[Any], secrets: dict[str, str]) -> object:
    """Replaces whole values, never parts of text, so that no record can change the request's structure."""
    match template:
        case dict():
            return {key: _fill(value, array, secrets) for key, value in template.items()}
        case list():
            return [_fill(value, array, secrets) for value in template]
        case "$inputs":
            return array.tolist()
        case "$input":
            return array.tolist()[0]
        case "$flat":
            return array.reshape(-1).tolist()
        case "$shape":
            return list(array.shape)
    return secrets.get(template, template) if isinstance(template, str) else template


def _one_row_each(found: Any, records: int) -> list[Any]:
    if isinstance(found, list) and len(found) == records and not (records == 1 and _is_class_score(found[0])):
        return found
    if records == 1:
        return [found]
    if isinstance(found, list) and found and len(found) % records == 0 and not isinstance(found[0], list | dict):
        width = len(found) // records
        return [found[start : start + width] for start in range(0, len(found), width)]
    raise UnexpectedResponseError(f"{records} records were sent, but the response does not hold a prediction for each.")


def _is_class_score(value: Any) -> bool:
    return isinstance(value, dict) and {"label", "score"} <= value.keys()
