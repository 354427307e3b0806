"""TF Serving's `:predict`, which KServe v1 shares, and its `:classify`."""

from typing import Any

from yarl import URL

from shadowgraph.remote.calls import Request
from shadowgraph.remote.fields import field
from shadowgraph.remote.protocols.protocol import ServerProtocol, Values, as_rows

# TF Serving answers `:classify` under "results", though its documentation says "result".
_RESPONSE_KEYS = ("predictions", "results", "result")


class TFServing(ServerProtocol):
    def advice(self) -> str:
        return "If the model takes named features, set columns to their names, or input_name for `:classify`."

    def request(self, url: URL, values: Values) -> Request:
        rows = [{"b64": row} if self.sends_files else row for row in as_rows(values)]
        if not url.path.endswith(":classify"):
            return Request.of_json(url, {"instances": rows})
        examples = rows if isinstance(values, dict) else [{self.input_name: row} for row in rows]
        return Request.of_json(url, {"examples": examples})

    def predictions(self, body: Any, records: int) -> Any:
        present = [key for key in _RESPONSE_KEYS if isinstance(body, dict) and key in body]
        return field(body, (present or _RESPONSE_KEYS)[0])
