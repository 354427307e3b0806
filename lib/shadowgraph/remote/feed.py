"""A feed: a target that chooses the records itself, and serves each image or text with its prediction.

A response may also be a block of words, such as {"attune": true, "inon": false}.
"""

import base64
import binascii
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import jmespath
import numpy as np
from pydantic import NonNegativeInt, model_validator
from yarl import URL

from shadowgraph.errors import InputError
from shadowgraph.records import Answer, is_word_block
from shadowgraph.remote.calls import Reply, Request, UnexpectedResponseError
from shadowgraph.remote.fields import FieldPath, Outputs, as_prediction, field
from shadowgraph.settings import Settings, option

_FEWEST_IN_A_BLOCK = 3  # So that {"ok": false} is not taken for one.


class FeedFields(Settings):
    """The defaults are the Partition puzzle's."""

    items: FieldPath | None = option(None, "The list, if a response holds several records. Other paths start at each.")
    id: FieldPath = option("objectid", "The record's id.")
    image: FieldPath = option("image", "The image, in base64.")
    text: FieldPath = option("text", "The text of a record that has no image.")
    prediction: FieldPath = option("prediction", "The prediction, in any form that an endpoint may give.")


class Paging(Settings):
    style: Literal["page", "path", "offset", "cursor", "link"] = option(
        ..., "`path` ends the address with a page number. A link must stay on the same host."
    )
    parameter: str | None = option(None, "The query parameter that holds it. Default: the style's name.")
    first_page: NonNegativeInt = option(1, "The number of the first page.")
    next: FieldPath | None = option(None, "Where a response gives the next cursor or link.")

    @model_validator(mode="after")
    def _knows_where_to_go(self) -> Self:
        if self.style in ("cursor", "link") and not self.next:
            raise ValueError(f"paging by {self.style} needs `next`, the field that holds it")
        return self

    @property
    def start(self) -> str:
        return {"page": str(self.first_page), "path": str(self.first_page), "offset": "0"}.get(self.style, "")


@dataclass(frozen=True)
class FeedFormat:
    url: str
    fields: FeedFields
    paging: Paging | None
    outputs: Outputs
    class_names: list[str] | None

    @property
    def refusals(self) -> dict[bytes, str]:
        return {}

    @property
    def secrets(self) -> dict[str, str]:
        return {}

    def request(self, url: URL, page: str | None) -> Request:
        if not (self.paging and page):
            return Request(url)
        if self.paging.style == "path":
            return Request((url / page).with_query(url.query))
        if self.paging.style == "link":
            link = url.join(URL(page))
            return Request(link.update_query({key: value for key, value in url.query.items() if key not in link.query}))
        return Request(url.update_query({self.paging.parameter or self.paging.style: page}))

    def decode(self, data: bytes, headers: Mapping[str, str]) -> Any:
        return json.loads(data)

    def advice(self) -> str:
        return ""

    def ends_with_not_found(self, page: str | None) -> bool:
        return self.paging is not None and self.paging.style in ("page", "path") and page != self.paging.start

    def parse(self, body: Any, page: str | None) -> Reply:
        if is_word_block(body) and len(body) >= _FEWEST_IN_A_BLOCK:
            words = [Answer(word, b"", np.eye(2)[int(real)], word, int(real)) for word, real in body.items()]
            return Reply(words, self._next_page(body, page or "", len(words)))
        items = field(body, self.fields.items) if self.fields.items else body if isinstance(body, list) else [body]
        if not isinstance(items, list) or not (items or self.paging):
            raise UnexpectedResponseError("the response holds no list of records.")
        return Reply([self._answer(item) for item in items], self._next_page(body, page or "", len(items)))

    def _answer(self, item: Any) -> Answer:
        id_, image, text = field(item, self.fields.id), b"", jmespath.search(self.fields.text, item)
        if not isinstance(text, str) or jmespath.search(self.fields.image, item) is not None:
            image, text = _from_base64(field(item, self.fields.image)), None
        if not (image or text is not None) or not isinstance(id_, str | int):
            raise UnexpectedResponseError(
                f"'{self.fields.id}' must be an id, and '{self.fields.image}' an image in base64."
            )
        prediction = as_prediction(field(item, self.fields.prediction), self.outputs, self.class_names)
        return Answer(str(id_), image, prediction, text)

    def _next_page(self, body: Any, page: str, items: int) -> str | None:
        if self.paging is None:
            return None
        if self.paging.style in ("page", "path", "offset"):
            return str(int(page) + (items if self.paging.style == "offset" else 1)) if items else None
        given = jmespath.search(self.paging.next, body)
        if given in (None, "", False):
            return None
        return str(given) if self.paging.style == "cursor" else self._on_our_host(str(given))

    def _on_our_host(self, given: str) -> str:
        """The link without the user's own query, which may hold a key: a page's place is kept in the store."""
        ours = URL(self.url)
        link = ours.join(URL(given))
        if link.origin() != ours.origin():
            raise InputError(f"The feed's next page is on another host, {link.origin()}, and is not followed.")
        return str(link.with_query([pair for pair in link.query.items() if pair not in ours.query.items()]).relative())


def _from_base64(encoded: Any) -> bytes:
    try:
        return base64.b64decode(encoded.rpartition(",")[2], altchars=b"-_")  # Perhaps a data: URI.
    except (AttributeError, binascii.Error):
        return b""
