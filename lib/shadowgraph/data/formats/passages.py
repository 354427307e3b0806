"""A language model's records: plain texts, prompts with their completions, or chats."""

import json
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from shadowgraph.data.references.source_records import Part
from shadowgraph.data.tabular.named_columns import Sheet
from shadowgraph.errors import InputError
from shadowgraph.inputs.passages import Passage
from shadowgraph.progress import log

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json", ".jsonl.gz", ".json.gz")
_NOT_SPACE = re.compile(r"[^ \t\r\n\ufeff]")
_CHATS = ("messages", "conversations")
_USUAL_COLUMNS = ("text", "completion", *_CHATS)
_FOR_THE_TEMPLATE = {"tools": list, "chat_template_kwargs": dict}
_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant"}  # As ShareGPT and Gemini name them.


def json_rows(text: str, name: str) -> list[Any]:
    """One value after another, on a line each or not, or one list of them all."""
    rows, place, decoder = list[Any](), 0, json.JSONDecoder()
    while start := _NOT_SPACE.search(text, place):
        try:
            row, place = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise InputError(f"{name} is not JSON Lines: line {error.lineno}: {error.msg}.") from None
        rows.append(row)
    return rows[0] if len(rows) == 1 and isinstance(rows[0], list) else rows


def sheet_of(rows: list[Any], name: str, text: str | None) -> Sheet:
    """A row that is not an object is a bare text, or a bare list of messages."""
    rows = [row if isinstance(row, dict) else {text or "text": row} for row in rows]
    return Sheet.of_frame(pd.DataFrame(rows, dtype=object), name)


def check_one_form(sides: list[list[Part]]) -> None:
    first, *others = (
        sorted(
            {min(json.loads(each).keys() & set(_USUAL_COLUMNS)) for part in side for each in part.inputs.as_array(())}
        )
        for side in sides
    )
    for other in (other for other in others if other != first):
        train, test = (" and ".join(map(repr, each)) for each in (first, other))
        raise InputError(f"The training records have {train}, and the test records {test}. Give both in one form.")


def without_blanks(part: Part) -> Part:
    filled = np.flatnonzero([bool(words.strip()) for words in part.inputs.words() or ()])
    if not len(filled):
        raise InputError(f"Every text in {part.name} is empty.")
    if len(filled) < len(part):
        log.info("Left out the rows of %s that have no text: %s.", part.name, f"{len(part) - len(filled):,}")
    return part.take(filled)


def passages_in(sheet: Sheet, text: str | None) -> list[Passage]:
    names, passages = _columns(sheet, text), []
    cells = [_cells(column) for column in names.values()]
    more = {name: _cells(sheet.columns[found]) for name in _FOR_THE_TEMPLATE if (found := sheet.find(name)) is not None}
    holds_chats = str(next(iter(names))).strip().lower() in _CHATS
    for row, values in enumerate(zip(*cells, strict=True), 1):
        try:
            passages.append(_passage([_content(each, holds_chats) for each in values]))
            if "messages" in passages[-1]:
                passages[-1] |= _for_the_template({name: each[row - 1] for name, each in more.items()})
            json.dumps(passages[-1], ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise InputError(f"{sheet.name}: row {row} holds half of a surrogate pair, which is not text.") from None
        except ValueError as error:
            raise InputError(f"{sheet.name}: row {row} of {' and '.join(map(repr, names))} {error}.") from None
    return passages


def _cells(column: Any) -> list[Any]:
    return list(column.tolist() if isinstance(column, pd.Series) else column.to_pylist())


def _for_the_template(cells: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, cell in cells.items():
        if isinstance(cell, str):
            with suppress(ValueError):
                cell = json.loads(cell or "null")
        if isinstance(cell := _plain(cell) if np.ndim(cell) or pd.notna(cell) else None, _FOR_THE_TEMPLATE[name]):
            found[name] = cell
        elif cell is not None:
            raise ValueError(f"has '{name}' beside it that is no {_FOR_THE_TEMPLATE[name].__name__}, nor one in JSON")
    return {name: value for name, value in found.items() if value}


def _plain(value: Any) -> Any:
    """pandas gives arrays for the lists in a Parquet file."""
    return json.loads(json.dumps(value, default=lambda each: each.tolist() if hasattr(each, "tolist") else str(each)))


def _columns(sheet: Sheet, text: str | None) -> dict[Any, Any]:
    pair = [sheet.find(name) for name in ("prompt", "completion")]
    if text:
        names = [sheet.need(text, "to take as the `text`")]
        # A completion was learned after its prompt, and means little without it.
        names = pair if pair[0] is not None and names == pair[1:] else names
    else:
        forms = [form for form in ([sheet.find("text")], pair, *([sheet.find(c)] for c in _CHATS)) if None not in form]
        if len(forms) != 1:
            fault = (
                "could be read in several ways" if forms else "has no 'text', 'messages', or 'prompt' and 'completion'"
            )
            listed = ", ".join(map(str, sheet.names[:40]))
            advice = f"Name the column that the model trained on with --text: {listed}."
            raise InputError(f"{sheet.name} {fault}. {advice} The name of a JSON file must end in .jsonl.")
        (names,) = forms
    return {name: sheet.columns[name] for name in names}


def _passage(contents: list[Any]) -> Passage:
    if len(contents) == 1:
        return {"text": contents[0]} if isinstance(contents[0], str) else _chat(contents[0])
    prompt, completion = contents
    if type(prompt) is not type(completion):
        raise ValueError("must be both texts, or both lists of messages")
    if isinstance(prompt, str):
        return {"prompt": prompt, "completion": completion}
    return _chat(prompt + completion) | {"context": len(prompt)}


def _chat(messages: list[dict[str, Any]]) -> Passage:
    written = [each["role"] for each in messages]
    standard = [_ROLES.get(role := each.strip().lower(), role) for each in written]
    renamed = [each | {"role": role} for each, role in zip(messages, standard, strict=True)]
    return {"messages": renamed} | ({} if written == standard else {"roles": written})


def _content(cell: Any, is_a_chat: bool) -> str | list[dict[str, Any]]:
    """A CSV holds a list of messages as JSON."""
    if isinstance(cell, str) and is_a_chat:
        with suppress(ValueError):
            cell = json.loads(cell)
    if isinstance(cell, list | np.ndarray):
        return [_message(each) for each in cell]
    if is_a_chat:
        raise ValueError("must be a list of messages, which in a CSV file is written as JSON")
    if isinstance(cell, str):
        return cell
    if pd.isna(cell):
        raise ValueError("has no value")
    raise ValueError(f"must be a text or a list of messages, not {type(cell).__name__}")


def _message(given: Any) -> dict[str, Any]:
    """It keeps all else that a template may print, such as reasoning and calls of tools."""
    rest = (
        {name: value for name, value in _plain(given).items() if value is not None} if isinstance(given, dict) else {}
    )
    role, content = rest.pop("role", rest.pop("from", None)), rest.pop("content", rest.pop("value", None))
    if isinstance(content, list) and all(isinstance(part, dict) and part.get("type") == "text" for part in content):
        content = "".join(str(part.get("text")) for part in content)
    if not isinstance(rest.get("tool_calls", []), list):
        raise ValueError("has 'tool_calls' that are not a list")
    if not (isinstance(role, str) and (isinstance(content, str) or (content is None and rest.get("tool_calls")))):
        raise ValueError("has a message that lacks a 'role', or a 'content' that is text")
    return {"role": role} | ({} if content is None else {"content": content}) | rest
