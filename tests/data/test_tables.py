"""A CSV as people save it gives the same result as a clean one, or a message that names the cause."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowgraph.data.formats.table_files import parse_table
from shadowgraph.data.membership.truth import read_truth
from shadowgraph.data.outputs.predictions import from_table
from shadowgraph.errors import InputError
from shadowgraph.storage import locations
from shadowgraph.storage.locations import open_file

CLEAN = "id,label,member,prediction_0,prediction_1\n007,0,true,0.75,0.25\n1e3,1,false,0.125,0.875\n"


def read(text, classes=None):
    table = from_table(parse_table(text if isinstance(text, bytes) else text.encode(), "f.csv"), "f.csv", classes)
    model, membership = table.predictions, table.membership
    return model.ids, model.labels.tolist(), model.outputs_NC.tolist(), membership and membership.member.tolist()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.upper().replace("1E3", "1e3"),
        "\n\n" + CLEAN.replace("\n", "\n\n,,,,\n  \n"),
        CLEAN.replace("\n", ",,\n"),
        ",id,label,member,prediction\n0,007,0.0,1,0.25\n1,1e3,1.0,0,0.875\n",
        'id,label,member,prediction\n007,0,Yes,"[0.75, 0.25]"\n1e3,1,No,"[0.125 0.875]"\n',
        'id,label,member,prediction\n007,0,1,"0,25"\n1e3,1,0,"8,75E-1"\n',
        "id,label,member,prediction,prediction_0,prediction_1\n007,0,1,0,.75,.25\n1e3,1,0,1,.125,.875\n",
        "id,label,member,Prediction Dog,Prediction Cat\n007,dog,1,0.75,0.25\n1e3,CAT,0,0.125,0.875\n",
        "id,label,member,prediction\n007,ham,1,0.25\n1e3,spam,0,0.875\n",
        "id,label,member,prediction_2,prediction_1\n007,1,1,0.25,0.75\n1e3,2,0,0.875,0.125\n",
    ],
)
def test_the_same_table_however_it_was_saved(text):
    assert read(text) == (["007", "1e3"], [0, 1], [[0.75, 0.25], [0.125, 0.875]], [True, False])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (CLEAN.partition("\n")[2], "no 'id' column.* the first row"),
        ("Model 3, by id; May\n" + CLEAN, "remove any title"),
        ("Details,,,Values,\n" + CLEAN, "remove any title"),
        ("Model 3,,,,\n" + CLEAN, "remove any title"),
        ("sep=;\n" + CLEAN.replace(",", ";"), "remove any title"),
        (CLEAN.partition("\n")[0], "no rows"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("007", "é").encode("cp1252"), r"not UTF-8 text \(line 2\)"),
        (CLEAN.replace(".", ","), "a row has 7 cells, but the first row has 5"),
        (CLEAN[:-8], "a row has 4 cells"),
        (CLEAN.replace("0.75", '"0,75"'), "mixes decimal marks"),
        (CLEAN.replace("0.75", "75%"), "row 1 of 'prediction_0' holds '75%'"),
        (CLEAN.replace("0.875", ""), "row 2 has no value for 'prediction_1'"),
        (CLEAN.replace("0.875", "NaN"), r"row 2 \(id '1e3'\) has an output that is empty or NaN"),
        (CLEAN.replace("member", "Label"), "2 columns called 'label'"),
        (CLEAN.replace("true", "maybe"), "row 1 has member 'maybe'"),
        ("id;label;logits\na;0;1,234\nb;1;-2,500\n", "decimals or thousands"),
        ("id,label,prediction\na,Cat,0.5\nb,cat,0.5\n", "both 'Cat' and 'cat'"),
        ("id,label,prediction\na,cat,0.5\n", "2 outputs, but 1 classes"),
    ],
)
def test_an_ambiguous_or_broken_file_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_zero_padded_class_names_match_their_numbers():
    assert read("id,label,prediction\na,00001,0.9\nb,0,0.2\n", classes=["00000", "00001"])[1] == [1, 0]


def test_listed_classes_give_the_order_of_the_outputs():
    assert read("id,label,prediction\na,Sick,0.9\nb,sick,0.8\n", classes=["well", "sick"])[1] == [1, 1]


IDS = st.text(st.characters(codec="utf-8", exclude_categories=["Cc", "Z"]) | st.sampled_from(',;"'), min_size=1)


@given(
    st.dictionaries(IDS, st.tuples(st.integers(0, 1), st.floats(0, 1)), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from(".,"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "\ufeff", "\n\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_dialect_gives_back_the_ids_and_numbers_exactly(rows, delimiter, mark, newline, start, quoting):
    file = io.StringIO()
    writer = csv.writer(file, delimiter=delimiter, lineterminator=newline, quoting=quoting)
    writer.writerow(["ID", "Label", "Prediction"])
    writer.writerows([id_, label, repr(p).replace(".", mark)] for id_, (label, p) in rows.items())
    ids, labels, outputs, _ = read(start + file.getvalue())
    assert (ids, labels) == (list(rows), [label for label, _ in rows.values()])
    np.testing.assert_allclose(np.array(outputs)[:, 1], [p for _, p in rows.values()], rtol=1e-7)


@given(
    st.lists(
        st.sampled_from([*CLEAN.replace("\n", ",\n,").split(","), ",", ",", ";", '"', "\0", "[", "-1"]), max_size=30
    )
)
def test_a_scrambled_file_is_read_or_refused_but_never_crashes(pieces):
    try:
        ids, labels, *_ = read(CLEAN + "".join(pieces))
    except InputError as error:
        assert "f.csv" in str(error)
    else:
        assert (ids[:2], labels[:2]) == (["007", "1e3"], [0, 1])


@pytest.mark.parametrize(
    ("name", "text", "known"),
    [
        ("members.txt", "\ufeff007\r\n\r\n c \r\n", [True, True, True]),
        ("members.csv", "ID\n007\nc\n", [True, True, True]),
        ("split.csv", "id;member\nc;1\n007;1\n7;\n", [True, False, True]),
    ],
)
def test_the_truth_is_a_list_of_ids_or_a_column(tmp_path, name, text, known):
    (tmp_path / name).write_text(text)
    truth = read_truth(str(tmp_path / name))
    membership = truth.join(*2 * [["007", "7", "c"]])[0]
    assert (membership.member.tolist(), membership.known.tolist()) == ([True, False, True], known)
    with pytest.raises(InputError, match="names none of the target's records"):
        truth.join(["other"], ["other"])


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as sparse:
        sparse.truncate(locations.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit for one file is 8 GiB"):
        open_file(str(tmp_path / "huge.csv")).read()
