"""A feature that has lost its values stops the run by name, and one that never had any does not."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from shadowgraph.audits.preparation import InMemory, read_reference
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.errors import InputError
from shadowgraph.models.trained.loading import from_object

RNG, ROWS = np.random.default_rng(0), np.arange(300)
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(0, 90, 300), "D")
RECORDS = pd.DataFrame({"day": DAYS.strftime("%Y-%m-%d"), "email": [f"p{row}@example.org" for row in ROWS]})
RECORDS = RECORDS.assign(patient=[f"p{row // 4}" for row in ROWS], dose=RNG.normal(size=300), notes=np.nan)
RECORDS = RECORDS.assign(label=(RECORDS.dose > 0).astype(int))
SIDES = {"training": ROWS < 200, "test": ROWS >= 200, "both": ROWS >= 0}


def fitted(*encoded):
    columns = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), [*encoded]), ("passthrough", ["dose"]))
    columns.set_params(sparse_threshold=0)
    model = make_pipeline(columns, RandomForestClassifier(5, random_state=0))
    return model.fit(RECORDS[:200].drop(columns="label"), RECORDS.label[:200])


@pytest.fixture
def read(store, tmp_path):
    def read(records, model, **settings):
        for name, rows in SIDES.items():
            records[rows].to_csv(tmp_path / f"{name}.csv", index=False)
        files = {"dataset": str(tmp_path / "training.csv"), "non_members": str(tmp_path / "test.csv")}
        return read_reference(store, ReferenceSettings(**files, **settings), from_object(model), InMemory())

    return read


@pytest.mark.parametrize("side", SIDES)
def test_dates_that_a_spreadsheet_saved_again(read, side):
    with pytest.raises(InputError, match=r"model knows .* 'day'"):
        read(RECORDS.assign(day=np.where(SIDES[side], DAYS.strftime("%m/%d/%Y"), RECORDS.day)), fitted("day"))


@pytest.mark.parametrize("column", ["day", "dose"])
@pytest.mark.parametrize("side", SIDES)
def test_an_empty_column(read, side, column):
    with pytest.raises(InputError, match=f"'{column}' is empty"):
        read(RECORDS.assign(**{column: RECORDS[column].mask(SIDES[side])}), fitted("day"))


def test_an_empty_column_of_a_model_without_names(read):
    numbers = RECORDS[["notes", "dose", "label"]]
    model = RandomForestClassifier(5, random_state=0).fit(numbers.to_numpy()[:200, :2], numbers.label[:200])
    assert read(numbers, model).records == 300
    with pytest.raises(InputError, match="'dose' is empty"):
        read(numbers.assign(dose=np.nan), model)


def test_new_addresses_new_people_and_an_unused_empty_column_are_fine(read):
    assert read(RECORDS, fitted("day", "email")).records == 300
    assert read(RECORDS, fitted("patient"), person="patient").records == 300
    with pytest.raises(InputError, match=r"'patient' in 0 of the 100 test records.*give it as `person`"):
        read(RECORDS, fitted("patient"))
