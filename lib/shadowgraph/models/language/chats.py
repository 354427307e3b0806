"""From a chat to the tokens that training saw, through the model's own template."""

import json
import re
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np

from shadowgraph.errors import InputError, optional_library
from shadowgraph.extraction.masking import Mask
from shadowgraph.inputs.passages import Passage
from shadowgraph.records import Flags

_CLOCK = re.compile(r"""strftime_now\(\s*(['"])([^'"]*)\1\s*\)""")
_MARKS_ANSWERS = re.compile(r"\{%[-+]?\s*generation\s*[-+]?%\}")


@dataclass(frozen=True)
class ChatTemplate:
    tokenizer: Any
    date: datetime
    """What the template takes for now."""
    replacement: str | None = None
    """A template that training used in place of the tokeniser's."""
    roles_as_written: bool = False

    @property
    def reads_the_clock(self) -> bool:
        return "strftime_now" in str(self.replacement or self.tokenizer.chat_template)

    @property
    def marks_answers(self) -> bool:
        return bool(_MARKS_ANSWERS.search(str(self.replacement or self.tokenizer.chat_template)))

    def ids(self, chat: Passage, turns: int | None = None, as_prompt: bool = False) -> list[int]:
        """Of its first `turns`, or of them all."""
        return list(self._applied(chat, turns, add_generation_prompt=as_prompt)["input_ids"])

    def answers(self, chat: Passage, ids: list[int]) -> Flags:
        """Which of the chat's `ids` the assistant wrote."""
        if self.marks_answers:
            return np.array(self._applied(chat, None, return_assistant_tokens_mask=True)["assistant_masks"], dtype=bool)
        written = np.zeros(len(ids), dtype=bool)
        for turn, message in enumerate(chat["messages"]):
            if message["role"] == "assistant":
                # By length, as some templates write the last turn otherwise than the earlier ones.
                written[self.prompt_length(chat, turn, ids) : len(self.ids(chat, turn + 1))] = True
        return written

    def prompt_length(self, chat: Passage, turns: int, ids: list[int]) -> int:
        """How many of the chat's `ids` its first `turns` take, when they ask for an answer."""
        return shared_start(self.ids(chat, turns, as_prompt=True), ids) if turns else 0

    def _applied(self, chat: Passage, turns: int | None, **how: bool) -> Any:
        if not self.tokenizer.chat_template:
            raise InputError(
                "The records are chats, and the model's tokeniser has no chat template. Save the tokeniser that "
                "training used beside the model, or give the chats as the plain text that it trained on."
            )
        messages = chat["messages"]
        if self.roles_as_written and "roles" in chat:
            messages = [each | {"role": role} for each, role in zip(messages, chat["roles"], strict=True)]
        try:
            template = self.tokenizer.get_chat_template(self.replacement, chat.get("tools"))
            given = {"chat_template": _as_on(self.date, template), "tools": chat.get("tools")}
            given |= chat.get("chat_template_kwargs", {}) | how
            return self.tokenizer.apply_chat_template(
                messages[:turns], return_dict=True, tokenizer_kwargs={"verbose": False}, **given
            )
        except Exception as error:  # A template may raise anything, and may quote the chat.
            raise InputError(f"The model's chat template refuses one of the chats: {Mask()(str(error))}") from None


def trls_replacement(tokenizer: Any) -> str | None:
    """To find the assistant's tokens, TRL swaps the templates that it knows for its own, and doesn't save them."""
    try:
        templates = optional_library("trl.chat_template_utils", "This", "trl")
        return templates.get_training_chat_template(tokenizer, require_prefix_preservation=False)
    except (InputError, ValueError):  # `Encoder.doubts` speaks up where that leaves the answers unmarked.
        return None


def shared_start(first: list[int], second: list[int]) -> int:
    """How many tokens both start with."""
    differing = (place for place, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(first), len(second)))


@lru_cache(maxsize=8)
def _as_on(date: datetime, template: str) -> str:
    """A template takes only plain data, so the date is written into it."""
    fixed = _CLOCK.sub(lambda call: json.dumps(date.strftime(call[2])), template)
    if re.search(r"strftime_now\s*\(", fixed):
        raise ValueError("it prints the time in a form that it computes. Give the text that training saw instead.")
    return fixed
