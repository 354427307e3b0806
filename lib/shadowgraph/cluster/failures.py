"""Turns Ray's wrappers back into errors that a user can read."""

from collections.abc import Iterator
from contextlib import contextmanager

from ray.exceptions import RayError, RayTaskError

from shadowgraph.errors import AuditError


@contextmanager
def explained(work: str) -> Iterator[None]:
    try:
        yield
    except RayTaskError as error:
        if isinstance(error.cause, AuditError):
            raise error.cause from None
        raise  # A bug of ours. Its traceback is the best explanation.
    except RayError as error:
        raise AuditError(f"A worker was lost while {work}. Run again to resume.\n{error}") from None
