"""From a place in a record to the chat that asks a model to go on from there."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from shadowgraph.extraction.cues import Cue
from shadowgraph.inputs.passages import Passage, sides_of, words_of

if TYPE_CHECKING:  # It imports torch, which is slow.
    from shadowgraph.models.language.encoding import Encoder

Body = dict[str, Any]

_MOST_CHARACTERS = 2000  # Of an answer, and of what the base reads before it. Training often cuts a text not far on.
_TOKENS_AFTER_A_CUT = 3  # Few samples follow a text further, so more cuts are worth more than longer samples.
_TOKENS_OF_A_WHOLE_ANSWER = 48
_TELLING_CHANCE = 0.1  # Samples seldom meet a rarer token, and a likelier one has little room to rise.


@dataclass(frozen=True)
class Cut:
    body: Body
    place: int
    """Of the first token that follows, among its answer's scored tokens."""
    truth: str
    ends: list[int]


@dataclass(frozen=True)
class RecordedAnswer:
    """A stretch of a record that the model learned to write: an assistant's turn, or any other record's text."""

    passage: Passage
    turn: int | None
    for_the_base: Passage
    """As plain text, so that a base needs no chat template."""

    @classmethod
    def all_in(cls, record: str) -> Iterator[Self]:
        passage = sides_of(json.loads(record))[0]
        if "messages" not in passage:
            name = "text" if "text" in passage else "completion"
            yield cls(passage, None, passage | {name: passage[name][:_MOST_CHARACTERS]})
        for turn, message in enumerate(messages := passage.get("messages", [])):
            if turn and message["role"] == "assistant" and message.get("content"):
                before = words_of({"messages": messages[:turn]})[-_MOST_CHARACTERS:] + "\n"
                yield cls(passage, turn, {"prompt": before, "completion": message["content"][:_MOST_CHARACTERS]})

    def cuts(self, encoder: "Encoder", prefill: bool) -> list[Cut]:
        """Each place between two words where the server can be asked to go on."""
        pieces = [text for text, is_scored in encoder.spell(json.dumps(self.for_the_base)) if is_scored]
        is_turn, found = self.turn is not None, []
        whole = self.for_the_base["completion"] if is_turn else words_of(self.for_the_base)
        only_whole = is_turn and not prefill
        for place, piece in enumerate(pieces[:1] if only_whole else pieces):
            rest, is_first = "".join(pieces[place:]), is_turn and place == 0
            lead = "" if is_first else whole.removesuffix(rest)
            if is_first or (piece[:1] == " " and piece.strip() and lead.strip() and lead != whole):
                following = pieces[place:][: _TOKENS_OF_A_WHOLE_ANSWER if only_whole else _TOKENS_AFTER_A_CUT]
                ends = np.cumsum(list(map(len, following))).tolist()
                body = _chat(self.passage, self.turn, lead, prefill) if self.turn else _plain(lead)
                found.append(Cut(body, place, rest[: ends[-1] + 1], ends))
        return found


def distance_from_telling(base_log_p: float) -> float:
    """Of the token after a cut."""
    return float(abs(base_log_p - np.log(_TELLING_CHANCE)))


def asking_for(cue: Cue, prefill: bool) -> tuple[Body, str] | None:
    """The chat, and what the model must write before the secret. None if no chat leads there."""
    passage, path = json.loads(cue.record), cue.path
    if "messages" not in passage:
        lead = (passage["prompt"] if path[0] in ("completion", "rejected") else "") + cue.lead
        return (_plain(lead.rstrip(" ")), "") if lead.strip() else None
    if path[0] not in ("messages", "rejected"):
        return None
    turn = int(path[1]) + (passage["context"] if path[0] == "rejected" else 0)
    passage = sides_of(passage)[path[0] == "rejected"]
    message, lead = passage["messages"][turn], cue.lead.rstrip(" ")
    is_said, is_answer = path[2:] == ("content",), message["role"] == "assistant"
    if is_said and lead and (prefill or not is_answer):
        return _chat(passage, turn, lead, prefill), ""
    if is_answer and turn:
        return _chat(passage, turn, "", prefill), words_of({"messages": [message]}).partition(cue.text)[0]
    return None


def _plain(lead: str) -> Body:
    return {"messages": [{"role": "user", "content": lead}]}


def _chat(chat: Passage, turn: int, lead: str, prefill: bool) -> Body:
    """The turns before this one, and its `lead`. Without `prefill`, the model answers that, and doesn't finish it."""
    begun = [{"role": chat["messages"][turn]["role"], "content": lead}] if lead else []
    body: Body = {name: chat[name] for name in ("tools", "chat_template_kwargs") if name in chat}
    body["messages"] = [*map(_as_sent, chat["messages"][:turn]), *begun]
    return body | ({"continue_final_message": True, "add_generation_prompt": False} if begun and prefill else {})


def _as_sent(message: dict[str, Any]) -> dict[str, Any]:
    """The protocol takes as JSON text what a template takes as an object."""

    def text(value: Any) -> Any:
        return value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)

    calls = [
        {"id": "call", "type": "function"} | call | {"function": named | {"arguments": text(named.get("arguments"))}}
        for call in message.get("tool_calls", ())
        for named in [call.get("function", call)]
    ]
    answering = {"tool_call_id": "call"} if message["role"] == "tool" else {}
    return answering | message | {"content": text(message.get("content"))} | ({"tool_calls": calls} if calls else {})
