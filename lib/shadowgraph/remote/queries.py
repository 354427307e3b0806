"""How records are put to a model server, and its predictions read."""

import base64
import dataclasses
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator, JsonValue, PositiveFloat, PositiveInt, model_validator
from yarl import URL

from shadowgraph import images
from shadowgraph.data.examples import Examples
from shadowgraph.errors import InputError, did_you_mean
from shadowgraph.records import Answer
from shadowgraph.remote.calls import Reply, Request, UnexpectedResponseError
from shadowgraph.remote.client import read_token
from shadowgraph.remote.fields import FieldPath, Outputs, as_prediction, field
from shadowgraph.remote.protocols import PROTOCOLS
from shadowgraph.remote.protocols.protocol import Columns, ServerProtocol
from shadowgraph.remote.protocols.template import fill
from shadowgraph.settings import Names, Settings, option

_RANGES = {"0..1": (0.0, 1.0), "0..255": (0.0, 255.0), "-1..1": (-1.0, 1.0)}


def _known_protocol(name: str) -> str:
    if name not in PROTOCOLS:
        raise ValueError(f"unknown protocol '{name}'. {did_you_mean(name, [*PROTOCOLS, 'openai', 'openai-chat'])}")
    return name


class QuerySettings(Settings):
    """No server says how it wants pixels or what it returns, so those have no defaults."""

    protocol: Annotated[str, AfterValidator(_known_protocol)] = option(..., "The format of requests and responses.")
    outputs: Outputs = option(..., "What the target returns. `quantities` needs the task `regression`.")
    batch_size: PositiveInt = option(32, "The records in one request.")

    layout: Literal["NHWC", "NCHW", "NHW", "flat", "base64"] | None = option(
        None, "Required for images: the order of records, height, width and channels. `base64` sends the file."
    )
    scale: Literal["0..1", "0..255", "-1..1"] | None = option(None, "Required for pixels: their range.")
    channel_order: Literal["RGB", "BGR"] = option("RGB", "The order of the colours.")
    mean: list[float] | None = option(None, "One value, or one for each channel, applied after the two above.")
    std: list[PositiveFloat] | None = option(None, "As `mean`.")
    image_size: PositiveInt | None = option(None, "Send images as this square. Default: the commonest size.")

    columns: bool | Names | None = option(
        None, "Send these features by name, as the model spells them, or `true` for all.", union_mode="left_to_right"
    )

    input_name: str = option("input-0", "The model's input, for `kserve` and `:classify`.")
    output_name: str | None = option(None, "Which output to read. With `kserve`, the request asks for it too.")
    datatype: Literal["FP32", "FP64", "FP16", "UINT8", "INT32", "INT64"] = option("FP32", "KServe's name for the type.")
    binary_tensors: bool | None = option(
        None, "For `kserve`: tensors as bytes, which FP16 outputs need, and MLServer refuses. Default: for FP16 inputs."
    )

    request: Annotated[JsonValue, BeforeValidator(lambda v: json.loads(v) if isinstance(v, str) else v)] = option(
        None, "A template of the request's body, as a table or as JSON text. Default: the protocol's."
    )
    response: FieldPath | None = option(None, "The JMESPath of a response's predictions. Default: the protocol's.")

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        if self.protocol == "json" and (self.request is None or self.response is None):
            raise ValueError("the json protocol needs a request template and a response path")
        if self.request is not None and not any(self.uses(name) for name in ("$input", "$inputs", "$flat")):
            raise ValueError('the request template must hold "$inputs", "$input" or "$flat"')
        if self.columns and (self.uses("$flat") or self.uses("$shape")):
            raise ValueError('with columns, each record is an object, so the template can\'t hold "$flat" or "$shape"')
        if self.binary_tensors and (self.protocol != "kserve" or self.request is not None):
            raise ValueError("binary_tensors is for the kserve protocol, without a request template")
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
        one_file = self.layout == "base64" and self.request is None and not PROTOCOLS[self.protocol].batches_files
        return 1 if one_file or self.uses("$input") else self.batch_size


@dataclass(frozen=True)
class EndpointFormat:
    settings: QuerySettings
    class_names: list[str]
    shape: tuple[int, ...]
    has_images: bool
    secrets: dict[str, str] = dataclasses.field(default_factory=dict, repr=False)
    feature_names: list[str] | None = None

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
        if settings.columns:
            self._places_of_columns()

    @cached_property
    def _protocol(self) -> ServerProtocol:
        settings = self.settings
        return PROTOCOLS[settings.protocol](
            outputs=settings.outputs,
            classes=len(self.class_names),
            input_name=settings.input_name,
            output_name=settings.output_name,
            datatype=settings.datatype,
            binary_tensors=settings.datatype == "FP16" if settings.binary_tensors is None else settings.binary_tensors,
            sends_files=settings.layout == "base64",
        )

    @property
    def refusals(self) -> dict[bytes, str]:
        return {}

    def ends_with_not_found(self, batch: Examples) -> bool:
        return False

    def advice(self) -> str:
        return "" if self.settings.request else self._protocol.advice()

    def request(self, url: URL, batch: Examples) -> Request:
        values = self._named_columns(batch) if self.settings.columns else self._encode(batch)
        if self.settings.request:
            return Request.of_json(url, fill(self.settings.request, values, self.secrets))
        return self._protocol.request(url, values)

    def _named_columns(self, batch: Examples) -> Columns:
        """Every protocol gets its columns from here. A column of texts has the dtype `object`."""
        if given := list(batch.inputs.as_plain_columns().values()):
            return {name: given[place] for name, place in self._places_of_columns().items()}
        table, places = self._encode(batch).reshape(len(batch), -1), self._places_of_columns()
        if self.feature_names is None and len(places) != table.shape[1]:
            raise InputError(f"columns lists {len(places)} names, but each record has {table.shape[1]} values.")
        return {name: table[:, place] for name, place in places.items()}

    def _places_of_columns(self) -> dict[str, int]:
        """Each name to send, and its place among the reference's features."""
        known = self.feature_names
        names = self.settings.columns if isinstance(self.settings.columns, list) else known
        if names is None:
            raise InputError("The reference's features have no names, so list them under columns, in order.")
        if known is None:
            return {name: place for place, name in enumerate(names)}
        place_of = {name.strip().lower(): place for place, name in enumerate(known)}
        place_of |= {name: place for place, name in enumerate(known)}
        places = {name: place_of.get(name, place_of.get(name.strip().lower(), -1)) for name in names}
        if missing := [name for name, place in places.items() if place < 0]:
            raise InputError(f"columns: the reference has no feature '{missing[0]}'. {did_you_mean(missing[0], known)}")
        return places

    def _encode(self, batch: Examples) -> NDArray[Any]:
        settings = self.settings
        if batch.inputs.holds_text:
            return np.asarray(batch.inputs.as_array(self.shape))
        if settings.layout == "base64":
            files = self._resized(batch) if settings.image_size else [batch.inputs[row] for row in range(len(batch))]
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

    def decode(self, data: bytes, headers: Mapping[str, str]) -> Any:
        return self._protocol.decode(data, headers)

    def parse(self, body: Any, batch: Examples) -> Reply:
        settings = self.settings
        found = field(body, settings.response) if settings.response else self._protocol.predictions(body, len(batch))
        rows = _one_row_each(found, len(batch))
        predictions = (as_prediction(row, settings.outputs, self.class_names, settings.output_name) for row in rows)
        return Reply([Answer(id_, b"", each) for id_, each in zip(batch.ids, predictions, strict=True)])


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
