"""Hugging Face's endpoints for classifying texts and images."""

from typing import Any

from yarl import URL

from shadowgraph.remote.calls import Request, UnexpectedResponseError
from shadowgraph.remote.protocols.protocol import ServerProtocol, Values, as_rows


class HuggingFace(ServerProtocol):
    batches_files = False

    def advice(self) -> str:
        return "If the server takes one text at a time, set batch_size = 1."

    def request(self, url: URL, values: Values) -> Request:
        # Left to itself, the server gives only the best classes, which would understate the leak.
        parameters: dict[str, object] = {"top_k": 1 if self.outputs == "labels" else self.classes}
        if self.outputs == "logits":
            parameters["function_to_apply"] = "none"
        rows = as_rows(values)
        return Request.of_json(url, {"inputs": rows[0] if len(rows) == 1 else rows, "parameters": parameters})

    def predictions(self, body: Any, records: int) -> Any:
        # Some servers take two texts for one pair, and the list of its classes would pass for a class for each text.
        if records > 1 and self.outputs != "labels" and isinstance(body, list) and body and isinstance(body[0], dict):
            raise UnexpectedResponseError("the server did not list the classes of each record. Set batch_size = 1.")
        return body
