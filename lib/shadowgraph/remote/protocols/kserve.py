"""The Open Inference Protocol (KServe v2), which Triton and MLServer also speak."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from yarl import URL

from shadowgraph.remote.calls import Request, UnexpectedResponseError
from shadowgraph.remote.fields import choose_output, field
from shadowgraph.remote.protocols.protocol import OtherOutputNeededError, ServerProtocol, Values

_JSON_LENGTH = "Inference-Header-Content-Length"
"""With binary tensors, a body is JSON of this length, and then each tensor's bytes."""

_NUMPY_TYPES = {"BOOL": "?"} | {
    f"{name}{bits}": f"<{code}{bits // 8}"
    for name, code, fewest_bits in (("FP", "f", 16), ("INT", "i", 8), ("UINT", "u", 8))
    for bits in (8, 16, 32, 64)
    if bits >= fewest_bits
}


class KServe(ServerProtocol):
    def advice(self) -> str:
        if self.binary_tensors:
            return "If the server can't read binary tensors, set binary_tensors = false."
        if self.output_name == "predict_proba":
            return 'If the model gives no probabilities, set outputs = "labels", or output_name = "predict".'
        return "If the model's outputs are FP16, set binary_tensors = true."

    def request(self, url: URL, values: Values) -> Request:
        named = isinstance(values, dict)
        arrays = {k: v[:, None] for k, v in values.items()} if isinstance(values, dict) else {self.input_name: values}
        tensors = [self._tensor(name, array) for name, array in arrays.items()]
        body: dict[str, object] = {"inputs": [tensor for tensor, _ in tensors]}
        if self.output_name:
            # KServe takes a named output's format from here alone.
            as_binary = {"parameters": {"binary_data": True}} if self.binary_tensors else {}
            body["outputs"] = [{"name": self.output_name, **as_binary}]
        parameters: dict[str, object] = {"content_type": "pd"} if named else {}  # The model then gets a DataFrame.
        if self.binary_tensors:
            parameters["binary_data_output"] = True
        if parameters:
            body["parameters"] = parameters
        if not self.binary_tensors:
            return Request.of_json(url, body)
        head = json.dumps(body).encode()
        headers = {"Content-Type": "application/octet-stream", _JSON_LENGTH: str(len(head))}
        return Request(url, head + b"".join(data for _, data in tensors), headers)

    def _tensor(self, name: str, array: NDArray[Any]) -> tuple[dict[str, object], bytes]:
        datatype = "BYTES" if array.dtype == object else self.datatype
        tensor: dict[str, object] = {"name": name, "shape": list(array.shape), "datatype": datatype}
        if datatype == "BYTES" or not self.binary_tensors:
            return tensor | {"data": array.reshape(-1).tolist()}, b""
        data = array.astype(_NUMPY_TYPES[datatype]).tobytes()
        return tensor | {"parameters": {"binary_data_size": len(data)}}, data

    def decode(self, data: bytes, headers: Mapping[str, str]) -> Any:
        start = int(headers.get(_JSON_LENGTH, len(data)))
        body = json.loads(data[:start])
        try:
            for output in body["outputs"] if start < len(data) else ():
                if size := (output.get("parameters") or {}).get("binary_data_size"):
                    output["data"] = _from_binary(data[start : start + size], output["datatype"])
                    start += size
        except (AttributeError, KeyError, TypeError):
            raise UnexpectedResponseError("the response's binary tensors can't be read.") from None
        return body

    def predictions(self, body: Any, records: int) -> Any:
        outputs = field(body, "outputs")
        by_name = {str(field(each, "name")): each for each in outputs} if isinstance(outputs, list) else {}
        data = field(by_name[choose_output(list(by_name), self.outputs, self.output_name)], "data")
        if list(by_name) == ["predict"] and not self.output_name and self.outputs in ("probabilities", "logits"):
            _refuse_labels(data, records)
        return data


def _refuse_labels(data: Any, records: int) -> None:
    """MLServer's default output. A binary model's labels would pass for probabilities, and understate the leak."""
    values = np.array(data, dtype=object).ravel()
    if len(values) == records and not any(isinstance(value, float) and not value.is_integer() for value in values):
        raise OtherOutputNeededError(
            "The server's 'predict' output holds labels. Ask for its 'predict_proba', or set outputs = \"labels\".",
            "predict_proba",
        )


def _from_binary(data: bytes, datatype: str) -> list[Any]:
    if datatype != "BYTES":
        return list(np.frombuffer(data, _NUMPY_TYPES[datatype]).tolist())
    texts, start = [], 0
    while start < len(data):  # Each is its length in four bytes, and then itself.
        end = start + 4 + int.from_bytes(data[start : start + 4], "little")
        texts.append(data[start + 4 : end].decode(errors="replace"))
        start = end
    return texts
