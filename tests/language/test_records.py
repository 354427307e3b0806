"""The files that hold a language model's records."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest

from shadowgraph.data.features.expected import Expected
from shadowgraph.data.labels.kinds import NoLabel
from shadowgraph.data.references.ingest import ReferenceSettings, ingest
from shadowgraph.data.references.pipeline import read_records
from shadowgraph.data.references.source_records import Reading
from shadowgraph.errors import InputError
from shadowgraph.inputs.near_copies import near_copies
from tests.language.support import texts, write_lines

CHAT = [{"role": "user", "content": "Where is it?"}, {"role": "assistant", "content": 'Here,\n"there" \u2028é'}]
CALL = {
    "role": "assistant",
    "reasoning_content": "Hm.",
    "content": None,  # Parquet has no way to leave it out, and TRL hands the null to the template.
    "tool_calls": [{"name": "find", "arguments": {"z": 1, "a": 2}}],
}
TOOLS = {"tools": [{"name": "find"}], "chat_template_kwargs": {"thinks": True}}
FORMS = [
    [{"text": " One, two "}, {"text": "007"}],
    [{"prompt": "Q: a\n", "completion": " b"}, {"prompt": "", "completion": "c"}],
    [{"messages": CHAT}, {"messages": CHAT[::-1]}],
    [{"messages": [CHAT[0], CALL]} | TOOLS, {"messages": CHAT} | TOOLS],
]


def read(given, **settings):
    reading = Reading(ReferenceSettings(dataset="given", task="language", **settings), NoLabel(), Expected(), False)
    return list(map(json.loads, read_records(given, None, reading).examples.inputs.strings.tolist()))


@pytest.mark.parametrize("rows", FORMS)
def test_every_form_reads_alike_from_every_format(rows, tmp_path):
    lines = [json.dumps(row, ensure_ascii=False) for row in rows]
    (tmp_path / "a.jsonl").write_bytes(("\ufeff" + "\r\n\r\n".join(lines)).encode())
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    (tmp_path / "c.json").write_text(json.dumps(rows, indent=2))
    frame = pd.DataFrame(rows)
    frame.to_parquet(tmp_path / "d.parquet")
    frame.map(lambda cell: cell if isinstance(cell, str) else json.dumps(cell)).to_csv(tmp_path / "e.csv")
    for given in (*tmp_path.iterdir(), frame, rows):
        assert read(given) == rows, given


def test_other_spellings_of_a_chat_and_of_a_pair():
    shared = [{"from": "human", "value": CHAT[0]["content"]}, {"from": "gpt", "value": CHAT[1]["content"]}]
    assert read([{"conversations": shared}]) == [{"messages": CHAT, "roles": ["human", "gpt"]}]
    assert read([{"prompt": CHAT[:1], "completion": CHAT[1:]}]) == [{"messages": CHAT, "context": 1}]
    assert read(FORMS[1], text="completion") == FORMS[1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"text": "a"}\n\n{"text": "b}\n', "line 3"),
        ("a.jsonl", '{"text": "a"}\n{"body": "b"}', "row 2 of 'text' has no value"),
        ("a.jsonl", '{"text": 5}', "must be a text"),
        ("a.jsonl", '{"text": "\\ud83d"}', "surrogate"),
        ("a.jsonl", '{"body": "a"}', "--text: body"),
        ("a.jsonl", '{"text": "a", "prompt": "b", "completion": "c"}', "several ways"),
        ("a.jsonl", '{"messages": [{"role": "user"}]}', "lacks a 'role', or a 'content'"),
        ("a.jsonl", "\n", "no rows"),
        ("a.csv", "messages\n\"[{'role': 'user'}]\"", "written as JSON"),
        ("a.txt", "Some text.\nMore.", "--text"),
    ],
)
def test_a_fault_is_named(name, content, message, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


def test_blank_rows_and_near_copies_are_set_aside(store, tmp_path):
    members, others = texts(5, 0, length=30), texts(3, 1, length=30)
    edited, excerpt = members[0].upper().replace(" ", ", ", 3) + " thanks", members[1][:60]
    train, test = (
        write_lines(tmp_path / "a.jsonl", members),
        write_lines(tmp_path / "b.jsonl", [" ", edited, excerpt, *others]),
    )
    reference = ingest(store, ReferenceSettings(dataset=str(train), non_members=str(test), task="language"))
    ids, known = np.array(reference.load().examples.ids), reference.membership().known
    assert (reference.task, reference.records, ids[~known].tolist()) == ("language", 10, ["test/1", "test/2"])
    write_lines(test, FORMS[2])
    with pytest.raises(InputError, match="one form"):
        ingest(store, ReferenceSettings(dataset=str(train), non_members=str(test), task="language"))


def test_a_shared_template_makes_no_copies():
    template, members = texts(1, 0, length=80)[0], np.arange(200) < 100
    records = [f"{template} {each}" for each in texts(200, 1)]
    records[-1] = records[0] + "!"
    assert np.flatnonzero(near_copies(records, members, ~members)).tolist() == [199]
