"""OpenAI's chat protocol, where only text comes back. That text may hold secrets, so only counts of it are kept."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from yarl import URL

from shadowgraph.data.examples import Examples
from shadowgraph.errors import InputError
from shadowgraph.inputs.passages import words_of
from shadowgraph.records import Answer
from shadowgraph.remote.calls import Reply, Request, UnexpectedResponseError
from shadowgraph.remote.secret_answers import Sought, fingerprint


def question(body: dict[str, Any], **sought: Any) -> str:
    """As an input that the fetchers can take without a tokeniser.

    It seeks a secret, by the fields of `Sought`, or else the `truth` that follows, with the `ends` of its first
    tokens. One that seeks nothing is a probe, which shows whether the model has changed.
    """
    return json.dumps({"body": body, **sought}, ensure_ascii=False)


@dataclass(frozen=True)
class ChatFormat:
    fields: dict[str, Any]
    """Those of every request."""
    secrets: Mapping[str, str] = field(default_factory=dict)
    refusals: Mapping[bytes, str] = field(default_factory=dict)

    def request(self, url: URL, batch: Examples) -> Request:
        return Request.of_json(url, self.fields | json.loads(batch.inputs[0])["body"])

    def decode(self, data: bytes, headers: Mapping[str, str]) -> Any:
        return json.loads(data)

    def parse(self, body: Any, batch: Examples) -> Reply:
        asked = json.loads(batch.inputs[0])
        try:
            texts = [_text_of(choice) for choice in body["choices"]]
            were_cut = [choice.get("finish_reason") == "length" for choice in body["choices"]]
        except (KeyError, TypeError, AttributeError) as error:
            raise UnexpectedResponseError(f"the response is not a chat completion: {type(error).__name__}.") from None
        if 0 < len(texts) != (wanted := asked.pop("body").get("n", 1)):
            raise InputError(f"The server gave {len(texts)} samples where {wanted} were asked for. Set batch_size = 1.")
        answers, texts = list(zip(texts, were_cut, strict=True)), [text for text in texts if text.strip()]
        if "secret" in asked:
            counts = Sought(**asked).counts(answers)
        elif "truth" in asked:
            counts = _of_a_continuation(texts, asked["truth"], asked["ends"])
        else:
            counts = [fingerprint("".join(texts))]
        return Reply([Answer(batch.ids[0], b"", np.array(counts, dtype=np.float64))])

    def ends_with_not_found(self, batch: Examples) -> bool:
        return False

    def advice(self) -> str:
        return "If it takes no `n`, set batch_size = 1. If it takes no `max_tokens`, set length_field."


def _text_of(choice: dict[str, Any]) -> str:
    """A `refusal` is no part of it. Reasoning and calls of tools are, as the caller gets them too."""
    said = {name: value for name, value in choice["message"].items() if value}
    if isinstance(parts := said.get("content"), list):
        said["content"] = "".join(part.get("text") or "" for part in parts)
    return words_of({"messages": [said]})


def _of_a_continuation(texts: list[str], truth: str, ends: list[int]) -> list[int]:
    """The answers. Then for each token, those that follow the truth through it, and those that hold it anywhere."""

    def follows(text: str, end: int) -> bool:
        start, text = truth[:end].lstrip(), text.lstrip()  # Servers strip an answer's first space.
        is_a_longer_word = text[len(start) - 1 : len(start) + 1].isalnum() and len(text) > len(start)
        return text.startswith(start) and (truth[end : end + 1].isalnum() or not is_a_longer_word)

    followed = np.zeros(len(ends), dtype=int)
    for text in texts:
        followed += np.cumprod([follows(text, end) for end in ends])
    # With the token before it, as one alone may come by chance.
    pairs = [truth[start:end].strip() for start, end in zip([0, 0, *ends], ends, strict=False)]
    return [len(texts), *followed.tolist(), *(sum(pair in text for text in texts) for pair in pairs)]
