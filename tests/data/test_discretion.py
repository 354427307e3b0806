"""A summary-only run quotes no cell, id or person in its log, its errors or the files that are for sharing."""

import re
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import shadowgraph
from shadowgraph.data.discretion import are_columns, discreet
from shadowgraph.errors import InputError

ROWS = np.arange(400)
RECORDS = pd.DataFrame({"email": [f"o'secret{row}@example.org" for row in ROWS], "key": [f"secret-{n}" for n in ROWS]})
RECORDS = RECORDS.assign(dose=np.random.default_rng(0).normal(size=400))
RECORDS = RECORDS.assign(label=np.where(RECORDS.dose > 0, "high", "low"))
CHECK = ["check", "model.pkl", "--trust-pickle", "--train", "train.csv", "--test", "test.csv", "--id", "key"]


def fitted(unknown, first="passthrough"):
    columns = make_column_transformer((OneHotEncoder(handle_unknown=unknown), ["email"]), remainder="passthrough")
    return make_pipeline(first, columns, LogisticRegression()).fit(
        RECORDS[["email", "dose"]][:200], RECORDS.label[:200]
    )


def write(model):
    """The test file has a copy of a member, and a class that the model lacks."""
    joblib.dump(model, "model.pkl")
    RECORDS[:200].to_csv("train.csv", index=False)
    RECORDS.assign(label=RECORDS.label.mask(ROWS == 300, "secret illness"))[199:].to_csv("test.csv", index=False)


def test_the_log_and_the_shared_files_hold_no_value(cli):
    write(fitted("ignore"))
    plain, shared = (cli(*CHECK, "--shadows", 0, "--out", *more) for more in (["a"], ["b", "--summary-only"]))
    assert (plain.code, shared.code) == (0, 0)
    assert all(each in plain.err for each in ("@example.org", "secret illness"))
    assert "among the training records too" in plain.err and "secret-199" not in plain.err  # An id may be a secret.
    assert "200 records have a value of 'email' that the model does not know" in shared.err
    assert "secret" not in shared.out + shared.err
    for path in Path("b").iterdir():
        assert b"example.org" not in path.read_bytes()
        # The word alone is also the name of a setting.
        assert path.suffix == ".parquet" or not re.search(r"secret(-\d| illness)", path.read_text()), path


def test_the_models_own_error_is_withheld(cli):
    write(fitted("error"))
    plain, shared = (cli(*CHECK, "--out", *more) for more in (["a"], ["b", "--summary-only"]))
    assert (plain.code, shared.code) == (2, 2)
    assert "@example.org" in plain.err
    assert "can't take these records" in shared.err
    assert "secret" not in shared.err


@pytest.mark.filterwarnings("default")
def test_warnings_are_withheld_here_and_on_the_workers(local_ray, capfd):
    def complain(frame):
        warnings.warn(f"odd value {frame.email.iloc[0]}", stacklevel=1)
        return frame

    with warnings.catch_warnings(action="ignore"):
        model = fitted("ignore", FunctionTransformer(complain))
    shadowgraph.check(model, RECORDS[:200], RECORDS[200:], shadows=2, what_if=False, summary_only=True)
    shown = capfd.readouterr().err
    assert "secret" not in shown
    assert {line.count("pid=") for line in shown.splitlines() if "UserWarning: (withheld)" in line} == {0, 1}


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        (
            "The model's row of 'Age' holds 'O'Neil', and can't.",
            "The model's row of 'Age' holds (withheld), and can't.",
        ),
        ("It has label \"it's\" or 'cut sho", "It has label (withheld) or (withheld)"),
        ("The recipe's estimator fails on this data: no Ann", "The recipe's estimator fails on this data: (withheld)"),
    ],
)
def test_errors_keep_their_own_words_and_the_columns_names(message, shown):
    def fail():
        are_columns(["Age"])
        raise InputError(message)

    with pytest.raises(InputError) as caught, discreet(True):
        fail()
    assert str(caught.value).splitlines()[0] == shown
