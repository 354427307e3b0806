"""What the records have become at each node of an ONNX graph, as stored rows are kept in that form."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from shadowgraph.environment import usable_cores
from shadowgraph.errors import optional_library

Feeds = Iterable[dict[str, Any]]
_SPARSE_BELOW = 0.1


def open_session(model: bytes | str) -> Any:
    onnxruntime = optional_library("onnxruntime", "An ONNX file", "onnxruntime onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = usable_cores(), 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def stages(model: Any, feeds: Callable[[], Feeds], records: int) -> list[tuple[Any, Callable[[], Any]]]:
    """For each matrix of floats with a row for each record: its value for a batch, and how to get it for them all."""
    made = [(place, name) for place, node in enumerate(model.graph.node) for name in node.output if name]
    feed = next(iter(feeds()))
    values = _up_to(model, len(model.graph.node), [name for _, name in made]).run(None, feed)
    size = len(next(iter(feed.values())))
    return [
        (value, partial(_of_all, model, place, name, feeds, records))
        for (place, name), value in zip(made, values, strict=True)
        if isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.ndim == 2 and len(value) == size
    ]


def _of_all(model: Any, place: int, name: str, feeds: Callable[[], Feeds], records: int) -> Any:
    session = _up_to(model, place + 1, [name])
    parts: list[Any] = []
    for feed in feeds():
        (part,) = session.run(None, feed)
        is_sparse = scipy.sparse.issparse(parts[0]) if parts else np.count_nonzero(part) < _SPARSE_BELOW * part.size
        parts.append(scipy.sparse.csr_array(part) if is_sparse else part)
    return (scipy.sparse.vstack(parts, "csr") if scipy.sparse.issparse(parts[0]) else np.vstack(parts))[:records]


def _up_to(model: Any, nodes: int, outputs: list[str]) -> Any:
    """The nodes are in the order in which they run, and the later ones may be slow."""
    cut = type(model)()
    cut.CopyFrom(model)
    del cut.graph.node[nodes:], cut.graph.output[:]
    for name in outputs:
        cut.graph.output.add().name = name
    return open_session(cut.SerializeToString())
