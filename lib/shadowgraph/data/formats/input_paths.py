"""Tells the inputs that are files or folders from the built-in datasets."""

from collections.abc import Iterable

from shadowgraph.data.formats.datasets import portable_name


def places_among(inputs: Iterable[str | None]) -> list[str]:
    """As absolute paths or addresses, which a built-in name never is."""
    return [name for name in map(portable_name, filter(None, inputs)) if "/" in name]
