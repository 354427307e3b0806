"""What a vocabulary gives away: whole checks of TF-IDF and a logistic regression on Banking77.

python tests/benchmarks/seen_columns.py DATA   # About a minute.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import shadowgraph
from shadowgraph.cluster import session


def main(data):
    rows = pd.read_csv(Path(data, "banking77/train.csv.gz")).drop_duplicates("text").sample(4000, random_state=0)
    train, test = rows[:2000], rows[2000:]
    with tempfile.TemporaryDirectory() as store, session.connect():
        for min_df in (1, 5):
            model = make_pipeline(TfidfVectorizer(min_df=min_df), LogisticRegression()).fit(train.text, train.category)
            run = shadowgraph.check(model, train, test, label="category", store=store, shadows=8, what_if=False).summary
            named = {
                name: next(each["tpr"]["value"] for each in found["tpr_at_fpr"] if each["fpr"] == 0.01)
                for name, found in run["attacks"].items()
            }
            print(f"min_df={min_df}, led by {run['default_attack']}:", {name: round(x, 3) for name, x in named.items()})


if __name__ == "__main__":
    main(sys.argv[1])
