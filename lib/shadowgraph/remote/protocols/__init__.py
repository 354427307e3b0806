"""The table of model servers' protocols. A new protocol is a file like `mlflow.py`, and a line here."""

from shadowgraph.remote.protocols import huggingface, kserve, mlflow, template, tfserving
from shadowgraph.remote.protocols.protocol import ServerProtocol

PROTOCOLS: dict[str, type[ServerProtocol]] = {
    "kserve": kserve.KServe,
    "tfserving": tfserving.TFServing,
    "mlflow": mlflow.MLflow,
    "huggingface": huggingface.HuggingFace,
    "json": template.TemplateOnly,
}
