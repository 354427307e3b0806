"""OpenAI's completions protocol, used to have a prompt's own tokens scored."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from yarl import URL

from shadowgraph.data.examples import Examples
from shadowgraph.errors import InputError
from shadowgraph.extraction.masking import Mask
from shadowgraph.records import Answer, Floats
from shadowgraph.remote.calls import Reply, Request, UnexpectedResponseError

NOT_GIVEN = 1.0
"""In place of the likeliest token's log-probability, which is never over 0."""

_NEEDS_ECHO = "Use a server that gives their log-probabilities, or audit the model's folder."

_MARKS_OF_SPACE = str.maketrans("ĠĊ▁", "   ")


def question(
    prompt: str | list[int], pieces: list[str], scored: list[bool], bare: str | None = None, start: str | None = None
) -> str:
    """One window, as an input that the fetchers can take without a tokeniser.

    `pieces` spells each token, and `start` the start token. `bare` is the prompt without the special tokens that a
    server adds by itself, if those are just the ones that it needs.
    """
    return json.dumps({"prompt": prompt, "pieces": pieces, "scored": scored, "bare": bare, "start": start})


@dataclass(frozen=True)
class CompletionsFormat:
    """An answer is the log-probability of each scored token, and then that of the likeliest at each of those places."""

    model: str
    secrets: Mapping[str, str] = field(default_factory=dict)

    @property
    def refusals(self) -> dict[bytes, str]:
        """As llama.cpp's own server words it."""
        return {b"no echo": f"The server refuses `echo`, and so scores none of the prompt's own tokens. {_NEEDS_ECHO}"}

    def request(self, url: URL, batch: Examples) -> Request:
        asked = [json.loads(batch.inputs[row]) for row in range(len(batch))]
        is_bare = all(each["bare"] is not None for each in asked)
        prompts = [each["bare" if is_bare else "prompt"] for each in asked]
        # At any other temperature, some servers give the log-probabilities after scaling.
        fixed = {"echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 1}
        if not is_bare and isinstance(prompts[0], str):  # vLLM's own field, so it is sent only where it is needed.
            fixed["add_special_tokens"] = False
        return Request.of_json(url, {"model": self.model, "prompt": prompts if prompts[1:] else prompts[0], **fixed})

    def decode(self, data: bytes, headers: Mapping[str, str]) -> Any:
        return json.loads(data)

    def parse(self, body: Any, batch: Examples) -> Reply:
        try:
            choices = sorted(body["choices"], key=lambda choice: choice.get("index", 0))
            if len(choices) != len(batch):
                raise UnexpectedResponseError("the response lacks a choice for each prompt. Set batch_size = 1.")
            return Reply(
                [
                    Answer(id_, b"", _scores(choice.get("logprobs") or {}, json.loads(batch.inputs[row]), id_))
                    for row, (id_, choice) in enumerate(zip(batch.ids, choices, strict=True))
                ]
            )
        except (KeyError, TypeError, AttributeError, IndexError) as error:
            raise UnexpectedResponseError(f"the response is not a completion: {error!r}.") from None

    def ends_with_not_found(self, batch: Examples) -> bool:
        return False

    def advice(self) -> str:
        return "The server must allow `echo` with `logprobs`. If it takes one prompt at a time, set batch_size = 1."


def _scores(given: dict[str, Any], asked: dict[str, Any], id_: str) -> Floats:
    values, pieces, places = given.get("token_logprobs") or [], asked["pieces"], np.flatnonzero(asked["scored"])
    if len(values) < 2 or all(each is None for each in values[:-1]):
        raise InputError(f"The server ignores `echo`: it scored none of the prompt's own tokens. {_NEEDS_ECHO}")
    # Counted from the end, as a server may leave out the start token. It has usually generated one more.
    for generated in (1, 0):
        theirs = (places + len(values) - generated - len(pieces)).tolist()
        if theirs[0] >= 1 and all(map(_agree, (pieces[at] for at in places), (given["tokens"][at] for at in theirs))):
            break
    else:
        record = Mask().in_id(id_.rpartition("#")[0])
        raise InputError(
            f"The server's tokens don't line up with the tokeniser's for '{record}': it gave "
            f"{len(values)} for {len(pieces)}, or spelled them otherwise. Check `base` and `tokenizer`, and that the "
            'server cuts no prompt short. If it takes numbers, set send = "tokens".'
        )
    # A server may leave out the start token, or spell it as nothing, but with one too many it reads another text.
    if (start := asked["start"]) and given["tokens"][: theirs[0]].count(start) > pieces[: places[0]].count(start):
        raise InputError(
            "The server adds a start token that training did not have there. If it takes numbers, set "
            'send = "tokens". Otherwise audit the model\'s folder.'
        )
    own = np.array([values[at] for at in theirs], dtype=np.float64)
    if not (own <= NOT_GIVEN / 1000).all():
        raise InputError("The server gave a token of the prompt a value that is missing, or is no log-probability.")
    listed = given.get("top_logprobs") or [None] * len(values)
    top = np.array([min(max(listed[at].values()), 0) if listed[at] else NOT_GIVEN for at in theirs])
    return np.r_[own, np.maximum(top, own.clip(max=0))]


def _agree(ours: str, theirs: str) -> bool:
    """Servers differ in how they spell spaces, special tokens and parts of a character."""
    ours, theirs = (each.translate(_MARKS_OF_SPACE).strip() for each in (ours, theirs))
    return ours == theirs or not (ours and theirs) or "\ufffd" in ours + theirs
