"""A language model's records: plain texts, prompts with their completions, chats, or preference pairs."""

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
_FORMS = ("rejected", "completion", "messages", "text")  # The first that a passage has names its form.
_FOR_THE_TEMPLATE = {"tools": list, "chat_template_kwargs": dict}
_TOOLS = ("tool", "ipython", "function")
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
        sorted({_form(json.loads(each)) for part in side for each in part.inputs.as_array(())}) for side in sides
    )
    for other in (other for other in others if other != first):
        train, test = (" and ".join(map(repr, each)) for each in (first, other))
        raise InputError(f"The training records have {train}, and the test records {test}. Give both in one form.")


def _form(passage: Passage) -> str:
    return next(name for name in _FORMS if name in passage)


def without_blanks(part: Part) -> Part:
    filled = np.flatnonzero([bool(words.strip()) for words in part.inputs.words() or ()])
    if not len(filled):
        raise InputError(f"Every text in {part.name} is empty.")
    if len(filled) < len(part):
        log.info("Left out the rows of %s that have no text: %s.", part.name, f"{len(part) - len(filled):,}")
    return part.take(filled)


def passages_in(sheet: Sheet, text: str | None) -> list[Passage]:
    names, passages = text_columns(sheet, text), []
    cells = [_cells(column) for column in names.values()]
    more = {name: _cells(sheet.columns[found]) for name in _FOR_THE_TEMPLATE if (found := sheet.find(name)) is not None}
    is_preference = len(names) > 1 and sheet.find("rejected") in names
    holds_chats = str(next(iter(names))).strip().lower() in _CHATS
    for row, values in enumerate(zip(*cells, strict=True), 1):
        try:
            contents = [_content(each, holds_chats) for each in values]
            passages.append(_preference(*contents[-2:], *contents[:-2]) if is_preference else _passage(contents))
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


def text_columns(sheet: Sheet, text: str | None) -> dict[Any, Any]:
    pair = [sheet.find(name) for name in ("prompt", "completion")]
    preference = [*filter(None, pair[:1]), sheet.find("chosen"), sheet.find("rejected")]
    if text:
        names = [sheet.need(text, "to take as the `text`")]
        # A completion was learned after its prompt, and means little without it.
        names = pair if pair[0] is not None and names == pair[1:] else names
        names = preference if None not in preference and names == preference[-1:] else names
    else:
        usual = [sheet.find("text")], pair, preference, *([sheet.find(name)] for name in _CHATS)
        forms = [form for form in usual if None not in form]
        if len(forms) != 1:
            fault = (
                "could be read in several ways" if forms else "has no 'text', 'messages', or 'prompt' and 'completion'"
            )
            listed = ", ".join(map(str, sheet.names[:40]))
            advice = f"Name the column that the model trained on with --text: {listed}."
            advice += " For preference pairs, name 'rejected'." * (preference in forms)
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


def _preference(chosen: Any, rejected: Any, prompt: Any = None) -> Passage:
    """Without a prompt of their own kind, it is what the two answers start with, as in TRL."""
    if type(chosen) is not type(rejected):
        raise ValueError("must be all texts, or all lists of messages")
    if type(prompt) is not type(chosen):
        shorter = min(len(chosen), len(rejected))
        end = next((at for at in range(shorter) if chosen[at] != rejected[at]), None)
        end = max(shorter - 1, 0) if end is None else end - (end > 0 and chosen[end - 1] == " ")
        prompt, chosen, rejected = chosen[:end], chosen[end:], rejected[end:]
    if isinstance(prompt, str):
        return {"prompt": prompt, "completion": chosen, "rejected": rejected}
    return {"messages": prompt + chosen, "context": len(prompt), "rejected": rejected}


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
    if isinstance(content, list) and _are_texts(content, role):
        content = "".join(str(part.get("text")) for part in content)
    if not isinstance(rest.get("tool_calls", []), list):
        raise ValueError("has 'tool_calls' that are not a list")
    is_result = role in _TOOLS and content is not None  # A template prints a tool's result in its own way.
    is_call = content is None and rest.get("tool_calls")
    if not (isinstance(role, str) and (isinstance(content, str) or is_result or is_call)):
        raise ValueError("has a message that lacks a 'role', or a 'content' that is text")
    # Some templates print a call's null content, and others fail without it.
    return {"role": role} | ({"content": content} if content is not None or "content" in given else {}) | rest


def _are_texts(parts: list[Any], role: Any) -> bool:
    has_parts = bool(parts) or role not in _TOOLS  # A search may have found nothing.
    return has_parts and all(isinstance(part, dict) and part.get("type") == "text" for part in parts)
