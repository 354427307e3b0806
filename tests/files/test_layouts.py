"""Rows that a model keeps as text, or encoded and in another layout."""

import io

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from tests.files.support import encoded, inspected
from tests.files.test_stored import ALL, CLASSES, FRAME, MEMBERS, SOME, Own, kinds, texts

pytestmark = pytest.mark.filterwarnings("ignore")


def logged(rows):
    pairs = (" ".join(f"{name}={cell}" for name, cell in row.items()) for row in rows.to_dict("records"))
    return [f"2024-05-06 10:11:12,131 hard example: {each}" for each in pairs]


AS_TEXT = {
    "CSV": lambda rows: rows.to_csv(index=False),
    "CSV in bytes": lambda rows: io.BytesIO(rows.to_csv(sep=";").encode()),
    "a stream": lambda rows: io.StringIO(rows.to_csv()),
    "printed": lambda rows: rows.to_string(),
    "keys": lambda rows: {"|".join(map(str, row)): 1 for row in rows.itertuples(index=False)},
    "a log": logged,
    "JSON": lambda rows: rows.to_json(orient="records"),
    "lines of JSON": lambda rows: rows.to_json(orient="records", lines=True),
    "one line": lambda rows: str(rows.values.tolist()),
}


@pytest.mark.parametrize("way", AS_TEXT)
def test_rows_are_found_as_text(way):
    found = inspected(Own(kept=AS_TEXT[way](FRAME.iloc[SOME])), FRAME, CLASSES, MEMBERS)
    assert kinds(found) == {"rows": 40}


@pytest.mark.parametrize("way", ["CSV", "keys", "a log"])
def test_so_are_two_rows_and_rows_of_categories_alone(way):
    assert kinds(inspected(Own(kept=AS_TEXT[way](FRAME[3:5])), FRAME, CLASSES, MEMBERS)) == {"rows": 2}
    frame = pd.DataFrame(np.random.default_rng(0).choice(list("abcdefgh"), (ALL, 8))).add_prefix("answer")
    assert kinds(inspected(Own(kept=AS_TEXT[way](frame.iloc[SOME])), frame, CLASSES, MEMBERS)) == {"rows": 40}


def test_texts_are_found_within_a_longer_one_but_not_in_a_vocabulary():
    said = texts(lambda row: "")
    assert kinds(inspected(Own(log="\n".join(said[:30])), said, CLASSES, MEMBERS)) == {"rows": 30}
    assert not inspected(CountVectorizer(ngram_range=(1, 4)).fit(said[:MEMBERS]), said, CLASSES, MEMBERS).stored


def test_a_models_own_text_is_no_finding():
    rows, labels = FRAME.select_dtypes("number")[:MEMBERS], CLASSES[:MEMBERS]
    xgboost = pytest.importorskip("xgboost").XGBClassifier(n_estimators=20).fit(rows, labels)
    lightgbm = pytest.importorskip("lightgbm").LGBMClassifier(n_estimators=20, verbose=-1).fit(rows, labels)
    dumps = xgboost.get_booster().get_dump(with_stats=True), lightgbm.booster_.model_to_string()
    own = Own(a=dumps[0], b=dumps[1], settings=str(xgboost.get_params()), summary=rows.describe().to_string())
    assert not inspected(own, FRAME, CLASSES, MEMBERS).stored


LAYOUTS = {
    "as they are": lambda rows: rows,
    "transposed": lambda rows: rows.T,
    "flat": lambda rows: rows.ravel(),
    "flat by columns": lambda rows: rows.T.ravel(),
    "with the label": lambda rows: np.c_[rows, CLASSES[SOME]],
    "flat with the label": lambda rows: np.c_[CLASSES[SOME], rows].ravel(),
    "sparse with the label": lambda rows: scipy.sparse.csr_matrix(np.c_[rows, CLASSES[SOME]]),
    "as text": lambda rows: pd.DataFrame(rows).to_csv(index=False),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_that_a_wrappers_pipeline_encoded_are_found(layout):
    search = GridSearchCV(encoded(LogisticRegression()), {}, cv=2).fit(FRAME[:MEMBERS], CLASSES[:MEMBERS])
    pipeline = search.best_estimator_
    kept = LAYOUTS[layout](pipeline[0].transform(FRAME.iloc[SOME]))
    for model in (Own(model=pipeline, kept=kept), Own(model=search, cache=Own(kept=kept))):
        assert kinds(inspected(model, FRAME, CLASSES, MEMBERS)) == {"rows": 40}
    pipeline.kept = kept
    assert kinds(inspected(pipeline, FRAME, CLASSES, MEMBERS)) == {"rows": 40}
