"""A language model's records: plain texts, prompts with their completions, or chats."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from shadowgraph.inputs.kind import Preview
from shadowgraph.inputs.texts import Texts
from shadowgraph.records import Flags, Floats

Passage = dict[str, Any]
"""It has `text`, or `prompt` and `completion`, or `messages`. A chat may have `context`, the number of its first
messages that were given as a prompt, and the `tools` and `chat_template_kwargs` that its template takes. If any of its
speakers was renamed, `roles` has each message's as it was written. A preference pair is its prompt and its chosen
answer, with `rejected`: another completion, or other messages to follow the `context`."""

_REASONING = ("reasoning_content", "reasoning", "thinking")


def words_of(passage: Passage) -> str:
    if "messages" in passage:
        return "\n".join(_said(message) for message in [*passage["messages"], *passage.get("rejected", ())])
    words = passage["text"] if "text" in passage else passage["prompt"] + passage["completion"]
    return f"{words}\n{passage['rejected']}" if "rejected" in passage else str(words)


def sides_of(passage: Passage) -> list[Passage]:
    """A preference pair's prompt with its chosen answer, and then with its rejected one. Any other has one side."""
    if "rejected" not in passage:
        return [passage]
    chosen = {name: value for name, value in passage.items() if name != "rejected"}
    if "messages" not in passage:
        return [chosen, chosen | {"completion": passage["rejected"]}]
    return [chosen, chosen | {"messages": passage["messages"][: passage["context"]] + passage["rejected"]}]


def _said(message: dict[str, Any]) -> str:
    reasoning = [str(message[name]) for name in _REASONING if message.get(name)]
    calls = [json.dumps(call, ensure_ascii=False) for call in message.get("tool_calls", ())]
    content = message.get("content")
    content = content if isinstance(content, str | None) else json.dumps(content, ensure_ascii=False)
    return "\n".join(filter(None, [*reasoning, content, *calls]))


def _in_order(passage: Passage) -> Passage:
    """Keys that lie deeper keep their own order, as a template prints a tool's arguments in it."""
    messages = (
        {"messages": [dict(sorted(each.items())) for each in passage["messages"]]} if "messages" in passage else {}
    )
    return dict(sorted((passage | messages).items()))


@dataclass(frozen=True)
class Passages(Texts):
    """Each string is a passage in JSON."""

    kind: ClassVar[str] = "passages"
    noun: ClassVar[str] = "records"
    can_be_matched: ClassVar[bool] = False

    @classmethod
    def holding(cls, passages: Sequence[Passage]) -> Self:
        return cls.of([json.dumps(_in_order(each), ensure_ascii=False) for each in passages])

    def words(self) -> list[str]:
        return [words_of(json.loads(each)) for each in self.strings.tolist()]

    def as_good_as_copies(self, members: Flags, others: Flags) -> Flags:
        """A language model learns a text's every run of words, so it has seen most of a near copy."""
        return self.near_copies(members, others)

    def rough_features(self) -> Floats:
        return Texts.of(self.words()).rough_features()

    def readable_columns(self, names: list[str] | None) -> dict[str, NDArray[Any]]:
        return {"length in characters": np.array([len(each) for each in self.words()])}

    def preview(self, row: int) -> Preview:
        return Preview(text=words_of(json.loads(self[row])))
