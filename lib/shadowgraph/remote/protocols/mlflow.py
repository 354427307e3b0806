"""MLflow's `/invocations`."""

from yarl import URL

from shadowgraph.remote.calls import Request
from shadowgraph.remote.protocols.protocol import ServerProtocol, Values, as_rows


class MLflow(ServerProtocol):
    def advice(self) -> str:
        return "If the model takes named columns, set columns to their names."

    def request(self, url: URL, values: Values) -> Request:
        if not isinstance(values, dict):
            return Request.of_json(url, {"inputs": values.tolist()})
        data = [list(row.values()) for row in as_rows(values)]
        return Request.of_json(url, {"dataframe_split": {"columns": list(values), "data": data}})
