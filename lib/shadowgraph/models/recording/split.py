"""What a recorded run trains on: most of the user's records, and about half of some canaries."""

import hashlib
import json
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from shadowgraph.data.formats.passages import passages_in, sheet_of, text_columns
from shadowgraph.errors import InputError, optional_library
from shadowgraph.inputs import Passages
from shadowgraph.inputs.near_copies import first_of_its_copies
from shadowgraph.records import Flags, has_both_sides
from shadowgraph.storage.artifacts import digest

Row = dict[str, Any]

_RECORDS_FOR_EACH_CANARY = 20  # Half are planted, so they add about a fortieth to the records.
_USUAL_CANARIES = (60, 1000)  # If every guess is right, these show an epsilon of about 2.4 and 5.2.
_FEWEST_CANARIES = 20
_WORDS_IN_A_CANARY, _LETTERS = 8, 5  # About 24 tokens, which nearly any max_length leaves whole.


@dataclass(frozen=True)
class Split:
    rows: list[Row]
    records: list[str]
    """The rows, as `Passages` holds them."""
    held_out: Flags
    canary_rows: list[Row]
    canaries: list[str]
    coins: Flags
    seed: int

    @classmethod
    def draw(
        cls, given: Any, share: float, canaries: int | None, text: str | None, person: str | None, seed: int
    ) -> Self:
        """Every process draws the same, and so does a run that is resumed."""
        if not 0 < share < 1:
            raise InputError(f"held_out is the share of the records to keep from training, such as 0.1, not {share}.")
        if canaries and canaries < _FEWEST_CANARIES:
            raise InputError(f"Under {_FEWEST_CANARIES} canaries can show nothing. Give more, or 0.")
        rows = _rows_of(given, text)
        sheet = sheet_of(rows, "The dataset", text)
        records = _as_passages(rows, text)
        if person and any(row.get(person) is None for row in rows):
            raise InputError(f"Each record needs a value for the person, in the column '{person}'.")
        drawn_by = [row[person] for row in rows] if person else _what_decides_a_side(records, share)
        held_out = np.array([_luck(seed, each) < share for each in drawn_by])
        if not has_both_sides(held_out):
            raise InputError(f"{len(rows):,} records are too few to hold out {share:.0%} of them.")
        usual = int(np.clip(len(rows) // _RECORDS_FOR_EACH_CANARY, *_USUAL_CANARIES))
        rng, columns = np.random.default_rng([seed, 0xCA9A21]), text_columns(sheet, text)
        made = [_canary(rows[0], list(columns), rng) for _ in range(usual if canaries is None else canaries)]
        return cls(rows, records, held_out, made, _as_passages(made, text), rng.random(len(made)) < 0.5, seed)

    @property
    def digest(self) -> str:
        content = [sorted(zip(self.records, self.held_out.tolist(), strict=True)), self.canaries, self.coins.tolist()]
        return digest(json.dumps(content).encode())

    def to_train_on(self, given: Any) -> Any:
        """In the form and the order of `given`, with the canaries at random places."""
        planted = [row for row, coin in zip(self.canary_rows, self.coins, strict=True) if coin]
        kept = np.flatnonzero(~self.held_out)
        places = np.random.default_rng([self.seed, 0x91ACE]).integers(len(kept) + 1, size=len(planted))
        order = np.insert(kept, places, len(self.rows) + np.arange(len(planted))).tolist()
        if isinstance(given, Sequence):
            every = [*given, *(next(iter(row.values())) if isinstance(given[0], str) else row for row in planted)]
            return [every[row] for row in order]
        datasets = optional_library("datasets", "A Dataset", "datasets")
        more = [datasets.Dataset.from_list(planted, features=given.features)] if planted else []
        return datasets.concatenate_datasets([given, *more]).select(order)


def _rows_of(given: Any, text: str | None) -> list[Row]:
    is_dataset = hasattr(given, "select") and hasattr(given, "features")
    if isinstance(given, str) or not (is_dataset or isinstance(given, Sequence)) or not len(given):
        raise InputError(
            f"Give the training records as a datasets.Dataset or a list, with at least one. A {type(given).__name__} "
            "will not do, as each record must be put on its side before training begins."
        )
    rows = given.with_format(None) if is_dataset else given
    rows = [dict(row) if isinstance(row, Mapping) else {text or "text": row} for row in rows]
    if "input_ids" in rows[0]:
        raise InputError("Give the callback the records as texts, and then tokenise its train_dataset.")
    return rows


def _as_passages(rows: list[Row], text: str | None) -> list[str]:
    passages = passages_in(sheet_of(rows, "The dataset", text), text) if rows else []
    return list(Passages.holding(passages).strings.tolist())


def _what_decides_a_side(records: list[str], share: float) -> list[str]:
    """The first of its near copies, so that they stay together, and on their side as the dataset grows.

    A chain of copies that alone could outnumber the records to hold out is split, or one coin would decide too much.
    """
    first = first_of_its_copies(Passages.of(records).words())
    stays_together = np.bincount(first)[first] <= share * len(records)
    return [records[row] for row in np.where(stays_together, first, np.arange(len(records)))]


def _luck(seed: int, value: object) -> float:
    return int.from_bytes(hashlib.sha256(f"{seed} {value}".encode()).digest()[:8]) / 2**64


def _canary(like: Row, columns: list[str], rng: np.random.Generator) -> Row:
    """Random letters in the form of a record. It shares no text with one, so it adds to no record's exposure."""

    def words(count: int) -> str:
        return " ".join(map("".join, rng.choice(list(string.ascii_lowercase), (count, _LETTERS))))

    # The label keeps the model from writing such letters unasked.
    prompt = f"Canary {words(1)}:"
    row = {name: None if isinstance(value, str) or name == "tools" else value for name, value in like.items()}
    asking = next((name for name in columns[:-1] if name.strip().lower() == "prompt"), None)
    for name in columns:
        is_whole = name != asking and (asking is None or type(like[asking]) is not type(like[name]))
        turns = {"user": prompt} if name == asking or is_whole else {}
        turns |= {} if name == asking else {"assistant": words(_WORDS_IN_A_CANARY)}
        row[name] = _in_the_form_of(like[name], turns)
    return row


def _in_the_form_of(cell: Any, turns: dict[str, str]) -> Any:
    if isinstance(cell, str):
        return turns.get("user", "") + (f" {turns['assistant']}" if "assistant" in turns else "")
    if cell and "from" in cell[0]:
        return [{"from": {"user": "human", "assistant": "gpt"}[role], "value": said} for role, said in turns.items()]
    return [{"role": role, "content": said} for role, said in turns.items()]
