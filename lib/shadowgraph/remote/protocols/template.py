"""Requests that the user writes out, as JSON with placeholders."""

from pydantic import JsonValue
from yarl import URL

from shadowgraph.errors import InputError
from shadowgraph.remote.calls import Request
from shadowgraph.remote.protocols.protocol import ServerProtocol, Values, as_rows


class TemplateOnly(ServerProtocol):
    """Any other JSON API."""

    def request(self, url: URL, values: Values) -> Request:
        raise InputError("The json protocol needs a request template.")


def fill(template: JsonValue, values: Values, secrets: dict[str, str]) -> object:
    """Replaces whole values, never parts of text, so that no record can change the request's structure."""
    match template:
        case dict():
            return {key: fill(value, values, secrets) for key, value in template.items()}
        case list():
            return [fill(value, values, secrets) for value in template]
        case "$inputs":
            return as_rows(values)
        case "$input":
            return as_rows(values)[0]
        case "$flat" if not isinstance(values, dict):
            return values.reshape(-1).tolist()
        case "$shape" if not isinstance(values, dict):
            return list(values.shape)
    return secrets.get(template, template) if isinstance(template, str) else template
