"""What a model server's protocol is given, and what it must do."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from numpy.typing import NDArray
from yarl import URL

from shadowgraph.errors import InputError
from shadowgraph.remote.calls import Request
from shadowgraph.remote.fields import Outputs, field

Columns = dict[str, NDArray[Any]]
Values = NDArray[Any] | Columns
"""A batch, ready to send: an array with a row for each record, or a table's columns by name."""


class OtherOutputNeededError(InputError):
    """The server's default output is not the kind that the settings name. Its arguments: a message, and the output."""

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True)
class ServerProtocol(ABC):
    """The fields are what is known of the served model."""

    outputs: Outputs
    classes: int
    input_name: str
    output_name: str | None
    datatype: str
    binary_tensors: bool
    sends_files: bool
    """Whether the values are images' files, in base64."""

    batches_files: ClassVar[bool] = True
    """Whether one request can hold several files."""

    def advice(self) -> str:
        """For a request that the server refuses."""
        return ""

    @abstractmethod
    def request(self, url: URL, values: Values) -> Request: ...

    def decode(self, data: bytes, headers: Mapping[str, str]) -> Any:
        """Raises ValueError for a body that was cut short."""
        return json.loads(data)

    def predictions(self, body: Any, records: int) -> Any:
        """The part of a response that holds them. Raises UnexpectedResponseError."""
        return field(body, "predictions")


def as_rows(values: Values) -> list[Any]:
    """For each record, its values, or a map from each column's name to its value."""
    if not isinstance(values, dict):
        return list(values.tolist())
    # JSON has no NaN, which is the only value that differs from itself.
    cells = ([cell if cell == cell else None for cell in column.tolist()] for column in values.values())
    return [dict(zip(values, row, strict=True)) for row in zip(*cells, strict=True)]
