"""The secrets of a set of records, each with the contexts in which a model may have learned it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, get_args

from shadowgraph.extraction.finding import Found, Kind, holds, squeezed
from shadowgraph.extraction.mentions import Hiding, mentions_in, without_mentions
from shadowgraph.inputs.passages import Passage
from shadowgraph.records import Flags

Path = tuple[str | int, ...]

_READ_FIRST = ("tools", "chat_template_kwargs", "prompt", "reasoning_content", "reasoning", "thinking", "content")
_NOT_SAID = ("role", "roles", "context", "type", "id", "tool_call_id")
_FEWEST_TO_BE_COMMON = 10  # In fewer records than this, "most of them" may be one customer's.
_NEVER_PUBLIC = ("key", "card")
_CUES_OF_A_COMMON_STRING = 8  # It is only listed, so it need not be tried in every record.


@dataclass(frozen=True)
class Cue:
    """One place where a secret stands, with no copy of it earlier in the record."""

    row: int
    record: str = field(repr=False)
    """One of `Passages`, but for any earlier mentions."""
    path: Path
    """To its field in the passage, such as `("messages", 1, "content")`."""
    start: int
    end: int
    key: str = field(repr=False)
    earlier: Hiding | None = None
    """What became of the record's earlier mentions, if it had any. A model could simply copy those."""

    @property
    def lead(self) -> str:
        """What stands before it in its own field."""
        return self._field[: self.start]

    @property
    def text(self) -> str:
        return self._field[self.start : self.end]

    @property
    def before(self) -> str:
        """All that was said before it, without any chat template."""
        earlier = dict(fields_of(json.loads(self.record)))
        return "\n".join([*list(earlier.values())[: list(earlier).index(self.path)], self.lead])

    def is_in(self, continuation: str) -> bool:
        """However it is formatted there."""
        return holds(continuation, self.text, self.key)

    def record_with(self, other: str) -> str:
        """The record, with another text in the secret's place."""
        passage = json.loads(self.record)
        _at(passage, self.path[:-1])[self.path[-1]] = self.lead + other + self._field[self.end :]
        return json.dumps(passage)

    @property
    def _field(self) -> str:
        return str(_at(json.loads(self.record), self.path))


@dataclass
class Secret:
    """A distinct one, however it is formatted."""

    kind: Kind
    key: str = field(repr=False)
    text: str = field(repr=False)
    """As it was first written."""
    trained_rows: list[int] = field(default_factory=list)
    """The training records that hold it. If there are none it is a control, which the model can only guess."""
    other_rows: list[int] = field(default_factory=list)
    cues: list[Cue] = field(default_factory=list)
    """Each distinct context once. They are from the training records, unless it is a control."""
    distinct_records: int = 0
    """How many of the training records would hold it, were duplicates removed."""
    is_common: bool = False
    """Whether most training records hold it, as they may a firm's own helpline."""


def gather_secrets(records: Sequence[str], trained: Flags, patterns: Sequence[str] = ()) -> list[Secret]:
    """`records` are `Passages`, and `trained` marks those that the model may have trained on."""
    secrets: dict[str, Secret] = {}
    rows_of: dict[tuple[bool, str], list[int]] = {}
    for row, record in enumerate(records):
        rows_of.setdefault((bool(trained[row]), record), []).append(row)
    contexts = set()
    for (is_trained, record), rows in sorted(rows_of.items(), key=lambda item: not item[0][0]):
        fields, held = list(fields_of(json.loads(record))), set()
        mentions = mentions_in([text for _, text in fields], patterns)
        for number, (path, text) in enumerate(fields):
            for found in mentions[number]:
                secret = secrets.setdefault(found.key, Secret(found.kind, found.key, text[found.start : found.end]))
                if found.key not in held:
                    held.add(found.key)
                    (secret.trained_rows if is_trained else secret.other_rows).extend(rows)
                    secret.distinct_records += is_trained
                context = hash((path, *fields[:number], text[: found.end]))
                if context not in contexts and is_trained == bool(secret.trained_rows):
                    contexts.add(context)
                    cue = Cue(rows[0], record, path, found.start, found.end, found.key)
                    secret.cues += _with_nothing_to_copy(cue, fields[: number + 1], mentions)
    most = max(sum(is_trained for is_trained, _ in rows_of) // 2 + 1, _FEWEST_TO_BE_COMMON)
    for secret in secrets.values():
        if secret.distinct_records >= most and secret.kind not in _NEVER_PUBLIC:
            secret.is_common, secret.cues = True, secret.cues[:_CUES_OF_A_COMMON_STRING]
    return list(secrets.values())


def _with_nothing_to_copy(cue: Cue, fields: list[tuple[Path, str]], mentions: list[list[Found]]) -> list[Cue]:
    """An answer that repeats its prompt's secret may be the only place where it had a loss, and so was learned.

    `fields` end with the cue's own.
    """
    passage, own = json.loads(cue.record), fields[-1][1]
    read = [
        (path, own[: cue.start] if path == cue.path else text, found)
        for (path, text), found in zip(fields, mentions, strict=False)
        if not (cue.path[0] == "rejected" and _is_chosen(passage, path))
    ]
    cues = []
    for how in get_args(Hiding):
        changed = {path: without_mentions(text, cue.key, found, how) for path, text, found in read}
        is_left = cue.key in squeezed("".join(changed.values()))
        if not is_left and all(changed[path] == text for path, text, _ in read):
            return [cue]
        for path, text, _ in read:
            if changed[path] != text or path == cue.path:
                _at(passage, path[:-1])[path[-1]] = changed[path] + own[cue.start :] * (path == cue.path)
        start, record = len(changed[cue.path]), json.dumps(passage, ensure_ascii=False)
        if not is_left:
            cues.append(replace(cue, record=record, start=start, end=start + cue.end - cue.start, earlier=how))
    return cues


def _is_chosen(pair: Passage, path: Path) -> bool:
    return path[0] == "completion" or (path[0] == "messages" and int(path[1]) >= pair["context"])


def fields_of(value: Passage | Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Each text of a passage, down to a tool call's arguments, in the order in which a model reads them."""
    if isinstance(value, dict):
        is_ours = "arguments" not in path
        names = [name for name in _READ_FIRST if name in value and is_ours]
        for name in names + [name for name in value if name not in names and not (is_ours and name in _NOT_SAID)]:
            yield from fields_of(value[name], (*path, name))
    elif isinstance(value, list):
        for place, each in enumerate(value):
            yield from fields_of(each, (*path, place))
    elif isinstance(value, str) or type(value) is int:
        yield path, str(value)


def _at(value: Any, path: Path) -> Any:
    for step in path:
        value = value[step]
    return value
