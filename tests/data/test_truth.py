"""The true membership joins to the right records, or the run stops."""

import gzip
import unicodedata

import numpy as np
import pandas as pd
import pytest
import torch

import shadowgraph
from shadowgraph.data.formats.in_memory import listed_truth
from shadowgraph.data.membership.truth import read_truth
from shadowgraph.data.subject import Subject
from shadowgraph.records import Membership, Predictions, TruthMatch

MEMBER = np.arange(12) % 2 == 0
NUMBERS = [str(row) for row in range(12)]
PADDED = [f"{row:02d}" for row in range(12)]
LONG = [str(1234567890123456789 + 100_001 * row) for row in range(12)]


def target(ids):
    """The members, and only they, get a high probability."""
    return {"id": ids, "label": [1] * 12, "prediction": 0.2 + 0.6 * MEMBER + np.arange(12) / 1000}


def members_found(ids, truth):
    loss = shadowgraph.score(target(ids), truth=truth, what_if=False).summary["attacks"]["loss"]
    assert loss["auc"]["value"] == 1
    return loss["members"]


def write(path, lines):
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


@pytest.mark.parametrize("form", ["list", "table", "python"])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("0007", "7"),
        ("7", "0007"),
        ("img_007", "img_7"),
        ("123456789012", "1.2E+11"),
        ("1.23457E+11", "123456789012"),
        ("1234", "1,234"),
        ("1.10", "1.1"),
        ("Ab", "aB"),
        ("\uff21", "A"),
        ("café", "cafÃ©"),
        ("cat/a b.png", "cat\\a b.png"),
        ("cat/a b.png", "./cat/a%20b.png"),
        ("cat/a.png", "cat/a"),
        ("cat/a.png", "a.jpg"),
        ("a.png", "C:\\data\\cat\\a.png"),
        ("=a", "'=a"),
        ("a", '"a",'),
        ("77", "tensor(77)"),
        ("3-14", "14-Mar"),
        ("Dec-52", "12-52"),
        ("SEPT2", "2026-09-02"),
    ],
)
def test_an_id_in_another_spelling_stops_the_run_and_is_named(tmp_path, form, ours, theirs):
    ids = [ours, *(f"r{row}" for row in range(1, 12))]
    listed = [theirs, *ids[2::2]]
    truth = write(tmp_path / "members.txt", listed) if form == "list" else listed
    if form == "table":
        truth = tmp_path / "split.csv"
        pd.DataFrame({"id": [theirs, *ids[1:]], "member": MEMBER}).to_csv(truth, index=False)
    with pytest.raises(shadowgraph.InputError, match=r"spelling|rounded") as error:
        members_found(ids, truth)
    assert theirs in str(error.value) or ours in str(error.value)


@pytest.mark.parametrize("spoil", [lambda id_: id_[:15] + "0000", lambda id_: str(int(float(id_)))])
def test_long_numbers_that_lost_their_last_digits_stop_the_run(spoil):
    with pytest.raises(shadowgraph.InputError, match="rounded"):
        members_found(["1", *LONG[1:]], ["1", *map(spoil, LONG[2::2])])


def test_a_gate_does_not_pass_on_a_list_that_lost_its_zeros(cli, tmp_path):
    pd.DataFrame(target(PADDED)).to_csv("p.csv", index=False)
    done = cli("score", "p.csv", "--truth", write(tmp_path / "m.txt", NUMBERS[::2]), "--max-auc", 0.9, "--out", "o")
    assert (done.code, "'0'" in done.err, "'00'" in done.err) == (2, True, True)


@pytest.mark.parametrize(
    ("ids", "lines"),
    [
        (NUMBERS, ["0", *(f"{id_}.0" for id_ in NUMBERS[2::2])]),
        (PADDED, ['"ID"', *(f'"{id_}"' for id_ in PADDED[::2])]),
        (PADDED, ["id\tmember", *(f"{id_}\t{member}" for id_, member in zip(PADDED, MEMBER, strict=True))]),
        (["é", *NUMBERS[1:]], [unicodedata.normalize("NFD", "é"), *NUMBERS[2::2]]),
        (NUMBERS, [str(number) for number in range(0, 500, 2)]),
        (LONG, [*LONG[::2], *(str(int(id_) + 1) for id_ in LONG)]),
        ([f"{'train' if m else 'test'}/{row // 2}" for row, m in enumerate(MEMBER)], [f"train/{n}" for n in range(99)]),
    ],
    ids=["floats", "quotes", "table", "unicode", "outside", "long-outside", "other-folder"],
)
def test_a_list_joins_whatever_else_it_names(tmp_path, ids, lines):
    assert members_found(ids, write(tmp_path / "members.txt", lines)) == 6


def test_a_table_with_a_row_for_each_says_that_similar_ids_are_different_records(tmp_path):
    rows = [f"{id_},{member}" for id_, member in zip(PADDED, MEMBER, strict=True)]
    (tmp_path / "split.csv.gz").write_bytes(gzip.compress("\n".join(["id,member", "1,true", *rows]).encode()))
    assert members_found(PADDED, tmp_path / "split.csv.gz") == 6


@pytest.mark.parametrize(
    "truth",
    [
        torch.arange(0, 12, 2),
        np.arange(0.0, 12, 2)[:, None],
        np.where(MEMBER),
        {id_.encode() for id_ in NUMBERS[::2]},
        dict(zip(NUMBERS, MEMBER, strict=True)),
        pd.DataFrame({"id": NUMBERS, "member": MEMBER}),
    ],
    ids=["tensor", "floats", "where", "bytes", "dictionary", "frame"],
)
def test_the_truth_from_python(truth):
    assert members_found(NUMBERS, truth) == 6


def test_flags_are_not_taken_for_the_ids_0_and_1(tmp_path):
    for truth in (MEMBER.astype(int), write(tmp_path / "flags.txt", map(str, MEMBER.astype(float)))):
        with pytest.raises(shadowgraph.InputError, match="members' ids"):
            members_found(NUMBERS, truth)


def test_an_empty_member_column_is_no_truth(tmp_path):
    with pytest.raises(shadowgraph.InputError, match="no value in its 'member' column"):
        members_found(NUMBERS, write(tmp_path / "split.csv", ["id,member", "0,", "2,"]))


def subject(reference_ids, column=None):
    return Subject(
        Predictions(NUMBERS, np.zeros(12, int), np.zeros((12, 2)), "logits"), ["a", "b"], reference_ids, column
    )


def test_a_truth_that_contradicts_the_member_column_stops_the_run():
    with_column = subject(NUMBERS, Membership(MEMBER, np.ones(12, bool)))
    assert with_column.with_truth(listed_truth(NUMBERS[::2])).truth.member.tolist() == MEMBER.tolist()
    with pytest.raises(shadowgraph.InputError, match=r"'member' column.* 1 .*'0'"):
        with_column.with_truth(listed_truth(NUMBERS[2::2]))


def test_a_feed_with_the_references_ids_in_another_order_needs_a_heading(tmp_path):
    feed = subject(NUMBERS[::-1])

    def joined(*heading):
        return feed.with_truth(read_truth(str(write(tmp_path / "members.txt", [*heading, *NUMBERS[::2], "99"]))))

    for heading in ((), ("id",)):
        with pytest.raises(shadowgraph.InputError, match=r"target_id.*reference_id"):
            joined(*heading)
    assert joined("target_id").truth.member.tolist() == MEMBER.tolist()
    assert joined("reference_id").truth.member.tolist() == MEMBER[::-1].tolist()
    assert joined("reference_id").truth_match == TruthMatch(listed=7, matched=6)
