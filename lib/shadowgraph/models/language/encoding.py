"""From passages to tokens, and to the windows in which a network reads them."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray

from shadowgraph.errors import InputError
from shadowgraph.inputs.passages import Passage, sides_of
from shadowgraph.models.hugging_face.folders import ModelFolder
from shadowgraph.models.hugging_face.library import as_allowed, loading
from shadowgraph.models.language.chats import ChatTemplate, shared_start, trls_replacement
from shadowgraph.records import Flags
from shadowgraph.storage.artifacts import digest

Scored = Literal["answers", "assistant", "completions", "all"]
"""`completions` leaves out a prompt, and so takes the whole of a chat that has none. `assistant` leaves out the other
speakers' turns. `answers` leaves out both."""
Truncation = Literal["keep_start", "keep_end"]
Packing = Literal["none", "bfd", "bfd_split", "wrapped"]
Trainer = Literal["trl", "other"]
Roles = Literal["standard", "as_written"]

_CHOICES = {"scored": Scored, "truncation": Truncation, "packing": Packing, "trainer": Trainer, "roles": Roles}
OPTIONS = ("max_length", "date", *_CHOICES)

# Raise these when a change gives a passage other tokens, or other windows. The second is for a tokeniser that has a
# start token, a chat template or added tokens.
_VERSION, _VERSION_WITH_MARKERS = 1, 2
_LONGEST_WINDOW = 4096
_ANOTHER_DATE = timedelta(days=400, hours=1, minutes=1)  # It differs in every field that a template may print.


@dataclass(frozen=True)
class Window:
    ids: NDArray[np.int32]
    scored: Flags
    seam: int = 0
    """Where a preference pair's prompt starts again, before its rejected answer."""

    @classmethod
    def of_sides(cls, sides: list["Window"]) -> "Window":
        ids, scored = np.concatenate([each.ids for each in sides]), np.concatenate([each.scored for each in sides])
        return cls(ids, scored, len(sides[0].ids) if sides[1:] else 0)

    @property
    def sides(self) -> list["Window"]:
        return [self[: self.seam], self[self.seam :]] if self.seam else [self]

    def __getitem__(self, places: slice) -> "Window":
        return Window(self.ids[places], self.scored[places])

    def split(self, length: int) -> list["Window"]:
        return [self[start : start + length] for start in range(0, len(self.ids), length)]


@dataclass(frozen=True)
class Encoder:
    tokenizer: Any
    digest: str
    context: int
    known_tokens: int
    """Those that the base has. Any that the fine-tuning added are read, and not scored."""
    template: ChatTemplate
    scored: Scored = "answers"
    max_length: int | None = None
    """Where training cut the texts, or the length to which it packed them."""
    truncation: Truncation = "keep_start"
    packing: Packing = "none"
    trainer: Trainer = "other"
    """TRL ends each text with the end token, and has chat templates of its own."""
    roles: Roles = "standard"
    """Whether a chat's `human` and `gpt` became `user` and `assistant` before its template saw them."""
    stated: frozenset[str] = frozenset()
    """The options that the model's files or the user gave. The others are guesses."""
    recorded_notes: tuple[str, ...] = ()
    recorded_doubts: tuple[str, ...] = ()
    """What a record of the training itself adds to `left_out` and `doubts`."""

    @classmethod
    def load(cls, folder: ModelFolder, config: Any) -> Self:
        with loading(folder) as library:
            tokenizer = library.AutoTokenizer.from_pretrained(folder.path, **as_allowed(folder))
        rules = json.loads(tokenizer.backend_tokenizer.to_str()) if tokenizer.is_fast else tokenizer.get_vocab()
        content = json.dumps([rules | {"truncation": None, "padding": None}, tokenizer.chat_template], sort_keys=True)
        return cls.of(tokenizer, config, folder.day_saved, digest(content.encode()))

    @classmethod
    def of(cls, tokenizer: Any, config: Any, date: datetime, digest_of_rules: str = "") -> Self:
        config = config.get_text_config()
        context = min(getattr(config, "max_position_embeddings", None) or _LONGEST_WINDOW, _LONGEST_WINDOW)
        return cls(tokenizer, digest_of_rules, context, config.vocab_size, ChatTemplate(tokenizer, date))

    def with_options(self, options: Mapping[str, Any]) -> Self:
        given = {name: options[name] for name in OPTIONS if name in options}
        chosen: dict[str, Any] = {name: given.get(name, getattr(self, name)) for name in _CHOICES}
        for name, value in chosen.items():
            if value not in (allowed := get_args(_CHOICES[name])):
                raise InputError(f"The option `{name}` must be one of {', '.join(allowed)}, not {value!r}.")
        length = None if given.get("max_length") == "none" else given.get("max_length", self.max_length)
        if length is not None and (type(length) is not int or length < 2):
            raise InputError(f"max_length must be a number of tokens from 2, or none, not {length!r}.")
        if chosen["packing"] != "none" and not length:
            raise InputError("Texts are packed to a length. Give it with --option max_length.")
        try:
            date = datetime.fromisoformat(str(given.get("date", self.template.date)))
        except ValueError:
            raise InputError(f"The option `date` must be written as 2025-12-31, not {given['date']!r}.") from None
        found = replace(self, max_length=length, stated=self.stated | given.keys(), **chosen)
        # One that was found is kept, as the node that trains a shadow may not have TRL.
        replacement = found._needs_marked_answers and (self.template.replacement or trls_replacement(self.tokenizer))
        return replace(
            found, template=ChatTemplate(self.tokenizer, date, replacement or None, found.roles == "as_written")
        )

    def identity(self) -> list[Any]:
        template, has_added = self.template, len(self.tokenizer) > self.known_tokens
        version = _VERSION_WITH_MARKERS if self._adds_start or self.tokenizer.chat_template or has_added else _VERSION
        unusual = {
            "truncation": self.truncation == "keep_end" and self.truncation,
            "packing": self.packing != "none" and self.packing,
            "trl_ends_with": self.trainer == "trl" and [self.tokenizer.eos_token],
            "roles": self.roles == "as_written" and self.roles,
            "template": template.replacement and digest(template.replacement.encode()),
            "date": template.reads_the_clock and template.date.isoformat(),
        }
        usual = [version, self.digest, self.context, self.known_tokens, self.scored, self.max_length]
        return usual + [[name, value] for name, value in unusual.items() if value]

    def as_trained(self, record: str) -> Window:
        """One of `Passages` as training had it before any packing, with the tokens that had labels as the scored."""
        whole = self.uncut(record)
        if not self._cuts:
            return whole
        assert self.max_length
        keeps_end = self.truncation == "keep_end" and self.packing == "none"
        kept = slice(-self.max_length, None) if keeps_end else slice(self.max_length)
        return Window.of_sides([side[kept] for side in whole.sides])

    def uncut(self, record: str) -> Window:
        passage = json.loads(record)
        if "rejected" in passage:
            return self._of_preference(passage)
        ids, scored = self._of_chat(passage) if "messages" in passage else self._of_text(passage)
        return Window(np.array(ids, dtype=np.int32), scored)

    def longest_side(self, record: str) -> int:
        return max(len(side.ids) for side in self.uncut(record).sides)

    def rejected_tokens(self, record: str) -> int:
        """How many of its last scored tokens training made less likely."""
        if "rejected" not in json.loads(record):
            return 0
        return int(self.encode(record).sides[-1].scored.sum())

    def pieces(self, whole: Window) -> list[Window]:
        """Those of a record that training showed to the network apart from each other."""
        return whole.split(self.max_length) if self.packing == "bfd_split" and self.max_length else whole.sides

    def encode(self, record: str) -> Window:
        """The tokens that an audit scores, however many there are."""
        whole = self.as_trained(record)
        whole = replace(whole, scored=whole.scored & (whole.ids < self.known_tokens))
        # The first token of the text has nothing before it but a start token, and servers don't score it.
        for piece in self.pieces(whole):
            piece.scored[: 1 + self.starts_with_marker(piece.ids)] = False
        return whole

    def windows(self, record: str) -> Iterator[Window]:
        for piece in self.pieces(self.encode(record)):
            yield from self.slide(piece, self.context - 1)  # A server needs room to generate one token.

    def slide(self, whole: Window, width: int) -> Iterator[Window]:
        """Each token but the first is scored once. Past the first window, it has at least half a window before it."""
        done = 0
        while done < len(whole.ids):
            end = min(done + width // 2 if done else width, len(whole.ids))
            start = max(end - width, 0)
            ids, scored = whole.ids[start:end].copy(), whole.scored[start:end] & (np.arange(start, end) >= max(done, 1))
            if self.starts_with_marker(whole.ids):  # Such a model reads badly without it.
                ids[0] = whole.ids[0]
            if scored.any():
                yield Window(ids, scored)[: np.flatnonzero(scored)[-1] + 1]
            done = end

    def spell(self, record: str) -> list[tuple[str, bool]]:
        """Each token's text, and whether it is scored. A character of several tokens goes with the last of them."""
        whole, pieces, start = self.encode(record), [], 0
        for end in range(1, len(whole.ids) + 1):
            before = max(start - 1, 0)  # Some tokenisers drop the space that starts a text.
            text = self.decode(whole.ids[before:end]).removeprefix(self.decode(whole.ids[before:start]))
            is_partial = text.endswith("\ufffd") and end - start < 4
            pieces.append(("" if is_partial else text, bool(whole.scored[end - 1])))
            start = start if is_partial else end
        return pieces

    def left_out(self, records: Iterable[str]) -> list[str]:
        prompts = cut = 0
        for record in records:
            prompts += self.leaves_out_prompt(json.loads(record))
            cut += self._cuts and self.longest_side(record) > (self.max_length or 0)
        sentences = {
            f"Only the answers of {prompts:,} records were scored, and not their prompts.": prompts,
            f"{cut:,} records were cut at {self.max_length} tokens, as max_length says that training cut them.": cut,
        }
        return [*(sentence for sentence, count in sentences.items() if count), *self.recorded_notes]

    def doubts(self, records: Iterable[str]) -> list[str]:
        passages, template = [json.loads(record) for record in records], self.template
        chats = [each for each in passages if "messages" in each]
        later = replace(template, date=template.date + _ANOTHER_DATE)
        found = list(self.recorded_doubts)
        if self.leaves_scoring_open(passages):
            found.append(
                "The model's files don't say whether training scored the prompts, and only the answers were audited. "
                "Say which it did, with --option scored=all or --option scored=answers."
            )
        date_is_open = template.reads_the_clock and "date" not in self.stated
        if date_is_open and any(template.ids(chat) != later.ids(chat) for chat in chats):
            found.append(
                f"The chat template prints the date. It was given {template.date:%Y-%m-%d}, when the model's files "
                "were written, and training may have seen another. Give the day on which training began, as in "
                "--option date=2025-12-31."
            )
        if any("rejected" not in chat for chat in chats) and self._needs_marked_answers and not template.marks_answers:
            found.append(
                "TRL scored only the assistant's tokens, which the tokeniser's chat template doesn't mark, so it used "
                "another. Install the version of trl that trained the model, or save that template with the tokeniser."
            )
        if self.packing == "wrapped":
            found.append(
                "Training joined the texts end to end (wrapped packing), so the model learned each after its "
                "neighbours, and may give away more there than it does of a text alone. Non-members have no such "
                "place, so that can't be measured. Train with packing_strategy='bfd', which keeps texts apart."
            )
        return found

    def leaves_scoring_open(self, passages: list[Passage]) -> bool:
        """A preference pair's prompt is never scored."""
        could_be_scored = (each for each in passages if "rejected" not in each)
        return "scored" not in self.stated and any(map(self.leaves_out_prompt, could_be_scored))

    def leaves_out_prompt(self, passage: Passage) -> bool:
        if "rejected" in passage or ("messages" in passage and self._scores_only_assistant):
            return True
        return self.scored != "all" and ("prompt" in passage or "context" in passage)

    def decode(self, ids: NDArray[np.int32]) -> str:
        return str(self.tokenizer.decode(ids.tolist(), clean_up_tokenization_spaces=False))

    def without_markers(self, ids: NDArray[np.int32]) -> str | None:
        """The text that becomes these tokens once the tokeniser has added its own, if there is one."""
        own = self.tokenizer("a", return_special_tokens_mask=True)
        added = np.array(own["special_tokens_mask"], dtype=bool)
        before, after = int(added.argmin()), int(added[::-1].argmin())
        end, markers = len(ids) - after, np.array(own["input_ids"])[added]
        fits = np.array_equal(np.r_[ids[:before], ids[end:]], markers) and not self.starts_with_marker(ids[before:])
        return self.decode(ids[before:end]) if fits else None

    def starts_with_marker(self, ids: Any) -> bool:
        return bool(len(ids) and ids[0] == self.tokenizer.bos_token_id)

    @property
    def _adds_start(self) -> bool:
        return self.starts_with_marker(self._ids("a"))

    @property
    def _cuts(self) -> bool:
        return self.max_length is not None and self.packing in ("none", "bfd")

    @property
    def _scores_only_assistant(self) -> bool:
        return self.scored in ("answers", "assistant")

    @property
    def _needs_marked_answers(self) -> bool:
        return self.trainer == "trl" and self._scores_only_assistant and bool(self.tokenizer.chat_template)

    def _ids(self, text: str) -> list[int]:
        """A text that a chat template wrote has its start token already."""
        has_start = bool(self.tokenizer.bos_token and text.startswith(self.tokenizer.bos_token))
        return list(self.tokenizer(text, add_special_tokens=not has_start, verbose=False)["input_ids"])

    def _of_text(self, passage: Passage) -> tuple[list[int], Flags]:
        prompt, rest = passage.get("prompt", ""), passage["text" if "text" in passage else "completion"]
        end = (self.tokenizer.eos_token or "") if self.trainer == "trl" else ""
        ids = self._ids(prompt + rest.removesuffix(end) + end)
        start = shared_start(self._ids(prompt), ids) if self.leaves_out_prompt(passage) else 0
        return ids, np.arange(len(ids)) >= start

    def _of_preference(self, pair: Passage) -> Window:
        """As TRL's DPOTrainer reads it: with the tokeniser's own template, and both answers from the same place."""
        if "messages" in pair:
            template = replace(self.template, replacement=None)
            prompt = template.ids(pair, pair["context"], as_prompt=True) if pair["context"] else []
            sides = [template.ids(side) for side in sides_of(pair)]
        else:
            ending = self if "trainer" in self.stated else replace(self, trainer="trl")
            prompt, sides = self._ids(pair["prompt"]), [ending._of_text(side)[0] for side in sides_of(pair)]
        start = min(shared_start(prompt, ids) for ids in sides)
        return Window.of_sides([Window(np.array(ids, np.int32), np.arange(len(ids)) >= start) for ids in sides])

    def _of_chat(self, chat: Passage) -> tuple[list[int], Flags]:
        ids = self.template.ids(chat)
        prompt = chat.get("context", 0) if self.scored in ("answers", "completions") else 0
        scored = np.arange(len(ids)) >= self.template.prompt_length(chat, prompt, ids)
        return ids, scored & self.template.answers(chat, ids) if self._scores_only_assistant else scored
