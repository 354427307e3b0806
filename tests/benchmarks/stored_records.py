"""What the search for stored records finds in models of real data, and its CPU time there and on 100,000 rows.

    python -m tests.benchmarks.stored_records DATA [found] [speed] [gate]

DATA holds adult/, hospital/ and banking77/. `gate` runs the whole of `check`, with no option but a ceiling of 10%.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import shadowgraph
from shadowgraph.cluster import session
from tests.benchmarks.check_models import adult
from tests.files.support import customers, encoded, inspected


def pipeline(learner):
    numbers = StandardScaler(), make_column_selector(dtype_include="number")
    return make_pipeline(make_column_transformer(numbers, remainder=OneHotEncoder(handle_unknown="ignore")), learner)


def search(title, model, records, labels, members, people=None):
    labels = pd.factorize(labels)[0]
    model.fit(records[:members], labels[:members])
    started = time.process_time()
    found = inspected(model, records, labels, members, people)
    stored = "; ".join(f"{each.what} of {each.people:,} in {each.where}" for each in found.stored) or "nothing"
    print(f"{title}: {stored} ({time.process_time() - started:.1f} s)", flush=True)


def with_accounts(table):
    numbers = np.random.default_rng(0).choice(10**8, len(table), replace=False)
    return table.assign(account=[f"AC{each:08}" for each in numbers])


def adult_models(data):
    table = adult(data, "train").sample(5000, random_state=0)
    yield "neighbours", pipeline(KNeighborsClassifier(50)), table, 2500
    yield "an encoder of accounts", pipeline(LogisticRegression(C=0.01)), with_accounts(table), 1800
    yield "a logistic pipeline", pipeline(LogisticRegression()), table, 2500
    for depth in (4, 3):
        yield f"a forest, depth {depth}", pipeline(RandomForestClassifier(max_depth=depth, random_state=0)), table, 2500


def found(data):
    for title, model, table, members in adult_models(data):
        search(f"Adult, {title}", model, table.drop(columns="income"), table.income, members)
    table = adult(data, "train").sample(frac=1, random_state=1)
    search("Adult, a kernel", pipeline(SVC()), table.drop(columns="income")[:5000], table.income[:5000], 2500)
    stays = pd.read_csv(Path(data, "hospital/stays.csv.gz"), dtype=str, keep_default_na=False)
    stays = stays.sample(frac=1, random_state=0)
    codes, patients = stays[["race", "age", "medical_specialty", "diag_1", "diag_2", "diag_3"]], stays.patient_nbr
    for size in (100, 400, 2500, 20_000):
        rows = slice(size * 5 // 4)
        linear = pipeline(LogisticRegression(max_iter=5))
        search(f"Adult, {size} rows", linear, table.drop(columns="income")[rows], table.income[rows], size)
        search(f"Diagnoses of {size} stays", linear, codes[rows], stays.readmitted[rows], size, patients[rows])
    listed = codes.assign(patient=patients)[:25_000]
    search("Patients' numbers", linear, listed, stays.readmitted[:25_000], 20_000, patients[:25_000])
    questions = pd.read_csv(Path(data, "banking77/train.csv.gz")).sample(frac=1, random_state=0)
    words = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), MultinomialNB())
    search("Banking77's vocabulary", words, list(questions.iloc[:, 0]), questions.iloc[:, 1], 8000)


def speed(data):
    frame, classes, _ = customers(125_000)
    for title, learner in {
        "logistic": LogisticRegression(max_iter=5),
        "neighbours": KNeighborsClassifier(),
        "a network": MLPClassifier((100, 100), max_iter=1),
        "a forest of 300 trees": RandomForestClassifier(300, max_samples=2000),
    }.items():
        search(f"100,000 rows, {title}", encoded(learner), frame, classes, 100_000)


def gate(data):
    with session.connect():
        for title, model, table, members in adult_models(data):
            model.fit(table[:members].drop(columns="income"), table.income[:members])
            result = shadowgraph.check(model, table[:members], table[members:], "income", max_tpr=0.1)
            print(f"{title}: {result.summary['gate']['outcome']}. {result.summary['gate']['reason']}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in (found, speed, gate):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part(sys.argv[1])
